"""TQue, TQueBind and TBuf. A queue is a set of buffers, plus flags that order the two pipes it connects."""

from __future__ import annotations

import operator
from collections import deque
from dataclasses import dataclass, field
from sys import _getframe
from typing import Any, SupportsIndex

from tilemu.emulator.checks.order import first_flag
from tilemu.emulator.core import Core, current_core, report
from tilemu.emulator.language.datatypes import DataType
from tilemu.emulator.language.enums import TPosition
from tilemu.emulator.language.events import free_flag
from tilemu.emulator.language.local_tensor import Lease, LocalTensor, Place, place, ub_position, view
from tilemu.emulator.language.params import ShapeInfo
from tilemu.emulator.language.scalars import Scalar, int32
from tilemu.emulator.language.unsupported import Unsupported
from tilemu.emulator.lines import Line
from tilemu.emulator.records import MTE2, MTE3, V
from tilemu.emulator.ub import Buffer


def _pipes(src: TPosition, dst: TPosition) -> tuple[int, int]:
    """The producer and the consumer. They follow from the positions, not from what the kernel does."""
    return (MTE2, V) if src == TPosition.GM else (V, MTE3) if dst == TPosition.GM else (MTE2, MTE3)


@dataclass(slots=True, eq=False)
class Slot:
    queue: TQueBind
    buffer: Buffer
    lease: Lease | None = None
    flag: int | None = None  # set by the last enque or free, and not yet waited for
    places: dict[Any, Place] = field(default_factory=dict)  # the whole buffer, for each dtype

    def signal(self, core: Core, flag: int, line: Line) -> None:
        """Set the event's lowest free flag."""
        if flag in core.taken_flags:
            flag = free_flag(core, flag)
        core.taken_flags.add(flag)
        core.order.set(flag, line)
        self.flag = flag

    def wait(self, core: Core) -> None:
        if self.flag is not None:
            core.order.wait(self.flag)
            core.taken_flags.discard(self.flag)
            self.flag = None

    def tensor(self, dtype: Any, lease: Lease) -> Any:
        """A tensor of the given type, or for the in-place calls, the given tensor pointed here."""
        if dtype in self.places:
            return view(self.places[dtype], lease)
        if isinstance(dtype, LocalTensor):
            dtype.key, dtype.lease = self.tensor(dtype.dtype, lease).key, lease
            return None
        self.places[dtype] = place(self.buffer, self.buffer.start, dtype, self.buffer.size)
        return self.tensor(dtype, lease)


class TQueBind:
    init_buf_handle = init_start_buf_handle = Unsupported("custom buffer pools", "they need raw buffer handles")

    def __init__(
        self, src: TPosition = TPosition.VECIN, dst: TPosition = TPosition.VECIN, depth: int = 0, mask: int = 0
    ) -> None:
        self.label = [ub_position(pos) for pos in (src, dst) if pos != TPosition.GM][0]  # noqa: RUF015
        self.line = current_core().line(_getframe(1))
        self.depth = operator.index(depth)
        self.pipes = producer, consumer = _pipes(src, dst)
        self.filled, self.emptied = first_flag(producer, consumer), first_flag(consumer, producer)
        self.slots: deque[Slot] = deque()  # the next to be allocated comes first
        self.queued: deque[Slot] = deque()

    @property
    def name(self) -> str:
        return self.line.target or f"the {self.label} queue of {self.line}"

    def assign(self, buffers: list[Buffer]) -> None:
        self.slots = deque(Slot(self, buffer) for buffer in buffers)
        self.queued.clear()
        for buffer in buffers:
            buffer.pipes, buffer.idle = frozenset(self.pipes), True

    def retire(self, line: Line | None) -> None:
        """Wait for the flags of freed buffers; with a line, also give the buffers up."""
        core = current_core()
        for slot in self.slots:
            if slot.lease is None:
                slot.wait(core)
            else:
                summary = f"never frees this tensor of {self.name}"
                core.report("lifetime", summary, "Call free_tensor.", line=slot.lease.line, severity="warning")
                slot.lease.ended = line
        if line:
            self.assign([])

    def alloc_tensor(self, dtype: Any = None, *, tensor: LocalTensor | None = None) -> Any:
        core, slots = current_core(), self.slots
        for passed, slot in enumerate(slots):
            if slot.lease is None:
                slots.rotate(-1 - passed)
                slot.wait(core)
                slot.buffer.idle = False
                slot.lease = lease = Lease(core.line(_getframe(1)), slot)
                return slot.tensor(tensor or dtype, lease)
        if not slots:
            core.halt("lifetime", f"allocates from {self.name}, which has no buffers", "Call init_buffer first.")
        held = ", ".join(dict.fromkeys(str(slot.lease.line) for slot in slots if slot.lease))
        summary = f"allocates from {self.name}, but all {len(slots)} buffer(s) are in use (from {held}), and hangs"
        core.halt("lifetime", summary, "Call free_tensor first, or give init_buffer more buffers.")

    def _slot_of(self, tensor: LocalTensor, action: str) -> Slot | None:
        lease = tensor.lease
        if lease.ended:
            problem = f"{lease.ended} has freed it"
        elif lease.slot is None or lease.slot.queue is not self:
            problem = f"it does not come from {self.name}"
        elif lease.queued:
            problem = "it is still in the queue"
        else:
            return lease.slot  # type: ignore[no-any-return]
        cure = "Each tensor goes through alloc_tensor, enque, deque and free_tensor of one queue, once."
        report("lifetime", f"{action} {tensor.key.buffer.name}, but {problem}", cure)
        return None

    def enque(
        self, tensor: LocalTensor, src_user_pos: TPosition | None = None, dst_user_pos: TPosition | None = None
    ) -> None:
        core = current_core()
        if slot := self._slot_of(tensor, "enques"):
            if 0 < self.depth <= len(self.queued):
                summary = f"enques into {self.name}, which is full at its depth of {self.depth}"
                core.report("lifetime", summary, "Deque first, or give the queue a greater depth.")
            first = self.filled
            if src_user_pos is not None and dst_user_pos is not None:
                first = first_flag(*_pipes(src_user_pos, dst_user_pos))
            slot.signal(core, first, self.line)
            tensor.lease.queued = True
            self.queued.append(slot)

    def deque(
        self,
        dtype: Any = None,
        src_user_pos: TPosition | None = None,
        dst_user_pos: TPosition | None = None,
        *,
        tensor: LocalTensor | None = None,
    ) -> Any:
        core = current_core()
        if not self.queued:
            core.halt("lifetime", f"deques from {self.name}, which is empty", "Call enque first.")
        slot = self.queued.popleft()
        slot.wait(core)
        assert slot.lease is not None
        slot.lease.queued = False
        return slot.tensor(tensor or dtype, slot.lease)

    def free_tensor(self, tensor: LocalTensor) -> None:
        core = current_core()
        if slot := self._slot_of(tensor, "frees"):
            tensor.lease.ended = line = core.line(_getframe(1))
            slot.lease, slot.buffer.idle = None, True
            slot.signal(core, self.emptied, line)

    def free_all_event(self) -> None:
        for slot in self.slots:
            if slot.lease is None:
                slot.wait(current_core())

    def get_tensor_count_in_que(self) -> Scalar:
        return int32(len(self.queued))

    def has_tensor_in_que(self) -> bool:
        return bool(self.queued)

    def vacant_in_que(self) -> bool:
        return len(self.queued) < self.depth

    def has_idle_buffer(self) -> bool:
        return any(slot.lease is None for slot in self.slots)


class TQue(TQueBind):
    def __init__(self, pos: TPosition = TPosition.VECIN, depth: int = 1, mask: int = 0) -> None:
        ends = {"VECIN": (TPosition.GM, pos), "VECOUT": (pos, TPosition.GM), "VECCALC": (pos, pos)}
        super().__init__(*ends[ub_position(pos)], depth)


class TBuf:
    """One buffer that synchronises nothing."""

    def __init__(self, pos: TPosition = TPosition.VECCALC) -> None:
        self.label, self.line = ub_position(pos), current_core().line(_getframe(1))
        self.buffer: Buffer | None = None
        self.lease = Lease()

    def assign(self, buffers: list[Buffer]) -> None:
        self.buffer, self.lease = buffers[0], Lease()

    def retire(self, line: Line | None) -> None:
        self.lease.ended = line

    def get_with_offset(self, size: SupportsIndex | None, buf_offset: SupportsIndex, dtype: DataType) -> LocalTensor:
        """`size` elements, or all, from byte `buf_offset`."""
        buffer, offset = self.buffer, operator.index(buf_offset)
        if buffer is None:
            name = self.line.target or "a TBuf"
            current_core().halt(
                "lifetime", f"gets a tensor from {name}, which has no buffer", "Call init_buffer first."
            )
        length = buffer.size - offset if size is None else operator.index(size) * DataType(dtype).sizeof()
        return view(place(buffer, buffer.start + offset, dtype, length), self.lease)

    def get(self, dtype: DataType, len: SupportsIndex | None = None, shape: Any = None) -> LocalTensor:
        tensor = self.get_with_offset(len or None, 0, dtype)
        if shape is not None:
            tensor.set_shape_info(ShapeInfo(shape))
        return tensor

    alloc_tensor = deque = get

    def enque(self, tensor: LocalTensor) -> None:
        """Does nothing, as on the chip."""

    free_tensor = enque
