"""Queues and plain buffers. A queue is a set of buffers, plus flags that order the two pipes it connects."""

from collections import deque
from dataclasses import dataclass
from functools import lru_cache

from tilemu.emulator.chips import BLOCK, round_up
from tilemu.emulator.dtypes import DType
from tilemu.emulator.elements import bit_width
from tilemu.emulator.machine.core import current_core
from tilemu.emulator.machine.flags import event_name, first_flag, id_of
from tilemu.emulator.memory.ub import Buffer
from tilemu.emulator.records import MTE2, MTE3, V
from tilemu.emulator.reporting import out_of_scope
from tilemu.emulator.runtime.enums import TPosition
from tilemu.emulator.runtime.tensors import Lease, UbView, core_at, ub_view
from tilemu.emulator.sites import Site

Route = tuple[TPosition, TPosition]  # where a queue's data comes from, and where it goes


@lru_cache
def ub_position(position: TPosition) -> str:
    name = TPosition(position).name
    if not name.startswith("VEC"):
        out_of_scope(f"tensors at TPosition.{name}")
    return name


@lru_cache
def route_of(position: TPosition) -> Route:
    """The route of a queue that is declared with one position."""
    routes = {"VECIN": (TPosition.GM, position), "VECOUT": (position, TPosition.GM), "VECCALC": (position, position)}
    return routes[ub_position(position)]


@lru_cache
def _pipes(src: TPosition, dst: TPosition) -> tuple[int, int]:
    """The producer and the consumer. They follow from the positions, not from what the kernel does."""
    return (MTE2, V) if src == TPosition.GM else (V, MTE3) if dst == TPosition.GM else (MTE2, MTE3)


@dataclass(slots=True, eq=False)
class _Slot:
    buffer: Buffer
    lease: Lease | None = None
    flag: int | None = None  # set by the last enque or free, and not yet waited for
    rerouted: bool = False  # whether the last enque named positions of its own


class Queue:
    """TQue and TQueBind."""

    def __init__(self, site: Site, route: Route, depth: int) -> None:
        self.core, self.site, self.depth = current_core(), site, depth
        self._flags = self.core.flags
        self.label, *_ = [ub_position(position) for position in route if position != TPosition.GM]
        self.pipes = producer, consumer = _pipes(*route)
        self._filled, self._emptied = first_flag(producer, consumer), first_flag(consumer, producer)
        self._slots: deque[_Slot] = deque()  # the next to be allocated comes first
        self._leased: dict[Lease, _Slot] = {}
        self.queued: deque[Lease] = deque()

    @property
    def name(self) -> str:
        return self.site.name or f"the {self.label} queue of {self.site}"

    @property
    def has_idle_buffer(self) -> bool:
        return len(self._leased) < len(self._slots)

    @property
    def is_busy(self) -> bool:
        return any(slot.lease or slot.flag is not None for slot in self._slots)

    @property
    def has_room(self) -> bool:
        return len(self.queued) < self.depth

    def assign(self, buffers: list[Buffer]) -> None:
        self._slots, self._leased, self.queued = deque(map(_Slot, buffers)), {}, deque()
        self.core.buffers.update(dict.fromkeys(buffers, False))

    def alloc(self, site: Site) -> Lease:
        core, slots = self.core, self._slots
        core.site = site
        if len(self._leased) == len(slots):
            self._report_exhausted()
        slots.rotate(-1)
        while (slot := slots[-1]).lease is not None:
            slots.rotate(-1)
        self._wait(slot)
        core.buffers[slot.buffer] = True
        core.suspects.allocate(slot.buffer, site)
        slot.lease = lease = Lease(slot.buffer, site)
        self._leased[lease] = slot
        return lease

    def enque(self, site: Site, lease: Lease, route: Route | None = None) -> None:
        self.core.site = site
        slot = self._leased.get(lease)
        if slot is None or lease.is_queued:
            self._report_misuse(lease, "enques")
            return
        if 0 < self.depth <= len(self.queued):
            summary = f"enques into {self.name}, which is full at its depth of {self.depth}"
            self.core.report("lifetime", summary, "Deque first, or give the queue a greater depth.")
        if route is None:
            self._signal(slot, self._filled)
        else:
            self._signal(slot, first_flag(*_pipes(*route)))
            slot.rerouted = True
        lease.is_queued = True
        self.queued.append(lease)

    def deque(self, site: Site, route: Route | None = None, lease: Lease | None = None) -> Lease:
        """The oldest tensor, or for the in-place form the one with this `lease`."""
        self.core.site = site
        if not self.queued:
            self.core.halt("lifetime", f"deques from {self.name}, which is empty", "Call `enque` first.")
        if lease is None:
            lease = self.queued.popleft()
        elif lease in self.queued:
            self.queued.remove(lease)
        else:
            summary = f"deques {lease.buffer.name} in place, but it is not in {self.name}"
            self.core.halt("lifetime", summary, "Call `enque` on this tensor first.")
        slot = self._leased[lease]
        if slot.rerouted or route:
            self._check_event(slot, route)
        self._wait(slot)
        lease.is_queued = False
        return lease

    def _check_event(self, slot: _Slot, route: Route | None) -> None:
        awaited = self._filled if route is None else first_flag(*_pipes(*route))
        slot.rerouted = False
        if slot.flag is not None and slot.flag - id_of(slot.flag) != awaited:
            summary = (
                f"waits for {event_name(awaited)}, but `enque` set {event_name(slot.flag)}, so the chip would hang"
            )
            self.core.report("sync", summary, "Give `deque` the same positions as `enque`.")

    def free(self, site: Site, lease: Lease) -> None:
        self.core.site = site
        if lease.is_queued or (slot := self._leased.pop(lease, None)) is None:
            self._report_misuse(lease, "frees")
            return
        lease.freed_at, slot.lease = site, None
        self.core.buffers[slot.buffer] = False
        self.core.suspects.unfilled.pop(slot.buffer, None)
        self._signal(slot, self._emptied)

    def free_all_events(self, site: Site) -> list[int]:
        """Wait for the flags of freed buffers, and say which those were."""
        self.core.site = site
        flags = []
        for slot in self._slots:
            if slot.lease is None and slot.flag is not None:
                flags.append(slot.flag)
                self._wait(slot)
        return flags

    def retire(self, site: Site, frees: bool) -> None:
        """Wait for the flags of freed buffers, and with `frees` give all buffers up."""
        self.free_all_events(site)
        for lease in self._leased:
            summary = f"never frees this tensor of {self.name}"
            self.core.report("lifetime", summary, "Call `free_tensor`.", site=lease.site, severity="warning")
            lease.freed_at = site if frees else None
        if frees:
            self.assign([])

    def _signal(self, slot: _Slot, flag: int) -> None:
        """Set the event's lowest free flag."""
        flags = self._flags
        if flag in flags.taken:
            flag = flags.lowest_free(flag)
        flags.taken.add(flag)
        flags.set(flag)
        slot.flag = flag

    def _wait(self, slot: _Slot) -> None:
        if slot.flag is not None:
            self._flags.wait(slot.flag)
            self._flags.taken.discard(slot.flag)
            slot.flag = None

    def _report_exhausted(self) -> None:
        if not self._slots:
            self.core.halt("lifetime", f"allocates from {self.name}, which has no buffers", "Call `init_buffer` first.")
        held = ", ".join(dict.fromkeys(str(lease.site) for lease in self._leased))
        summary = (
            f"allocates from {self.name}, but all {len(self._slots)} buffer(s) are in use (from {held}), and hangs"
        )
        self.core.halt("lifetime", summary, "Call `free_tensor` first, or give `init_buffer` more buffers.")

    def _report_misuse(self, lease: Lease, action: str) -> None:
        problem = "it is still in the queue" if lease in self._leased else f"it does not come from {self.name}"
        problem = f"{lease.freed_at} has freed it" if lease.freed_at else problem
        cure = "Each tensor goes through `alloc_tensor`, `enque`, `deque` and `free_tensor` of one queue, once."
        self.core.report("lifetime", f"{action} {lease.buffer.name}, but {problem}", cure)


class PlainBuffer:
    """TBuf: one buffer that synchronises nothing."""

    is_busy = False

    def __init__(self, site: Site, position: TPosition = TPosition.VECCALC) -> None:
        self.site, self.label = site, ub_position(position)
        self._lease: Lease | None = None

    def assign(self, buffers: list[Buffer]) -> None:
        self._lease = Lease(buffers[0])

    def retire(self, site: Site, frees: bool) -> None:
        if frees and self._lease:
            self._lease.freed_at = site

    def get(
        self, site: Site, dtype: DType, count: int | None = None, offset: int | None = None
    ) -> tuple[UbView, Lease]:
        """`count` elements, or all. With a byte `offset`, they are one part of a buffer that several tensors share."""
        if self._lease is None:
            summary = f"gets a tensor from {self.site.name or 'a TBuf'}, which has no buffer"
            core_at(site).halt("lifetime", summary, "Call `init_buffer` first.")
        buffer, start = self._lease.buffer, offset or 0
        size = buffer.size - start if count is None else count * bit_width(dtype) // 8
        # The library checks neither, and kernels that stay within the buffer all the same do work.
        if not 0 <= start <= buffer.size - size:
            summary = f"gets bytes {start}:{start + size} of {buffer.name}, which has {buffer.size} bytes"
            core_at(site).report("out-of-bounds", summary, "The length counts elements.", severity="warning")
        if start % BLOCK:
            summary = f"gets a tensor at byte {start} of {buffer.name}, which is not a multiple of {BLOCK}"
            core_at(site).report("misaligned", summary, "The offset counts bytes.", severity="warning")
        fence = 0 if offset is None else buffer.start + round_up(start + size)
        return ub_view(buffer, buffer.start + start, dtype, size, None, fence), self._lease
