"""The one kernel that runs every operator on the emulator: copy in, compute, copy out."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import accumulate
from types import SimpleNamespace
from typing import Any, NamedTuple

from tilemu.emulator.chips import BLOCK
from tilemu.emulator.decoders.copies import load_padded, store_unaligned
from tilemu.emulator.dtypes import BYTE
from tilemu.emulator.machine.core import Core
from tilemu.emulator.machine.launch import Launch
from tilemu.emulator.machine.scheduler import execute
from tilemu.emulator.run import Run
from tilemu.emulator.runtime.allocators import Pipe
from tilemu.emulator.runtime.enums import TPosition
from tilemu.emulator.runtime.params import DataCopyExtParams
from tilemu.emulator.runtime.queues import PlainBuffer, Queue, route_of
from tilemu.emulator.runtime.tensors import GlobalTensor, GmView, LocalTensor
from tilemu.emulator.settings import Settings, current_settings, using
from tilemu.emulator.sites import Site
from tilemu.kernels.callers import caller_site
from tilemu.kernels.plan import Plan
from tilemu.kernels.tile_instruction import Phase, Task, compute
from tilemu.tiling import FRACTAL, nz_shape, round_up


class Trip(NamedTuple):
    """A tile's trip through the UB, wherever in GM the tile lies."""

    task: Task
    loads: list[DataCopyExtParams]
    store: DataCopyExtParams | None


class Schedule:
    """The trips of each core: one for every tile, or for split rows two for every piece of it."""

    def __init__(
        self, plan: Plan, tiles: Callable[[int], Iterable[tuple[int, int]]], pieces: list[tuple[int, int]]
    ) -> None:
        self.plan, self._tiles, self._trip = plan, tiles, cache(partial(_trip, plan))
        self._passes = [(Phase.WHOLE, *pieces[0])]
        if plan.splits_rows:
            self._passes = [(Phase.GATHER if column else Phase.BEGIN, column, width) for column, width in pieces]
            self._passes += [(Phase.FINISH, *piece) for piece in pieces]

    def trips(self, core: int) -> Iterator[tuple[int, Trip]]:
        """Each with its offset in GM, in elements."""
        plan = self.plan
        item_step, column_step = plan.columns, 1
        if plan.layout == "NZ":
            item_step, column_step = FRACTAL, round_up(plan.shape[0], FRACTAL)
        for start, items in self._tiles(core):
            for phase, column, width in self._passes:
                yield start * item_step + column * column_step, self._trip(phase, items, width)


def operator(schedule: Schedule, y: GmView, x: list[GmView], core: Core) -> None:
    plan, site = schedule.plan, core.launch.site
    if not plan.op.rows and plan.tile % plan.grid:
        summary = f"takes tiles of {plan.tile} elements, which are not whole {BLOCK}-byte blocks"
        core.report("misaligned", summary, f"Make tile a multiple of {plan.grid}.")
    pipe = Pipe(site)
    in_queues = [Queue(Site(site.line, name=f"{gm.argument.name}_queue"), route_of(TPosition.VECIN), 1) for gm in x]
    out_queue = Queue(Site(site.line, name="out_queue"), route_of(TPosition.VECOUT), 1)
    scratch, statistics = (PlainBuffer(Site(site.line, name=name)) for name in ("scratch", "statistics"))
    for queue, dtype in zip((*in_queues, out_queue), (*plan.dtypes, plan.out_dtype), strict=True):
        pipe.init_queue(site, queue, plan.buffers, plan.buffer_bytes(dtype))
    pipe.init_buffer(site, scratch, plan.scratch)
    pipe.init_buffer(site, statistics, plan.statistic_bytes)
    work, running = (LocalTensor.of(*buffer.get(site, BYTE)) for buffer in (scratch, statistics))

    for offset, (task, loads, store) in schedule.trips(core.index):
        tiles = []
        for queue, source, load in zip(in_queues, x, loads, strict=True):
            tile = LocalTensor.whole(queue.alloc(site), source.dtype)
            load_padded.issue(site, tile, GlobalTensor(source, offset * source.dtype.itemsize), load)
            queue.enque(site, tile.lease)
            tiles.append(LocalTensor.of(tile.view, queue.deque(site)))
        result = LocalTensor.whole(out_queue.alloc(site), y.dtype) if store else None
        compute.issue(site, task, result, tiles[0], tuple(tiles[1:]), running, work)
        for queue, tile in zip(in_queues, tiles, strict=True):
            queue.free(site, tile.lease)
        if result is not None:
            out_queue.enque(site, result.lease)
            out_queue.deque(site)
            store_unaligned.issue(site, GlobalTensor(y, offset * y.dtype.itemsize), result, store)
            out_queue.free(site, result.lease)
    pipe.destroy(site)


def _execute(cores: int, schedule: Schedule, out: Any, *inputs: Any) -> Run:
    launch = Launch("operator", cores, caller_site())
    names = ["y", *(f"x[{index}]" for index in range(len(inputs)))]
    y, *x = (GmView(argument, argument.dtype) for argument in map(launch.argument, names, (out, *inputs)))
    return execute(launch, partial(operator, schedule, y, x))


def launch(plan: Plan, *arrays: Any) -> Run:
    """Run a plan on its inputs and then its output: flat or [rows, columns] arrays, or NZ ones.

    Under `capture(compute=False)` the arrays need only a shape and a dtype, or may be left out.
    """
    *inputs, out = arrays or _placeholders(plan)
    schedule = Schedule(plan, plan.split.tiles, list(plan.pieces()))
    with using(replace(current_settings(), soc=plan.chip)):
        return _execute(plan.cores, schedule, out, *inputs)


def launch_tiles(plan: Plan, tiles: Sequence[Iterable[tuple[int, int]]]) -> Run:
    """Run only some tiles, under `compute=False`: one core for each list of (start, length)."""
    *inputs, out = _placeholders(plan)
    return _execute(len(tiles), Schedule(plan, tiles.__getitem__, list(plan.pieces())), out, *inputs)


def check(plan: Plan) -> None:
    """Raise the error that `launch` would, from one tile of each shape. No capture sees it."""
    *inputs, out = _placeholders(plan)
    first, *others = plan.pieces()
    lengths = plan.split.tile_lengths
    tiles = list(zip(accumulate(lengths, initial=0), lengths, strict=False))
    with using(Settings(soc=plan.chip, compute=False)):
        _execute(1, Schedule(plan, lambda core: tiles, [first, *others[-2:]]), out, *inputs)


def _placeholders(plan: Plan) -> list[Any]:
    shape = nz_shape(plan.shape) if plan.layout == "NZ" else plan.shape
    return [SimpleNamespace(shape=shape, dtype=dtype) for dtype in (*plan.dtypes, plan.out_dtype)]


def _trip(plan: Plan, phase: Phase, items: int, width: int) -> Trip:
    loads = [_bursts(plan, items, width, dtype.itemsize) for dtype in plan.dtypes]
    count, length, gap, _, _ = _bursts(plan, items, width, plan.out_dtype.itemsize)
    store = DataCopyExtParams(count, length, 0, gap) if phase.has_result else None
    return Trip(Task(plan, phase, items, width), loads, store)


def _bursts(plan: Plan, items: int, width: int, itemsize: int) -> DataCopyExtParams:
    """The load of a tile. In the UB its bursts follow one another on the 32-byte grid."""
    if plan.layout == "NZ":
        count, length, pitch = -(-width // FRACTAL), items * FRACTAL, round_up(plan.shape[0], FRACTAL) * FRACTAL
    elif not plan.op.rows or (width == plan.columns and width * itemsize % BLOCK == 0):
        count, length, pitch = 1, items * width, 0
    else:
        count, length, pitch = items, width, plan.columns
    return DataCopyExtParams(count, length * itemsize, (pitch - length) * itemsize * (count > 1))
