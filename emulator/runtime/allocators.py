"""The ways to be given a part of the UB: from a pipe, from a pool, from the free space, or by address."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass

from tilemu.emulator.checks.operands import within
from tilemu.emulator.chips import round_up
from tilemu.emulator.dtypes import DType
from tilemu.emulator.machine.core import Core, current_core
from tilemu.emulator.memory.ub import Buffer, Use
from tilemu.emulator.runtime.enums import TPosition
from tilemu.emulator.runtime.queues import PlainBuffer, Queue, ub_position
from tilemu.emulator.runtime.registers import reset_modes
from tilemu.emulator.runtime.tensors import UbView, core_at, ub_view
from tilemu.emulator.sites import Site

MAX_BUFFERS = 64
MAX_POOL_BUFFERS = 16


class Region:
    """A range of the UB that is handed out upward. Sizes are in bytes."""

    def __init__(self, name: str, end: int, max_buffers: int) -> None:
        self.name, self.max_buffers = name, max_buffers
        self.start, self.top, self.end = 0, 0, end
        self._parts: list[Buffer] = []  # its buffers, and the ranges of its pools
        self._buffer_count = 0
        self._owners: dict[Queue | PlainBuffer | Region, None] = {}

    def init_queue(self, site: Site, queue: Queue, count: int, size: int) -> list[Buffer]:
        core_at(site)
        buffers = self.take(site, size, Use.QUEUE, queue.label, queue.site, within("num", count, 1, MAX_BUFFERS))
        queue.assign(buffers)
        self._owners[queue] = None
        return buffers

    def init_buffer(self, site: Site, plain: PlainBuffer, size: int) -> None:
        plain.assign(self.take(site, size, Use.PLAIN, plain.label, plain.site))
        self._owners[plain] = None

    def init_pool(self, site: Site, pool: "Region", size: int, shared: "Region | None" = None) -> None:
        """Give a pool new bytes, or all those of the `shared` one, which must have at least `size`."""
        core, size = core_at(site), round_up(size)
        source = shared or self
        source._prepare(core)
        start = shared.start if shared else self.top
        part = Buffer(start, size, Use.PLAIN, pool.name)
        if shared is None:
            self._grow(core, [part])
        elif part.end > shared.end:
            _report_overflow(core, site, size, shared.end - start, shared.name, [part])
        pool._place(start, shared.end if shared else part.end)
        self._owners[pool] = None

    def take(self, site: Site, size: int, use: Use, label: str, declared: Site, count: int = 1) -> list[Buffer]:
        core = core_at(site)
        self._prepare(core)
        size = round_up(within("len", size, 0, 2**32 - 1))
        taken = [core.ub.buffer(self.top + slot * size, size, use, label, declared, slot) for slot in range(count)]
        core.buffers.update(dict.fromkeys(taken, True))
        self._grow(core, taken)
        self._buffer_count += count
        self._check_count(core)
        return taken

    def _place(self, start: int, end: int) -> None:
        self.start, self.top, self.end, self._parts = start, start, end, []

    def _prepare(self, core: Core) -> None:
        """Called before it hands anything out."""

    def _check_count(self, core: Core) -> None:
        if self._buffer_count > self.max_buffers:
            summary = f"makes buffer number {self._buffer_count} of {self.name}, which can have {self.max_buffers}"
            core.report("range", summary, "Share one TBuf between tensors with `get_with_offset`.")

    def _grow(self, core: Core, parts: list[Buffer]) -> None:
        self._parts += parts
        self.top = parts[-1].end
        if self.top > self.end:
            about = (self, self._parts[0])
            _report_overflow(core, about, self.top - self.start, self.end - self.start, self.name, self._parts)

    def retire(self, site: Site, frees: bool) -> None:
        """Wait for the flags of freed queue buffers, and with `frees` take all buffers back."""
        for owner in self._owners:
            owner.retire(site, frees)
        if frees:
            self.top, self._parts, self._buffer_count, self._owners = self.start, [], 0, {}

    def reset(self, site: Site) -> None:
        self.retire(site, frees=True)


class Pool(Region):
    """TBufPool. Its queues and buffers outlive a reset, though the library then forgets them, and where it lies."""

    def __init__(self, site: Site, position: TPosition, max_buffers: int) -> None:
        ub_position(position)
        super().__init__(site.name or "the buffer pool", 0, max_buffers)
        self._reset_at: Site | None = None  # until it is next placed, or hands something out

    def reset(self, site: Site) -> None:
        core = core_at(site)
        flags = [flag for owner in self._owners if isinstance(owner, Queue) for flag in owner.free_all_events(site)]
        if flags and self._reset_at:
            summary = f"resets {self.name}, but since {self._reset_at} the real library no longer waits for its queues"
            core.report("vendor-defect", summary, "Call `free_all_event` on the pool's queues before each reset.")
        else:
            core.flags.taken.update(flags)
            core.flags.lost.update(dict.fromkeys(flags, site))
        self.top, self._parts, self._buffer_count, self._reset_at = self.start, [], 0, site

    def _place(self, start: int, end: int) -> None:
        super()._place(start, end)
        self._start_afresh()

    def _prepare(self, core: Core) -> None:
        if self._reset_at and self.start:
            summary = f"takes memory from {self.name}, which the real library moved to address 0 at {self._reset_at}"
            core.report("vendor-defect", summary, "Call `init_buf_pool` again after a reset, or keep the old buffers.")
        self._start_afresh()

    def _start_afresh(self) -> None:
        """After a reset, new buffers take the place of the old ones. Only inner pools and pending flags remain."""
        if self._reset_at:
            self._reset_at = None
            self._owners = {owner: None for owner in self._owners if isinstance(owner, Region) or owner.is_busy}

    def _check_count(self, core: Core) -> None:
        super()._check_count(core)
        if MAX_POOL_BUFFERS < self._buffer_count <= self.max_buffers:
            summary = f"makes buffer number {self._buffer_count} of {self.name}; the manual allows {MAX_POOL_BUFFERS}"
            core.report("range", summary, "Share one TBuf between tensors with `get_with_offset`.", severity="warning")

    def place(self, site: Site, owner: Queue | PlainBuffer, slot: int, start: int, size: int) -> None:
        """For a pool whose kernel picks the address of each buffer. A queue's come in order, from slot 0."""
        core, use = core_at(site), Use.QUEUE if isinstance(owner, Queue) else Use.PLAIN
        buffer = core.ub.buffer(start, size, use, owner.label, owner.site, slot)
        core.buffers[buffer] = True
        self._grow(core, [buffer])
        owner.assign(self._parts[-1 - slot :])
        self._owners[owner] = None


class Pipe(Region):
    """TPipe."""

    def __init__(self, site: Site) -> None:
        self._core = core_at(site)
        super().__init__("the UB", self._core.ub.size, MAX_BUFFERS)
        self._core.flags.has_pipe = True
        reset_modes()

    def _grow(self, core: Core, parts: list[Buffer]) -> None:
        super()._grow(core, parts)
        core.stack_start = self.top

    def reset(self, site: Site) -> None:
        super().reset(site)
        self._core.flags.taken.clear()
        self._core.flags.lost.clear()
        self._core.stack_start = 0
        reset_modes()

    def destroy(self, site: Site) -> None:
        self.retire(site, frees=False)
        core_at(site).barrier(None)


@dataclass(frozen=True)
class _Overflow:
    """The report of an overflow. It waits for the buffers still to come, so that it can give the whole need."""

    core: Core
    site: Site
    needed: int
    capacity: int
    where: str
    parts: Iterable[Buffer]

    def __call__(self) -> None:
        listing = ", ".join(f"{part.name} {part.size} at {part.start}" for part in self.parts)
        self.core.report(
            "ub-overflow",
            f"needs {self.needed} bytes of {self.where}, which has {self.capacity}; the buffers, in bytes: {listing}",
            f"Save {self.needed - self.capacity} bytes with smaller tiles or fewer buffers.",
            site=self.site,
        )


def _report_overflow(
    core: Core, about: Hashable, needed: int, capacity: int, where: str, parts: Iterable[Buffer]
) -> None:
    """It is reported at the first call that does not fit."""
    site = core.site
    if isinstance(earlier := core.deferred.get(about), _Overflow):
        site, needed = earlier.site, max(needed, earlier.needed)
    core.defer(about, _Overflow(core, site, needed, capacity, where, parts))


def view_by_address(site: Site, position: TPosition, address: int, dtype: DType, count: int) -> UbView:
    """Declare a buffer of `count` elements at a byte address of the kernel's choosing."""
    core, size = core_at(site), count * dtype.itemsize
    buffer = core.ub.buffer(address, size, Use.PLAIN, ub_position(position), site)
    if size and buffer not in core.buffers:
        core.buffers[buffer] = True
        if address < 0:
            core.report("ub-overflow", f"puts {buffer.name} at address {address}", "The UB starts at address 0.")
        elif buffer.end > core.ub.size:
            _report_overflow(core, "addresses", buffer.end, core.ub.size, "the UB", core.buffers)
    return ub_view(buffer, address, dtype, size, None, 0)


def stack_view(start: int, dtype: DType) -> UbView:
    """The UB from the top of the pipe's buffers, where a library call works if it is given no scratch."""
    ub = current_core().ub
    buffer = ub.buffer(start, max(0, ub.size - start), Use.STACK, "the free UB")
    return ub_view(buffer, start, dtype, buffer.size, None)
