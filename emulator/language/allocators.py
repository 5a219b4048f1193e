"""TPipe, TBufPool, LocalMemAllocator and LocalTensorAuto: the ways to be given a part of the UB."""

from __future__ import annotations

import operator
from collections.abc import Hashable
from sys import _getframe
from types import FrameType
from typing import Any, SupportsIndex

from tilemu.emulator.checks.operands import check_capacity, within
from tilemu.emulator.chips import round_up
from tilemu.emulator.core import current_core, report
from tilemu.emulator.language.datatypes import DataType, KnownTypes
from tilemu.emulator.language.enums import HardEvent, Hardware, TPosition
from tilemu.emulator.language.events import event_flag, free_flag
from tilemu.emulator.language.local_tensor import (
    Lease,
    LocalTensor,
    byte_size,
    place,
    stack_tensor,
    ub_position,
)
from tilemu.emulator.language.queues import TBuf, TQueBind
from tilemu.emulator.language.registers import init_soc_state
from tilemu.emulator.language.scalars import Scalar, int32, number
from tilemu.emulator.language.unsupported import out_of_scope
from tilemu.emulator.lines import Line, user_line
from tilemu.emulator.ub import Buffer, Use

MAX_BUFFERS = 64


class _Region:
    """A range of the UB that is handed out upward."""

    def __init__(self, name: str, start: int, end: int, max_buffers: int) -> None:
        self.name, self.start, self.top, self.end, self.max_buffers = name, start, start, end, max_buffers
        self.buffers: list[Buffer] = []
        self.owners: list[TQueBind | TBuf | TBufPool] = []

    def _take(self, length: SupportsIndex, use: Use, label: str, line: Line, count: int = 1) -> list[Buffer]:
        core = current_core()
        size = round_up(within("len", operator.index(length), 0, 2**32 - 1))
        taken = [core.ub.buffer(self.top + slot * size, size, use, label, line, slot) for slot in range(count)]
        self.buffers += taken
        core.buffers.update(dict.fromkeys(taken))
        self._grow(count * size, taken[-1])
        if len(self.buffers) > self.max_buffers:
            summary = f"makes buffer number {len(self.buffers)} of {self.name}, which can have {self.max_buffers}"
            report("range", summary, "Share one TBuf between tensors with get_with_offset.")
        return taken

    def _grow(self, size: int, last: Buffer) -> None:
        self.top += size
        check_capacity(last, self.top - self.start, self.end - self.start, self.name, self.buffers)

    def init_buffer(self, que: Any = None, num: Any = None, len: Any = None, *, buf: TBuf | None = None) -> None:
        """`init_buffer(queue, buffers, bytes each)` or `init_buffer(tbuf, bytes)`."""
        owner = buf or que
        if isinstance(owner, TBuf) and (num is None) != (len is None):
            buffers = self._take(len if num is None else num, Use.PLAIN, owner.label, owner.line)
        elif isinstance(owner, TQueBind) and num is not None and len is not None:
            count = within("num", operator.index(num), 1, MAX_BUFFERS)
            buffers = self._take(len, Use.QUEUE, owner.label, owner.line, count)
        else:
            raise TypeError("init_buffer takes (que, num, len) for a queue, or (buf, len) for a TBuf")
        owner.assign(buffers)
        self.owners.append(owner)

    def init_buf_pool(self, buf_pool: TBufPool, len: SupportsIndex = 0, share_buf: TBufPool | None = None) -> None:
        size = round_up(operator.index(len))
        start = share_buf.start if share_buf else self.top
        extent = Buffer(start, size, Use.PLAIN, buf_pool.name)
        if share_buf:
            check_capacity(extent, size, share_buf.end - start, share_buf.name, [extent])
        else:
            self.buffers.append(extent)
            self._grow(size, extent)
        buf_pool.start, buf_pool.top, buf_pool.end = start, start, start + size
        self.owners.append(buf_pool)

    def retire(self, line: Line | None) -> None:
        """Wait for the flags of freed queue buffers; with a line, also free everything."""
        for owner in self.owners:
            owner.retire(line)
        if line:
            self.top, self.buffers, self.owners = self.start, [], []

    def reset(self) -> None:
        self.retire(user_line())


class TBufPool(_Region):
    def __init__(self, pos: TPosition = TPosition.VECCALC, buf_id_size: SupportsIndex = 4) -> None:
        ub_position(pos)
        super().__init__(user_line().target or "the buffer pool", 0, 0, operator.index(buf_id_size))


class TPipe(_Region):
    def __init__(self) -> None:
        core = current_core()
        earlier: TPipe | None = core.pipe
        super().__init__("the UB", 0, core.ub.size, MAX_BUFFERS)
        self.automatic: dict[Hashable, Buffer] = {}
        if earlier and earlier.automatic:  # pyasc gives automatic tensors the kernel's own TPipe
            vars(self).update(vars(earlier))
        elif earlier:
            report("portability", "pyasc allows one TPipe in a kernel", "Use get_tpipe_ptr(), and its reset().")
            earlier.reset()
        core.pipe = self
        init_soc_state()

    def _grow(self, size: int, last: Buffer) -> None:
        super()._grow(size, last)
        current_core().set_modes(stack=self.top)

    def reset(self) -> None:
        super().reset()
        self.automatic.clear()
        core = current_core()
        core.taken_flags.clear()
        core.set_modes(stack=0)
        init_soc_state()

    init = reset

    def destroy(self) -> None:
        self.retire(None)
        current_core().order.barrier(None)

    def fetch_event_id(self, event: HardEvent = HardEvent.V_S) -> Scalar:
        """The lowest free id, which stays free."""
        return int32(free_flag(current_core(), event_flag(event)) - event_flag(event))

    def alloc_event_id(self, event: HardEvent = HardEvent.V_S) -> Scalar:
        event_id = self.fetch_event_id(event)
        current_core().taken_flags.add(event_flag(event) + event_id.key)
        return event_id

    def release_event_id(self, id: SupportsIndex, event: HardEvent = HardEvent.V_S) -> None:
        current_core().taken_flags.discard(event_flag(event) + operator.index(id))

    def get_base_addr(self, logic_pos: TPosition = TPosition.VECIN) -> Scalar:
        ub_position(logic_pos)
        return int32(0)


def get_tpipe_ptr() -> TPipe:
    pipe: TPipe | None = current_core().pipe
    if pipe is None:
        raise RuntimeError("this kernel has no TPipe yet; create one with TPipe()")
    return pipe


def pop_stack_buffer(dtype: DataType, position: TPosition = TPosition.VECCALC) -> LocalTensor:
    return stack_tensor(dtype)


class LocalMemAllocator:
    def __init__(self, hard: Hardware = Hardware.UB) -> None:
        if hard != Hardware.UB:
            out_of_scope(f"Hardware.{Hardware(hard).name}")
        self.top = 0

    def get_cur_addr(self) -> Scalar:
        return number(self.top, KnownTypes.uint32)

    def alloc(self, pos: TPosition, data_type: DataType, tile_size: SupportsIndex) -> LocalTensor:
        tensor = LocalTensor(data_type, pos, self.top, tile_size)
        self.top += byte_size(data_type, tile_size)
        return tensor


class LocalTensorAuto(LocalTensor):
    """Each place in the unrolled, inlined kernel owns one buffer, which loop iterations reuse."""

    __slots__ = ()

    def __init__(self, dtype: DataType, shape: Any) -> None:
        core = current_core()
        if core.launch.insert_sync is None:
            core.launch.insert_sync = True
        pipe: TPipe = core.pipe or TPipe()
        site: list[object] = [*core.unrolled]
        frame: FrameType | None = _getframe(1)
        while frame:
            site += id(frame.f_code), frame.f_lasti
            frame = frame.f_back
        size = byte_size(dtype, shape)
        buffer = pipe.automatic.get(key := tuple(site))
        if buffer is None or buffer.size < size:
            buffer = pipe.automatic[key] = pipe._take(size, Use.AUTO, "VECCALC", core.line(_getframe(1)))[0]
        self.key, self.lease = place(buffer, buffer.start, dtype, round_up(size)), Lease()
