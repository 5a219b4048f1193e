"""What a kernel asks of its core beside the call table: tensors, queues, and the scalar unit's loads and stores."""

import math
import sys
from collections import deque
from typing import Any

from tilemu.emulator.decoders.casts import scalar_cast
from tilemu.emulator.dtypes import BYTE, DType
from tilemu.emulator.machine import scalar_pipe
from tilemu.emulator.machine.call_cache import current_calls
from tilemu.emulator.machine.core import Core
from tilemu.emulator.memory.footprints import UNSIGNED
from tilemu.emulator.memory.ub import Buffer
from tilemu.emulator.reporting import needs_data, out_of_scope
from tilemu.emulator.runtime import events, signalling
from tilemu.emulator.runtime.allocators import Pipe, Pool, stack_view, view_by_address
from tilemu.emulator.runtime.enums import HardEvent, PipeID, RoundMode, TPosition
from tilemu.emulator.runtime.params import ShapeInfo
from tilemu.emulator.runtime.queues import PlainBuffer, Queue, Route, ub_position
from tilemu.emulator.runtime.tensors import GlobalTensor, GmView, LocalTensor, UbView, ub_view, view_at
from tilemu.emulator.sites import Site
from tilemu.emulator.table import CALLS
from tilemu.frontends.ascendc import crashes, wire
from tilemu.frontends.ascendc.device import UB_SPAN
from tilemu.frontends.ascendc.host_tiling import TilingCalls
from tilemu.frontends.ascendc.launch_memory import LaunchMemory
from tilemu.frontends.ascendc.sites import is_in_open_loop

LINE = 4096  # kLine in runtime/state.h
_of, _whole = LocalTensor.of, LocalTensor.whole


class _NoTensor:
    """Handle 0."""

    def __init__(self, core: Core) -> None:
        self._core = core

    def __getattr__(self, name: str) -> Any:
        cure = "Take it from a queue, from a TBuf or from an address first."
        self._core.halt("lifetime", "uses a LocalTensor that has not been given any memory", cure)


class CoreCalls(TilingCalls):
    """A method for each call that the headers name. What it returns is the answer, if they wait for one."""

    attachment: memoryview

    def __init__(self, core: Core, memory: LaunchMemory) -> None:
        self.core, self.target, self._memory = core, core.chip, memory
        self.issue = current_calls().issue
        self._objects: list[Any] = [_NoTensor(core)]  # by handle; C++ counts along
        self._add = self._objects.append
        self._referred: deque[int] = deque(maxlen=8)  # the addresses that operator() has lately given out
        self._popped: tuple[Buffer, ...] = ()  # the free UB, once PopStackBuffer has given it out
        self._has_read_non_finite = False

    # Arguments

    def view(self, site: Site, handle: int, offset: int, size: int, dtype: DType) -> UbView:
        tensor = self._objects[handle]
        view = tensor.use(site) if tensor.lease.freed_at else tensor.view
        return ub_view(view.buffer, view.address + offset, dtype, size, view.shape_info, view.fence)

    def tensor(self, handle: int, offset: int, size: int, dtype: DType) -> LocalTensor:
        return _of(self.view(self.core.site, handle, offset, size, dtype), self._objects[handle].lease)

    def global_tensor(self, site: Site, base: int, offset: int, hints: int, shape: int, dtype: DType) -> GlobalTensor:
        view, start = self._memory.views[base, dtype]
        if hints or shape:
            view = GmView(view.argument, dtype, hints, self._objects[shape] if shape else None)
        return GlobalTensor(view, start + offset)

    # Tensors

    def tensor_by_address(self, site: Site, position: TPosition, address: int, size: int) -> None:
        self._add(_of(view_by_address(site, position, address, BYTE, size % 2**32)))

    def tensor_at(self, site: Site, pointer: int) -> None:
        self._add(_of(view_at(pointer % UB_SPAN, BYTE, self._popped)))

    def stack(self, site: Site, position: TPosition) -> int:
        ub_position(position)
        self._add(_of(view := stack_view(self.core.stack_start, BYTE)))
        self._popped = (view.buffer,)
        return view.size

    def shaped(self, site: Site, handle: int, shape: ShapeInfo) -> None:
        tensor = self._objects[handle]
        self._add(_of(tensor.view.shaped(shape), tensor.lease))

    def shape(self, site: Site, handle: int) -> bytes:
        found = self._objects[handle]
        return wire.shape_bytes(found if isinstance(found, ShapeInfo) else found.view.shape_info or ShapeInfo())

    def keep_shape(self, site: Site, shape: ShapeInfo) -> None:
        self._add(shape)

    def position(self, site: Site, handle: int) -> int:
        return int(self._objects[handle].view.position)

    def set_tag(self, site: Site, handle: int, tag: int) -> None:
        self._objects[handle].lease.tag = tag

    def tag(self, site: Site, handle: int) -> int:
        return int(self._objects[handle].lease.tag)

    # Pipes, pools, queues and buffers

    def new_pipe(self, site: Site) -> None:
        self._add(Pipe(site))

    def new_pool(self, site: Site, position: TPosition, max_buffers: int) -> None:
        self._add(Pool(site, position, max_buffers))

    def new_queue(self, site: Site, src: TPosition, dst: TPosition, depth: int) -> None:
        self._add(Queue(site, (src, dst), depth))

    def new_buffer(self, site: Site, position: TPosition) -> None:
        self._add(PlainBuffer(site, position))

    def _region(self, handle: int) -> Any:
        if not handle:
            self.core.halt("lifetime", "uses a TBufPool that has no memory", "Call InitBufPool first.")
        return self._objects[handle]

    def init_queue(self, site: Site, region: int, queue: int, count: int, size: int) -> None:
        self._region(region).init_queue(site, self._objects[queue], count, size)

    def init_buffer(self, site: Site, region: int, buffer: int, size: int) -> None:
        self._region(region).init_buffer(site, self._objects[buffer], size)

    def init_pool(self, site: Site, region: int, pool: int, size: int, shared: int = 0) -> None:
        self._region(region).init_pool(site, self._objects[pool], size, self._objects[shared] if shared else None)

    def place(self, site: Site, pool: int, owner: int, index: int, address: int, size: int) -> None:
        self._objects[pool].place(site, self._objects[owner], index, address, size)

    def pool_start(self, site: Site, pool: int) -> int:
        return int(self._objects[pool].start)

    def reset(self, site: Site, region: int) -> None:
        if region:
            self._objects[region].reset(site)

    def destroy(self, site: Site, pipe: int) -> None:
        self._objects[pipe].destroy(site)

    def alloc(self, site: Site, queue: int) -> None:
        self._add(_whole(self._objects[queue].alloc(site), BYTE))

    def enque(self, site: Site, queue: int, tensor: int, route: Route | None = None) -> None:
        self._objects[queue].enque(site, self._objects[tensor].lease, route)

    def deque(self, site: Site, queue: int, route: Route | None = None) -> None:
        self._add(_whole(self._objects[queue].deque(site, route), BYTE))

    def deque_in_place(self, site: Site, queue: int, tensor: int) -> None:
        self._objects[queue].deque(site, None, self._objects[tensor].lease)

    def free(self, site: Site, queue: int, tensor: int) -> None:
        self._objects[queue].free(site, self._objects[tensor].lease)

    def free_all_events(self, site: Site, queue: int) -> None:
        self._objects[queue].free_all_events(site)

    def queue_state(self, site: Site, handle: int) -> tuple[int, ...]:
        queue = self._objects[handle]
        return len(queue.queued), queue.has_room, queue.has_idle_buffer

    def get(self, site: Site, buffer: int, size: int | None = None, offset: int | None = None) -> None:
        self._add(_of(*self._objects[buffer].get(site, BYTE, size, offset)))

    def fetch_event_id(self, site: Site, event: HardEvent) -> Any:
        return events.fetch_event_id.issue(site, event)

    def alloc_event_id(self, site: Site, event: HardEvent) -> Any:
        return events.alloc_event_id.issue(site, event)

    def release_event_id(self, site: Site, event_id: int, event: HardEvent) -> None:
        events.release_event_id.issue(site, event_id, event)

    def flag_between(self, site: Site, call: str, source: PipeID, target: PipeID, event_id: int) -> None:
        name = f"{source.name}_{target.name}".replace("PIPE_", "")
        if name not in HardEvent.__members__:
            raise ValueError(f"there is no event from {source.name} to {target.name}")
        CALLS[call].issue(site, HardEvent[name], event_id)

    # The scalar unit. Its loads are only checked here: the program reads their values from the lines that it fetches.

    def load_ub(self, site: Site, handle: int, offset: int, dtype: DType) -> None:
        view = self._objects[handle].use(site)
        value = scalar_pipe.load_ub(self.core, view.buffer, view.address + offset, dtype)
        self._has_read_non_finite |= not math.isfinite(value or 0)

    def store_ub(self, site: Site, handle: int, offset: int, dtype: DType, value: Any) -> None:
        view = self._objects[handle].use(site)
        scalar_pipe.store_ub(self.core, view.buffer, view.address + offset, dtype, value)

    def load_gm(self, site: Site, base: int, offset: int, dtype: DType) -> None:
        view, start = self._memory.views[base, dtype]
        if signalling.has_just_flushed(self.core) and is_in_open_loop(site):
            signalling.poll(GlobalTensor(view, start + offset))
        else:
            value = scalar_pipe.load_gm(self.core, view.argument, start + offset, dtype)
            self._has_read_non_finite |= not math.isfinite(value or 0)

    def store_gm(self, site: Site, base: int, offset: int, dtype: DType, value: Any) -> None:
        view, start = self._memory.views[base, dtype]
        scalar_pipe.store_gm(self.core, view.argument, start + offset, dtype, value)

    def load_uncached(self, site: Site, address: int, dtype: DType) -> Any:
        return signalling.load_uncached(self.global_tensor(site, address, 0, 0, 0, dtype))

    def store_uncached(self, site: Site, address: int, dtype: DType, value: Any) -> None:
        signalling.store_uncached(self.global_tensor(site, address, 0, 0, 0, dtype), value)

    def refer_to_ub(self, site: Site, handle: int, offset: int) -> None:
        self._referred.append(self._memory.device.start + self._objects[handle].use(site).address + offset)

    def table(self, site: Site, address: int) -> int:
        return self._memory.device.table(address)

    def refer_to_gm(self, site: Site, address: int) -> None:
        self._referred.append(address)

    def load_raw(self, site: Site, address: int, size: int) -> None:
        tensor = self._raw(site, address, size)
        if isinstance(tensor, GlobalTensor) and signalling.has_just_flushed(self.core) and is_in_open_loop(site):
            signalling.poll(tensor)
        else:
            tensor.load(site, 0)

    def store_raw(self, site: Site, address: int, size: int, bits: int) -> None:
        tensor = self._raw(site, address, size)
        tensor.store(site, 0, wire.element(tensor.view.dtype, bits))

    def _raw(self, site: Site, address: int, size: int) -> LocalTensor | GlobalTensor:
        memory = self._memory
        if address not in self._referred:
            memory.policy.raw_sites.add(site)
        if memory.device.in_ub(address):
            return _of(view_at(address - memory.device.start, UNSIGNED[size], self._popped))
        argument, offset = memory.find(address, UNSIGNED[size])
        return GlobalTensor(
            GmView(argument, argument.dtype if argument.dtype.itemsize == size else UNSIGNED[size]), offset
        )

    def locate(self, site: Site, handle: int, offset: int) -> bytes:
        """A tensor's address, and the line at an offset in it."""
        address = self._memory.device.start + self._objects[handle].view.address
        line = self.fetch(site, (address + offset) // LINE * LINE) if self.core.compute and offset >= 0 else b""
        return int(address).to_bytes(8, "little") + line

    def fetch(self, site: Site, address: int) -> bytes:
        device = self._memory.device
        if device.in_ub(address):
            data = self.core.ub.bytes[address - device.start :][:LINE].tobytes() if self.core.compute else None
        else:
            data = self._memory.read(address, LINE)
        if data is None:
            needs_data("a value that C++ reads", site)
        return data.ljust(LINE, b"\0")

    def scalar_cast(self, site: Site, value: Any, dtype: DType, round_mode: RoundMode) -> Any:
        return scalar_cast(float(value), dtype, round_mode)

    def made_non_finite(self, site: Site, value: Any) -> None:
        if not self._has_read_non_finite:  # else it may stem from that
            self.core.suspects.note_scalar(value, f"scalar code at or before {site} made it from finite operands")

    def narrow_arithmetic(self, site: Site, dtype: DType) -> None:
        scalar_pipe.report_narrow_arithmetic(dtype, "static_cast<float>(x)")

    # The rest

    def unsupported(self, site: Site, name: str, cure: str) -> None:
        out_of_scope(name, cure)

    def vector_only(self, site: Site) -> None:
        self.core.launch.vector_only = True

    def stray_index(self, site: Site, index: int) -> None:
        kind = str(self.attachment, errors="replace").strip("'").replace(" [", "[")
        self.core.report("out-of-bounds", f"takes index {index} in an array of type {kind}", severity="warning")

    def print(self, site: Site) -> None:
        sys.stdout.write(str(self.attachment, errors="replace"))

    def crash(self, site: Site) -> None:
        reason, _, detail = str(self.attachment, errors="replace").partition("\n")
        if reason == "endless loop":
            detail = f"{patience(self.core.launch.settings.budget) / 10:g} s without a call"
        self.core.halt(*crashes.describe(reason, detail))


def patience(budget: int) -> int:
    """The tenths of a second for which a core may compute without a call. A core that does has no steps to count."""
    return max(2, budget // 2_000_000)
