"""The one kernel that runs every operator on the emulator: copy in, compute, copy out."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import accumulate
from types import SimpleNamespace
from typing import Annotated, Any, NamedTuple

from tilemu.emulator.chips import BLOCK
from tilemu.emulator.core import current_core, report
from tilemu.emulator.language.allocators import TPipe
from tilemu.emulator.language.control import ConstExpr
from tilemu.emulator.language.copies import data_copy_pad
from tilemu.emulator.language.datatypes import KnownTypes
from tilemu.emulator.language.enums import TPosition
from tilemu.emulator.language.global_tensor import GlobalAddress, GlobalTensor
from tilemu.emulator.language.jit import jit
from tilemu.emulator.language.params import DataCopyExtParams
from tilemu.emulator.language.queues import TBuf, TQue
from tilemu.emulator.language.system import get_block_idx
from tilemu.emulator.run import Run
from tilemu.emulator.settings import Settings, current_settings, using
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


def operator(schedule: Annotated[Schedule, ConstExpr], y: GlobalAddress, *x: GlobalAddress) -> None:
    plan = schedule.plan
    if not plan.op.rows and plan.tile % plan.grid:
        summary = f"takes tiles of {plan.tile} elements, which are not whole {BLOCK}-byte blocks"
        report("misaligned", summary, f"Make tile a multiple of {plan.grid}.", line=current_core().launch.line)
    pipe = TPipe()
    in_queues = [TQue(TPosition.VECIN) for _ in x]
    out_queue = TQue(TPosition.VECOUT)
    scratch = TBuf()
    statistics = TBuf()
    for queue, dtype in zip((*in_queues, out_queue), (*plan.dtypes, plan.out_dtype), strict=True):
        pipe.init_buffer(queue, plan.buffers, plan.buffer_bytes(dtype))
    pipe.init_buffer(scratch, plan.scratch)
    pipe.init_buffer(statistics, plan.statistic_bytes)
    work, running = scratch.get(KnownTypes.uint8), statistics.get(KnownTypes.uint8)
    sources, target = list(map(_global, x)), _global(y)

    for offset, (task, loads, store) in schedule.trips(int(get_block_idx())):
        tiles = []
        for queue, source, load in zip(in_queues, sources, loads, strict=True):
            tile = queue.alloc_tensor(source.dtype)
            data_copy_pad(tile, source[offset], load)
            queue.enque(tile)
            tiles.append(queue.deque(source.dtype))
        result = out_queue.alloc_tensor(y.dtype) if store else None
        compute(task, result, tiles[0], tuple(tiles[1:]), running, work)
        for queue, tile in zip(in_queues, tiles, strict=True):
            queue.free_tensor(tile)
        if result is not None:
            out_queue.enque(result)
            result = out_queue.deque(y.dtype)
            data_copy_pad(target[offset], result, store)
            out_queue.free_tensor(result)


_kernel = jit(operator)


def launch(plan: Plan, *arrays: Any) -> Run:
    """Run a plan on its inputs and then its output: flat or [rows, columns] arrays, or NZ ones.

    Under `capture(compute=False)` the arrays need only a shape and a dtype, or may be left out.
    """
    *inputs, out = arrays or _placeholders(plan)
    schedule = Schedule(plan, plan.split.tiles, list(plan.pieces()))
    with using(replace(current_settings(), soc=plan.chip)):
        run: Run = _kernel[plan.cores](schedule, out, *inputs)
    return run


def launch_tiles(plan: Plan, tiles: Sequence[Iterable[tuple[int, int]]]) -> Run:
    """Run only some tiles, under `compute=False`: one core for each list of (start, length)."""
    *inputs, out = _placeholders(plan)
    run: Run = _kernel[len(tiles)](Schedule(plan, tiles.__getitem__, list(plan.pieces())), out, *inputs)
    return run


def check(plan: Plan) -> None:
    """Raise the error that `launch` would, from one tile of each shape. No capture sees it."""
    *inputs, out = _placeholders(plan)
    first, *others = plan.pieces()
    lengths = plan.split.tile_lengths
    tiles = list(zip(accumulate(lengths, initial=0), lengths, strict=False))
    with using(Settings(soc=plan.chip, compute=False)):
        _kernel[1](Schedule(plan, lambda core: tiles, [first, *others[-2:]]), out, *inputs)


def _placeholders(plan: Plan) -> list[Any]:
    shape = nz_shape(plan.shape) if plan.layout == "NZ" else plan.shape
    return [SimpleNamespace(shape=shape, dtype=dtype) for dtype in (*plan.dtypes, plan.out_dtype)]


def _global(address: GlobalAddress) -> GlobalTensor:
    tensor = GlobalTensor()
    tensor.set_global_buffer(address)
    return tensor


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
