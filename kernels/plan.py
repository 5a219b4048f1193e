"""How an operator is spread over cores, tiles and UB buffers. Whether a plan is legal is the kernel's verdict."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, partial
from typing import Literal, SupportsIndex

import numpy as np

from tilemu import tiling
from tilemu.emulator.chips import BLOCK, DEFAULT_SOC, KIB, LIBRARY_SCRATCH, REPEAT, Chip, find_chip
from tilemu.emulator.dtypes import DType, as_dtype
from tilemu.kernels.definitions import CORE_FLOATS, Operator, Port, built_in
from tilemu.kernels.workload import trace
from tilemu.tiling import FRACTAL, SoftMaxTiling, Split, round_up
from tilemu.tiling.costs import LANES, WORD, kernel_row
from tilemu.tiling.record import counted
from tilemu.tiling.sizes import Shape, dimensions, layout_name, whole

MAX_ELEMENTS = 2**31 - 1  # a kernel's offsets are int32
MAX_BUFFERS = 8  # a queue's events
_CORE_SHARE = 8 * KIB  # bytes; less than this is not worth a core


@dataclass(frozen=True, kw_only=True)
class Plan:
    """An item is an element, or a row if the operator works on rows."""

    op: Operator
    chip: Chip
    shape: tuple[int, ...]  # (elements,) or (rows, columns)
    inputs: tuple[Port, ...]
    outputs: tuple[Port, ...]
    layout: Literal["ND", "NZ"] = "ND"
    tile: int = 1  # items copied in and out at a time
    cores: int = 1
    buffers: int = 2  # for each input and output that goes tile by tile
    scratch: int = 0  # bytes
    step: int = 1  # items computed at a time: those that the scratch holds
    piece: int = 1  # elements of an item in the UB at a time; less than a row if rows are split
    tiling: SoftMaxTiling | None = None  # of one tile, for the softmaxes

    @property
    def dtypes(self) -> tuple[DType, ...]:
        return tuple(port.dtype for port in self.inputs)

    @property
    def out_dtype(self) -> DType:
        return self.outputs[0].dtype

    @property
    def queued(self) -> list[Port]:
        """The inputs and outputs that go through the UB tile by tile."""
        return [port for port in self.inputs + self.outputs if not port.shared]

    @property
    def buffered(self) -> list[Port]:
        """The inputs that take room in the UB. A scalar lives in a register."""
        return [port for port in self.inputs if not port.is_scalar]

    @property
    def columns(self) -> int:
        return math.prod(self.shape[1:])

    @property
    def splits_rows(self) -> bool:
        return self.piece < self.columns

    @property
    def grid(self) -> int:
        """Copies and UB rows start at multiples of this many elements."""
        narrowest = min(port.dtype.itemsize for port in self.queued)
        return FRACTAL if self.layout == "NZ" else BLOCK // narrowest

    @property
    def pitch(self) -> int:
        """Elements from one item to the next in the UB."""
        return round_up(self.piece, self.grid) if self.op.rows else 1

    @cached_property
    def split(self) -> Split:
        even = tiling.split(self.shape[0], 1 if self.op.rows else self.grid, self.cores, self.tile)
        if self.op.rows:
            return even
        # Equal shares with a shorter last one end just as soon, and are a plain reshape for the JAX engine.
        equal = tiling.split(self.shape[0], round_up(len(even.span(0)), self.grid), self.cores, self.tile)
        return equal if equal.cores == even.cores else even

    def pieces(self) -> Iterator[tuple[int, int]]:
        """The (first column, length) of each piece of a row."""
        return ((at, min(self.piece, self.columns - at)) for at in range(0, self.columns, self.piece))

    def is_packed(self, port: Port) -> bool:
        """Whether its items follow one another in the UB. Otherwise each starts a new block."""
        return not self.op.rows or (self.op.user and port.width == 1)

    def buffer_bytes(self, port: Port) -> int:
        """Of one buffer."""
        size = (port.width if self.op.user else self.pitch) * port.dtype.itemsize
        if port.shared:
            return round_up(size, BLOCK)
        return round_up(self.tile * (size if self.is_packed(port) else round_up(size, BLOCK)), BLOCK)

    @property
    def shared_bytes(self) -> int:
        return sum(self.buffer_bytes(port) for port in self.buffered if port.shared)

    @property
    def statistic_bytes(self) -> int:
        """The running statistics: a block for each row."""
        return self.tile * BLOCK if self.splits_rows else 0

    @property
    def ub_bytes(self) -> int:
        queues = self.buffers * sum(map(self.buffer_bytes, self.queued))
        return queues + self.shared_bytes + self.statistic_bytes + round_up(self.scratch, BLOCK)

    @property
    def padding_waste(self) -> float:
        """The share of the elements moved through the UB that is padding."""
        last = self.shape[-1]
        return 1 - last / round_up(last, self.grid)

    def scratch_for(self, items: int) -> int:
        """The bytes of scratch that computing this many items at once needs."""
        if not self.op.rows:
            return -(-items // LANES) * _scratch(self.op, self.inputs, self.out_dtype, LANES)
        if self.pitch > self.chip.ub_bytes:
            return 0  # the row itself does not fit, and may be too long to trace
        inputs = self.inputs if self.op.user else (Port(self.dtypes[0], (self.pitch,)),)
        row = round_up(_scratch(self.op, inputs, self.out_dtype, 1), BLOCK)
        return items * (max(row, _vendor_row_bytes(self)) if self.op.is_softmax else row)

    def __str__(self) -> str:
        items, split = "row" if self.op.rows else "element", self.split
        parts = [
            counted(split.cores, "core"),
            f"{counted(split.tile_count, 'tile')} of up to {counted(self.tile, items)}",
            *[f"each in pieces of {self.piece}"] * self.splits_rows,
            *[f"{self.step} a step"] * (self.step < self.tile),
            f"{counted(self.buffers, 'buffer')} a queue",
            f"{self.scratch:,} bytes of scratch",
        ]
        return ", ".join(parts)


@lru_cache(maxsize=1024)
def _scratch(op: Operator, inputs: tuple[Port, ...], out_dtype: DType, items: int) -> int:
    return trace(partial(op.on_tile, np, out_dtype), inputs, items).scratch


def plan(
    op: str,
    shape: Shape,
    dtype: object,
    *,
    soc: str | Chip = DEFAULT_SOC,
    layout: str = "ND",
    tile: SupportsIndex | None = None,
    cores: SupportsIndex | None = None,
    buffers: SupportsIndex | None = None,
    scratch: SupportsIndex | None = None,
) -> Plan:
    """The plan of a built-in operator for an array of this ND shape. A knob left out is chosen."""
    return complete(blank_of(op, shape, dtype, find_chip(soc)), tile, cores, buffers, scratch, layout)


def blank_of(op: str, shape: Shape, dtype: object, chip: Chip) -> Plan:
    """The same with no knobs set."""
    operator, sizes, given = built_in(op), dimensions(shape, 1), as_dtype(dtype)
    out_dtype = operator.result_dtype(given)
    if out_dtype not in CORE_FLOATS:
        raise ValueError(f"{operator.name} runs {given} on the AI CPU, which has no tiling")
    flat = (math.prod(sizes[:-1]), math.prod(sizes[-1:])) if operator.rows else (math.prod(sizes),)
    inputs, outputs = (Port(given, flat[1:]),), (Port(out_dtype, flat[1:]),)
    return Plan(op=operator, chip=chip, shape=flat, inputs=inputs, outputs=outputs)


def check_size(shape: tuple[int, ...]) -> None:
    if math.prod(shape) > MAX_ELEMENTS:
        raise ValueError(f"shape {shape} has {math.prod(shape):,} elements; the limit is {MAX_ELEMENTS:,}")


def knob(name: str, value: SupportsIndex | None, most: int = MAX_ELEMENTS, least: int = 1) -> int | None:
    if value is None:
        return None
    if (number := whole(name, value, least)) > most:
        raise ValueError(f"{name} must be at most {most:,}, not {number:,}")
    return number


def complete(
    blank: Plan,
    tile: SupportsIndex | None = None,
    cores: SupportsIndex | None = None,
    buffers: SupportsIndex | None = None,
    scratch: SupportsIndex | None = None,
    layout: str = "ND",
) -> Plan:
    """Set the knobs of a plan that so far says only what is to be computed."""
    check_size(blank.shape)
    blank = replace(blank, layout=layout_name(layout))
    if blank.layout == "NZ" and (blank.op.user or not blank.op.rows):
        why = "" if blank.op.rows else "is elementwise, so it "
        raise ValueError(f"{blank.op.name} {why}has no NZ form; use layout='ND'")
    if blank.layout == "NZ" and blank.dtypes[0].itemsize == 1:
        raise ValueError(f"a fractal row of {blank.dtypes[0]} is half a block; use layout='ND'")
    tile, scratch = knob("tile", tile), knob("scratch", scratch, least=0)
    buffers = knob("buffers", buffers, MAX_BUFFERS)
    cores = knob(f"cores on {blank.chip.name}", cores, blank.chip.cores)
    if cores is None:
        cores = min(blank.chip.cores, -(-math.prod(blank.shape) * blank.out_dtype.itemsize // _CORE_SHARE))
    # Each buffer holds an event, and all queues of one direction share the same few.
    queues = max(len(blank.outputs), len(blank.queued) - len(blank.outputs))
    draft = replace(blank, cores=cores, buffers=buffers or (2 if 2 * queues <= MAX_BUFFERS else 1), piece=blank.columns)
    draft = replace(draft, cores=draft.split.cores)
    if draft.op.rows and not _fits(draft, scratch):
        if buffers is None and _fits(single := replace(draft, buffers=1), scratch):
            draft = single
        elif draft.op.statistics:
            draft = _split_rows(replace(draft, tile=tile or 1), scratch)
    draft = replace(draft, tile=tile or _largest_tile(draft, scratch))
    return with_scratch(draft, scratch)


def _budget(chip: Chip) -> int:
    return chip.ub_bytes - LIBRARY_SCRATCH


def _fits(draft: Plan, scratch: int | None) -> bool:
    """Whether the buffers fit beside the given scratch and one item's need, or else beside enough for a whole tile."""
    room = _budget(draft.chip) - draft.ub_bytes
    return room >= 0 and room >= (
        draft.scratch_for(draft.tile) if scratch is None else max(scratch, draft.scratch_for(1))
    )


def _split_rows(draft: Plan, scratch: int | None) -> Plan:
    """Cut rows into the fewest pieces that fit, of nearly equal length."""
    unit = 2 * LANES
    sample = replace(draft, piece=16 * unit)
    per_column, room = sample.scratch_for(1) / sample.piece, _budget(draft.chip) - draft.tile * BLOCK
    queues = draft.tile * draft.buffers * sum(port.dtype.itemsize for port in draft.queued)
    if scratch is None:
        longest = room / (queues + draft.tile * per_column) - unit
    else:
        longest = min((room - round_up(scratch, BLOCK)) / queues, scratch / per_column - unit)
    count = -(-draft.columns // max(unit, int(longest) // unit * unit))
    return replace(draft, piece=min(draft.columns, round_up(-(-draft.columns // count), unit)))


def _largest_tile(draft: Plan, scratch: int | None) -> int:
    if draft.splits_rows:
        return 1
    unit = 1 if draft.op.rows else 2 * REPEAT
    one, share = replace(draft, tile=unit), len(draft.split.span(0))
    room, queues = _budget(draft.chip) - draft.shared_bytes, one.ub_bytes - draft.shared_bytes
    units = room // (queues + one.scratch_for(unit)) if scratch is None else (room - round_up(scratch)) // queues
    tile = max(units, 1) * unit
    if not draft.op.rows:
        return min(tile, round_up(share, draft.grid))
    if not draft.op.is_softmax or not _fits(one, scratch):
        return min(tile, share)
    return _softmax_tiling(draft, share, tile).split_m


def with_scratch(draft: Plan, scratch: int | None) -> Plan:
    unit = 1 if draft.op.rows else LANES
    per_unit = draft.scratch_for(unit)
    room = _budget(draft.chip) - draft.ub_bytes if scratch is None else scratch
    step = min(draft.tile, max(1, room // per_unit) * unit) if per_unit else draft.tile
    found = None
    if draft.op.is_softmax and draft.ub_bytes <= draft.chip.ub_bytes:
        found = _softmax_tiling(draft, draft.tile, step)
        step = found.split_m
    scratch = draft.scratch_for(step) if scratch is None else scratch
    return replace(draft, step=step, scratch=scratch, tiling=found)


def _softmax_tiling(draft: Plan, rows: int, fitting: int) -> SoftMaxTiling:
    """The vendor's tiling of `rows` rows, given the scratch that it counts for `fitting` of them."""
    arguments = (rows, draft.pitch), _vendor_dtype(draft), fitting * _vendor_row_bytes(draft)
    if draft.layout == "NZ":
        return tiling.kernel_softmax_tiling(*arguments, layout="NZ")
    return tiling.softmax_tiling(*arguments)


def _vendor_dtype(draft: Plan) -> str:
    return "half" if draft.out_dtype.itemsize == 2 else "float"


def _vendor_row_bytes(draft: Plan) -> int:
    if draft.layout == "NZ":
        return WORD * kernel_row(draft.pitch, WORD, WORD, nz=True)  # the same for every dtype
    return tiling.tmp_size("softmax", (1, draft.pitch), _vendor_dtype(draft))[0]
