"""Instruction records: all that the machine, the checks and the timing model know of a kernel."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from enum import Enum, auto
from typing import TYPE_CHECKING, Any, NamedTuple

from tilemu.emulator.chips import BLOCK
from tilemu.emulator.dtypes import DType
from tilemu.emulator.footprints import Footprint
from tilemu.emulator.lines import NOWHERE, Line

if TYPE_CHECKING:
    from tilemu.emulator.gm import Argument
    from tilemu.emulator.ub import Buffer

PIPES = ("S", "V", "MTE2", "MTE3")
S, V, MTE2, MTE3 = range(4)


class Overlap(Enum):
    """How a destination may share bytes with a source. Reading what an earlier repeat wrote never may."""

    LANES = auto()  # within a repeat, only lane for lane
    ACCUMULATE = auto()  # the same, and the second source may take up the previous repeat's result
    FORWARD = auto()  # in any way
    DISCOURAGED = auto()  # not at all, says the manual; a warning where it does no harm
    NEVER = auto()


@dataclass(frozen=True, eq=False)
class Op:
    """One row of the instruction table.

    `compute(*sources, scalar, *params)` returns one array for each destination. `taint(marks, values,
    *params)` says which results are undefined, given the undefined bits of each source (`values` is None
    when nothing is computed); it returns bit masks or booleans. Without it, an op works lane by lane.
    """

    name: str
    compute: Callable[..., Any]
    types: frozenset[tuple[DType, DType]] = frozenset()  # the (destination, source) pairs of architecture 2201
    cycles: tuple[float, float] = (1, 1)  # per repeat of 16-bit and of 32-bit lanes
    latency: int = 20  # cycles per call
    taint: Callable[..., Any] | None = None
    overlap: Overlap = Overlap.LANES


@dataclass(slots=True, eq=False)
class Operand:
    """Elements in the UB."""

    role: str
    buffer: Buffer
    address: int
    dtype: DType
    footprint: Footprint
    lanes: int = 0  # elements per repeat; 0 where the order of work is the library's business
    walk: tuple[int, int] = (1, 8)  # block stride and repeat stride, in blocks
    align: int = BLOCK
    lead: int = 0  # bytes between the aligned address that the call names and the first element


class Remote(NamedTuple):
    """Bytes in global memory (GM). The offset comes with each issue, so that a loop reuses its record."""

    argument: Argument
    footprint: Footprint  # its last axis is one burst
    shift: int = 0  # bytes beyond the offset that the call gives
    cached: bool = True  # False: it bypasses L2
    atomic: tuple[Callable[..., Any], DType] | None = None


class Work(NamedTuple):
    """`calls` vector instructions of one kind, of `repeats` repeats each."""

    op: Op
    itemsize: int
    repeats: int
    calls: int = 1


@dataclass(slots=True, eq=False)
class Instruction:
    op: Op
    writes: tuple[Operand, ...] = ()
    reads: tuple[Operand, ...] = ()
    scratch: tuple[Operand, ...] = ()  # overwritten with undefined data
    params: tuple[Any, ...] = ()
    work: tuple[Work, ...] = ()  # what the vector pipe does for it: itself, or a library sequence
    counted: bool = False  # the count form, which sets and restores the mask
    scalar: DType | None = None  # the type of the scalar that comes with each issue
    pipe: int = V
    remote: Remote | None = None
    line: Line = NOWHERE


class Flag(NamedTuple):
    """The `source` pipe sets a flag, or the `target` pipe waits for it."""

    waits: bool
    source: int
    target: int
    id: int


class Barrier(NamedTuple):
    pipe: int | None  # None: all pipes


class Signal(NamedTuple):
    """A core posts to a meeting once `pipe` is done, or waits for all posts to it."""

    waits: bool
    meeting: Hashable
    pipe: int | None = None


class ScalarOp(Enum):
    FLOAT = auto()
    UB_LOAD = auto()
    UB_STORE = auto()
    GM_LOAD = auto()
    GM_STORE = auto()


Record = Instruction | Flag | Barrier | Signal | ScalarOp
