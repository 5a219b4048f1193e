"""TPipe, TBufPool, LocalMemAllocator and LocalTensorAuto: the ways to be given a part of the UB."""

from __future__ import annotations

import math
import operator
from typing import Any, SupportsIndex

from tilemu.emulator.chips import round_up
from tilemu.emulator.machine.core import current_core
from tilemu.emulator.memory.ub import Use
from tilemu.emulator.reporting import out_of_scope
from tilemu.emulator.runtime import events
from tilemu.emulator.runtime.allocators import Pipe, Pool, Region, stack_view
from tilemu.emulator.runtime.enums import HardEvent, Hardware, TPosition
from tilemu.emulator.runtime.queues import ub_position
from tilemu.emulator.runtime.registers import reset_modes
from tilemu.emulator.runtime.tensors import Lease, ub_view
from tilemu.frontends.pyasc.datatypes import DataType, KnownTypes
from tilemu.frontends.pyasc.frames import here, warn_unportable
from tilemu.frontends.pyasc.local_tensor import LocalTensor
from tilemu.frontends.pyasc.queues import TBuf, TQueBind
from tilemu.frontends.pyasc.scalars import int32, integer
from tilemu.frontends.pyasc.state import state


class _Allocator:
    _region: Region

    def init_buffer(self, que: Any = None, num: Any = None, len: Any = None, *, buf: TBuf | None = None) -> None:
        """`init_buffer(queue, buffers, bytes each)` or `init_buffer(tbuf, bytes)`. Sizes are rounded up to 32."""
        owner = buf or que
        if isinstance(owner, TBuf) and (num is None) != (len is None):
            self._region.init_buffer(here(), owner._plain, operator.index(len if num is None else num))
        elif isinstance(owner, TQueBind) and num is not None and len is not None:
            buffers = self._region.init_queue(here(), owner._queue, operator.index(num), operator.index(len))
            state.get().launch.policy.queue_pipes.update(dict.fromkeys(buffers, frozenset(owner._queue.pipes)))
        else:
            raise TypeError("init_buffer takes (que, num, len) for a queue, or (buf, len) for a TBuf")

    def init_buf_pool(self, buf_pool: TBufPool, len: SupportsIndex = 0, share_buf: TBufPool | None = None) -> None:
        """Give a pool `len` bytes: new ones, or those of `share_buf`."""
        self._region.init_pool(here(), buf_pool._region, operator.index(len), share_buf._region if share_buf else None)

    def reset(self) -> None:
        """Take all buffers back."""
        self._region.reset(here())


class TBufPool(_Allocator):
    """A part of the UB that hands out up to `buf_id_size` buffers, and can be reset on its own."""

    def __init__(self, pos: TPosition = TPosition.VECCALC, buf_id_size: SupportsIndex = 4) -> None:
        self._region = Pool(here(), pos, operator.index(buf_id_size))


class TPipe(_Allocator):
    """Hands out the UB and the event ids. A kernel has one."""

    _region: Pipe

    def __init__(self) -> None:
        own = state.get()
        own.tpipe = self
        if own.pipe and own.automatic:  # pyasc gives automatic tensors the kernel's own TPipe
            self._region = own.pipe
            reset_modes()
            return
        if own.pipe:
            warn_unportable("pyasc allows one TPipe in a kernel", "Use get_tpipe_ptr(), and its reset().")
            own.pipe.reset(here())
        self._region = own.pipe = Pipe(here())

    def reset(self) -> None:
        """Take all buffers and event ids back."""
        self._region.reset(here())
        state.get().automatic.clear()

    init = reset

    def destroy(self) -> None:
        """Wait until all pipes are done."""
        self._region.destroy(here())

    def fetch_event_id(self, event: HardEvent = HardEvent.V_S) -> int:
        """The lowest free id, which stays free."""
        return int32(events.fetch_event_id.issue(here(), event))

    def alloc_event_id(self, event: HardEvent = HardEvent.V_S) -> int:
        """Take the lowest free id."""
        return int32(events.alloc_event_id.issue(here(), event))

    def release_event_id(self, id: SupportsIndex, event: HardEvent = HardEvent.V_S) -> None:
        """Give an id back."""
        events.release_event_id.issue(here(), operator.index(id), event)

    def get_base_addr(self, logic_pos: TPosition = TPosition.VECIN) -> int:
        """The byte address at which a position's memory starts: 0."""
        ub_position(logic_pos)
        return int32(0)


def get_tpipe_ptr() -> TPipe:
    """The kernel's TPipe."""
    if not isinstance(pipe := state.get().tpipe, TPipe):
        raise RuntimeError("this kernel has no TPipe yet; create one with TPipe()")
    return pipe


def pop_stack_buffer(dtype: DataType, position: TPosition = TPosition.VECCALC) -> LocalTensor:
    """All of the UB above the TPipe's buffers."""
    return LocalTensor.of(stack_view(current_core().stack_start, DataType(dtype).dtype))


class LocalMemAllocator:
    """Hands out the UB from byte 0 upward, with no TPipe and no synchronisation."""

    def __init__(self, hard: Hardware = Hardware.UB) -> None:
        if hard != Hardware.UB:
            out_of_scope(f"Hardware.{Hardware(hard).name}")
        self._top = 0

    def get_cur_addr(self) -> int:
        """The byte address of the next tensor."""
        return integer(self._top, KnownTypes.uint32)

    def alloc(self, pos: TPosition, data_type: DataType, tile_size: SupportsIndex) -> LocalTensor:
        """The next `tile_size` elements."""
        tensor = LocalTensor(data_type, pos, self._top, tile_size)
        self._top += tensor.view.size
        return tensor


class LocalTensorAuto(LocalTensor):
    """A tensor of this shape that pyasc places and synchronises.

    Each place in the unrolled, inlined kernel owns one buffer, which loop iterations reuse.
    """

    __slots__ = ()

    def __init__(self, dtype: DataType, shape: Any) -> None:
        own, site, element = state.get(), here(), DataType(dtype).dtype
        if own.launch.policy.insert_sync is None:
            own.launch.policy.insert_sync = True
        pipe = own.pipe or TPipe()._region
        size = math.prod(map(operator.index, shape if hasattr(shape, "__iter__") else [shape])) * element.itemsize
        buffer = own.automatic.get(key := (site, tuple(own.unrolled)))
        if buffer is None or buffer.size < size:
            buffer = own.automatic[key] = pipe.take(site, size, Use.HOISTED, "VECCALC", site)[0]
        self.view, self.lease = ub_view(buffer, buffer.start, element, round_up(size), None), Lease(buffer)
