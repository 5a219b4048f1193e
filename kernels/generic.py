"""The one kernel that runs every operator on the emulator: copy in, compute, copy out."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import accumulate
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from tilemu.emulator.chips import BLOCK
from tilemu.emulator.decoders.copies import load_padded, store_unaligned
from tilemu.emulator.dtypes import BYTE, Array
from tilemu.emulator.machine.core import Core
from tilemu.emulator.machine.launch import Launch
from tilemu.emulator.machine.scheduler import execute
from tilemu.emulator.run import Run
from tilemu.emulator.runtime.allocators import Pipe
from tilemu.emulator.runtime.enums import HardEvent, TPosition
from tilemu.emulator.runtime.params import DataCopyExtParams
from tilemu.emulator.runtime.queues import PlainBuffer, Queue, route_of
from tilemu.emulator.runtime.sync import set_flag, wait_flag
from tilemu.emulator.runtime.tensors import GlobalTensor, GmView, LocalTensor
from tilemu.emulator.settings import Settings, current_settings, using
from tilemu.emulator.sites import Site
from tilemu.kernels.callers import caller_site
from tilemu.kernels.definitions import Port
from tilemu.kernels.plan import Plan
from tilemu.kernels.tile_instruction import Phase, Task, compute
from tilemu.tiling import FRACTAL, nz_shape, round_up


class Copy(NamedTuple):
    """How one array's part of a tile moves between GM and the UB."""

    item_step: int  # elements in GM from one item to the next
    bursts: DataCopyExtParams


class Trip(NamedTuple):
    """A tile's trip through the UB, wherever in GM the tile lies."""

    task: Task
    loads: list[Copy]
    stores: list[Copy]


class Schedule:
    """The trips of each core: one for every tile, or for split rows two for every piece of it."""

    def __init__(
        self,
        plan: Plan,
        tiles: Callable[[int], Iterable[tuple[int, int]]],
        pieces: Iterable[tuple[int, int]],
        scalars: tuple[Array, ...],
    ) -> None:
        self.plan, self._tiles, self._trip = plan, tiles, cache(partial(_trip, plan, scalars))
        first, *others = pieces
        self._passes = [(Phase.WHOLE, *first)]
        if plan.splits_rows:
            self._passes = [(Phase.BEGIN, *first), *((Phase.GATHER, *piece) for piece in others)]
            self._passes += [(Phase.FINISH, *piece) for piece in (first, *others)]

    def trips(self, core: int) -> Iterator[tuple[int, int, Trip]]:
        """Each after its first item, and the offset in GM of its first column."""
        column_step = round_up(self.plan.shape[0], FRACTAL) if self.plan.layout == "NZ" else 1
        for start, items in self._tiles(core):
            for phase, column, width in self._passes:
                yield start, column * column_step, self._trip(phase, items, width)


class Channel:
    """An array in GM, and the queue through which its tiles enter or leave the UB."""

    def __init__(self, site: Site, pipe: Pipe, plan: Plan, port: Port, gm: GmView, position: TPosition) -> None:
        self.site, self.gm = site, gm
        self.queue = Queue(Site(site.line, name=f"{gm.argument.name}_queue"), route_of(position), 1)
        pipe.init_queue(site, self.queue, plan.buffers, plan.buffer_bytes(port))

    def allocate(self) -> LocalTensor:
        return LocalTensor.whole(self.queue.alloc(self.site), self.gm.dtype)

    def free(self, tile: LocalTensor) -> None:
        self.queue.free(self.site, tile.lease)

    def load(self, start: int, offset: int, copy: Copy) -> LocalTensor:
        tile = self.allocate()
        load_padded.issue(self.site, tile, self._at(start * copy.item_step + offset), copy.bursts)
        self.queue.enque(self.site, tile.lease)
        return LocalTensor.of(tile.view, self.queue.deque(self.site))

    def store(self, start: int, offset: int, copy: Copy, tile: LocalTensor) -> None:
        self.queue.enque(self.site, tile.lease)
        self.queue.deque(self.site)
        store_unaligned.issue(self.site, self._at(start * copy.item_step + offset), tile, copy.bursts)
        self.free(tile)

    def _at(self, element: int) -> GlobalTensor:
        return GlobalTensor(self.gm, element * self.gm.dtype.itemsize)


def operator(schedule: Schedule, x: list[GmView], y: list[GmView], core: Core) -> None:
    plan, site = schedule.plan, core.launch.site
    if not plan.op.rows and plan.tile % plan.grid:
        summary = f"takes tiles of {plan.tile} elements, which are not whole {BLOCK}-byte blocks"
        core.report("misaligned", summary, f"Make tile a multiple of {plan.grid}.")
    pipe = Pipe(site)
    inputs = list(zip(plan.buffered, x, strict=True))
    tiles = {at: _load_shared(site, pipe, plan, port, gm) for at, (port, gm) in enumerate(inputs) if port.shared}
    channel = partial(Channel, site, pipe, plan)
    sources = {at: channel(*pair, TPosition.VECIN) for at, pair in enumerate(inputs) if at not in tiles}
    targets = [channel(*pair, TPosition.VECOUT) for pair in zip(plan.outputs, y, strict=True)]
    scratch, statistics = (PlainBuffer(Site(site.line, name=name)) for name in ("scratch", "statistics"))
    pipe.init_buffer(site, scratch, plan.scratch)
    pipe.init_buffer(site, statistics, plan.statistic_bytes)
    work, running = (LocalTensor.of(*buffer.get(site, BYTE)) for buffer in (scratch, statistics))

    for start, offset, (task, loads, stores) in schedule.trips(core.index):
        for (at, source), load in zip(sources.items(), loads, strict=True):
            tiles[at] = source.load(start, offset, load)
        results = [target.allocate() for target in targets] if stores else []
        first, *others = map(tiles.get, range(len(inputs)))
        compute.issue(site, task, results[0] if stores else None, first, (*others, *results[1:]), running, work)
        for at, source in sources.items():
            source.free(tiles[at])
        for target, store, result in zip(targets, stores, results, strict=False):
            target.store(start, offset, store, result)
    pipe.destroy(site)


def _load_shared(site: Site, pipe: Pipe, plan: Plan, port: Port, gm: GmView) -> LocalTensor:
    """It is loaded once, and stays while the tiles of the other inputs come and go."""
    buffer = PlainBuffer(Site(site.line, name=f"{gm.argument.name}_buffer"))
    pipe.init_buffer(site, buffer, plan.buffer_bytes(port))
    tensor = LocalTensor.of(*buffer.get(site, gm.dtype))
    load_padded.issue(site, tensor, GlobalTensor(gm, 0), DataCopyExtParams(1, port.width * gm.dtype.itemsize, 0, 0))
    set_flag.issue(site, HardEvent.MTE2_V)
    wait_flag.issue(site, HardEvent.MTE2_V)
    return tensor


def launch(plan: Plan, *arrays: Any) -> Run:
    """Run a plan on its inputs and then its outputs: flat or [rows, columns] arrays, or NZ ones.

    Under `capture(compute=False)` the arrays need only a shape and a dtype, or may be left out.
    """
    with using(replace(current_settings(), soc=plan.chip)):
        return _launch(plan, plan.cores, plan.split.tiles, plan.pieces(), arrays)


def launch_tiles(plan: Plan, tiles: Sequence[Iterable[tuple[int, int]]]) -> Run:
    """Run only some tiles, under `compute=False`: one core for each list of (start, length)."""
    return _launch(plan, len(tiles), tiles.__getitem__, plan.pieces())


def check(plan: Plan) -> None:
    """Raise the error that `launch` would, from one tile of each shape. No capture sees it."""
    first, *others = plan.pieces()
    lengths = plan.split.tile_lengths
    tiles = list(zip(accumulate(lengths, initial=0), lengths, strict=False))
    with using(Settings(soc=plan.chip, compute=False)):
        _launch(plan, 1, lambda core: tiles, [first, *others[-2:]])


def _launch(
    plan: Plan,
    cores: int,
    tiles: Callable[[int], Iterable[tuple[int, int]]],
    pieces: Iterable[tuple[int, int]],
    arrays: Sequence[Any] = (),
) -> Run:
    ports = plan.inputs + plan.outputs
    pairs = list(zip(ports, arrays or [_placeholder(plan, port) for port in ports], strict=True))
    schedule = Schedule(plan, tiles, pieces, tuple(np.asarray(x, port.dtype) for port, x in pairs if port.is_scalar))
    launch = Launch("operator", cores, caller_site())
    buffered = [array for port, array in pairs if not port.is_scalar]
    x = _in_gm(launch, "x", buffered[: len(plan.buffered)])
    return execute(launch, partial(operator, schedule, x, _in_gm(launch, "y", buffered[len(x) :])))


def _in_gm(launch: Launch, name: str, arrays: Sequence[Any]) -> list[GmView]:
    names = [name] if len(arrays) == 1 else [f"{name}[{index}]" for index in range(len(arrays))]
    return [GmView(argument, argument.dtype) for argument in map(launch.argument, names, arrays)]


def _placeholder(plan: Plan, port: Port) -> Any:
    shape = nz_shape(plan.shape) if plan.layout == "NZ" else port.tile_shape(plan.shape[0])
    return SimpleNamespace(shape=shape, dtype=port.dtype) if shape else 1


def _trip(plan: Plan, scalars: tuple[Array, ...], phase: Phase, items: int, width: int) -> Trip:
    task = Task(plan, phase, items, width, scalars)
    loads = [_copy(task, port, inward=True) for port in plan.inputs if not port.shared]
    return Trip(task, loads, [_copy(task, port, inward=False) for port in plan.outputs if phase.has_result])


def _copy(task: Task, port: Port, inward: bool) -> Copy:
    """In the UB the bursts follow one another on the 32-byte grid."""
    plan, items, width, itemsize = task.plan, task.items, task.width_of(port), port.dtype.itemsize
    if plan.layout == "NZ":
        count, length, pitch = -(-width // FRACTAL), items * FRACTAL, round_up(plan.shape[0], FRACTAL) * FRACTAL
    elif plan.is_packed(port) or (width == port.width and width * itemsize % BLOCK == 0):
        count, length, pitch = 1, items * width, 0
    else:
        count, length, pitch = items, width, port.width
    gap = (pitch - length) * itemsize * (count > 1)
    bursts = DataCopyExtParams(count, length * itemsize, *((gap, 0) if inward else (0, gap)))
    return Copy(FRACTAL if plan.layout == "NZ" else port.width, bursts)
