"""The ways to be given a part of the UB: from a pipe, from a pool, from the free space, or by address."""

from tilemu.emulator.checks.operands import check_capacity, within
from tilemu.emulator.chips import round_up
from tilemu.emulator.dtypes import DType
from tilemu.emulator.machine.core import current_core
from tilemu.emulator.memory.ub import Buffer, Use
from tilemu.emulator.runtime.enums import TPosition
from tilemu.emulator.runtime.queues import PlainBuffer, Queue, ub_position
from tilemu.emulator.runtime.registers import reset_modes
from tilemu.emulator.runtime.tensors import UbView, core_at, ub_view
from tilemu.emulator.sites import Site

MAX_BUFFERS = 64


class Region:
    """A range of the UB that is handed out upward. Sizes are in bytes."""

    def __init__(self, name: str, end: int, max_buffers: int) -> None:
        self.name, self.max_buffers = name, max_buffers
        self.start, self.top, self.end = 0, 0, end
        self._buffers: list[Buffer] = []
        self._owners: list[Queue | PlainBuffer | Region] = []

    def init_queue(self, site: Site, queue: Queue, count: int, size: int) -> list[Buffer]:
        core_at(site)
        buffers = self.take(site, size, Use.QUEUE, queue.label, queue.site, within("num", count, 1, MAX_BUFFERS))
        queue.assign(buffers)
        self._owners.append(queue)
        return buffers

    def init_buffer(self, site: Site, plain: PlainBuffer, size: int) -> None:
        plain.assign(self.take(site, size, Use.PLAIN, plain.label, plain.site))
        self._owners.append(plain)

    def init_pool(self, site: Site, pool: "Region", size: int, shared: "Region | None" = None) -> None:
        """Give a pool new bytes, or those of the `shared` one."""
        core_at(site)
        size, start = round_up(size), shared.start if shared else self.top
        extent = Buffer(start, size, Use.PLAIN, pool.name)
        if shared:
            check_capacity(extent, size, shared.end - start, shared.name, [extent])
        else:
            self._buffers.append(extent)
            self._grow(size, extent)
        pool.start, pool.top, pool.end = start, start, start + size
        self._owners.append(pool)

    def take(self, site: Site, size: int, use: Use, label: str, declared: Site, count: int = 1) -> list[Buffer]:
        core = core_at(site)
        size = round_up(within("len", size, 0, 2**32 - 1))
        taken = [core.ub.buffer(self.top + slot * size, size, use, label, declared, slot) for slot in range(count)]
        self._buffers += taken
        core.buffers.update(dict.fromkeys(taken, True))
        self._grow(count * size, taken[-1])
        if len(self._buffers) > self.max_buffers:
            summary = f"makes buffer number {len(self._buffers)} of {self.name}, which can have {self.max_buffers}"
            core.report("range", summary, "Share one TBuf between tensors with `get_with_offset`.")
        return taken

    def _grow(self, size: int, last: Buffer) -> None:
        self.top += size
        check_capacity(last, self.top - self.start, self.end - self.start, self.name, self._buffers)

    def retire(self, site: Site, frees: bool) -> None:
        """Wait for the flags of freed queue buffers, and with `frees` take all buffers back."""
        for owner in self._owners:
            owner.retire(site, frees)
        if frees:
            self.top, self._buffers, self._owners = self.start, [], []

    def reset(self, site: Site) -> None:
        self.retire(site, frees=True)


class Pool(Region):
    """TBufPool."""

    def __init__(self, site: Site, position: TPosition, max_buffers: int) -> None:
        ub_position(position)
        super().__init__(site.name or "the buffer pool", 0, max_buffers)


class Pipe(Region):
    """TPipe."""

    def __init__(self, site: Site) -> None:
        self._core = core_at(site)
        super().__init__("the UB", self._core.ub.size, MAX_BUFFERS)
        self._core.has_pipe = True
        reset_modes()

    def _grow(self, size: int, last: Buffer) -> None:
        super()._grow(size, last)
        self._core.stack_start = self.top

    def reset(self, site: Site) -> None:
        super().reset(site)
        self._core.taken_flags.clear()
        self._core.lost_flags.clear()
        self._core.stack_start = 0
        reset_modes()

    def destroy(self, site: Site) -> None:
        self.retire(site, frees=False)
        core_at(site).barrier(None)


def view_by_address(site: Site, position: TPosition, address: int, dtype: DType, count: int) -> UbView:
    """Declare a buffer of `count` elements at a byte address of the kernel's choosing."""
    core, size = core_at(site), count * dtype.itemsize
    buffer = core.ub.buffer(address, size, Use.PLAIN, ub_position(position), site)
    if size and buffer not in core.buffers:
        core.buffers[buffer] = True
        check_capacity(buffer, buffer.end, core.ub.size, "the UB", [buffer])
    return ub_view(buffer, address, dtype, size, None)


def stack_view(start: int, dtype: DType) -> UbView:
    """The UB from the top of the pipe's buffers, where a library call works if it is given no scratch."""
    ub = current_core().ub
    buffer = ub.buffer(start, max(0, ub.size - start), Use.STACK, "the free UB")
    return ub_view(buffer, start, dtype, buffer.size, None)
