"""Instruction records: all that the machine, the checks and the timing model know of a kernel."""

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field, replace
from enum import Enum, IntEnum, auto
from typing import Any, Final, NamedTuple

from tilemu.emulator.chips import BLOCK
from tilemu.emulator.dtypes import DType
from tilemu.emulator.memory.footprints import Footprint, Window, listed
from tilemu.emulator.memory.gm import Argument
from tilemu.emulator.memory.ub import Buffer, UnifiedBuffer
from tilemu.emulator.reporting import running
from tilemu.emulator.sites import Site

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
    types: frozenset[tuple[DType, DType]] = frozenset()  # the (destination, source) pairs of the Atlas A2
    cycles: tuple[float, float] = (1, 1)  # per repeat of 16-bit and of 32-bit lanes
    latency: int = 20  # cycles per call
    taint: Callable[..., Any] | None = None
    overlap: Overlap = Overlap.LANES
    moves: bool = False  # whether each result is an element of a source, unchanged
    overflows: bool = True  # whether an inf or NaN from finite sources is possible, and suspect
    neutral: float | None = None  # if it reduces its first source: what changes no result, or NaN if all values count
    extent: tuple[int, int] | None = None  # the rows and columns of its results that are not padding


# Records never change. Their fields are Final, since a frozen dataclass takes several times as long to make.
@dataclass(slots=True, eq=False)
class Operand:
    """Elements in the UB."""

    role: Final[str]
    buffer: Final[Buffer]
    address: Final[int]
    dtype: Final[DType]
    footprint: Final[Footprint]
    lanes: Final[int] = 0  # elements per repeat; 0 where the order of work is the library's business
    walk: Final[tuple[int, int]] = (1, 8)  # block stride and repeat stride, in blocks
    align: Final[int] = BLOCK
    lead: Final[int] = 0  # bytes between the aligned address that the call names and the first element

    def window(self, ub: UnifiedBuffer) -> Window:
        return self.footprint.window(ub.bytes, self.address, self.dtype)

    def in_write_order(self) -> "Operand":
        """Where strides lead back to the same bytes, the last write must win. NumPy promises that only for a list."""
        footprint = self.footprint
        return (
            replace(self, footprint=listed(footprint.offsets(), footprint.itemsize))
            if footprint.repeats_bytes
            else self
        )


class Atomic(NamedTuple):
    """How a store is combined with what GM holds."""

    name: str  # "add", "max" or "min"
    dtype: DType


class GmOperand(NamedTuple):
    """Bytes in global memory (GM). The offset comes with each issue, so that a loop reuses its record."""

    argument: Argument
    footprint: Footprint  # its last axis is one burst
    shift: int = 0  # bytes beyond the offset that the call gives
    cached: bool = True  # False: it bypasses L2
    atomic: Atomic | None = None


class Work(NamedTuple):
    """`calls` vector instructions of one kind, of `repeats` repeats each."""

    op: Op
    itemsize: int
    repeats: int
    calls: int = 1
    barriers: int = 1  # how often the pipe drains among them and after them, within a sequence


class Relay(NamedTuple):
    """The part of a library call that the scalar pipe does. It takes the ids of its flags from the kernel's TPipe."""

    stores: tuple[Operand, ...]
    releases: tuple[int, ...]  # the pipes that then wait for it
    leads: bool = False  # whether it comes first; if not, it waits for the vector pipe


@dataclass(slots=True, eq=False)
class Instruction:
    op: Final[Op]
    writes: Final[tuple[Operand, ...]] = ()
    reads: Final[tuple[Operand, ...]] = ()
    scratch: Final[tuple[Operand, ...]] = ()  # overwritten with undefined data
    params: Final[tuple[Any, ...]] = ()
    work: Final[Iterable[Work]] = ()  # what the vector pipe does for it: itself, or a library sequence
    counted: Final[bool] = False  # the count form, which sets and restores the mask
    scalar: Final[DType | None] = None  # the type of the scalar that comes with each issue
    pipe: Final[int] = V
    gm: Final[GmOperand | None] = None
    relay: Final[Relay | None] = None
    clobbers: Final[tuple[Operand, ...]] = ()  # sources that the real library overwrites; here they keep their data
    site: Final[Site] = field(default_factory=lambda: running.get().site)


@dataclass(frozen=True, slots=True, eq=False)  # there is one of each, and identity is quick to hash
class Flag:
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


class ScalarOp(IntEnum):
    FLOAT = auto()
    UB_LOAD = auto()
    UB_STORE = auto()
    GM_LOAD = auto()
    GM_STORE = auto()
    GM_MISS = auto()  # comes before an access whose line is not in the scalar unit's cache


Control = Flag | Barrier | Signal | ScalarOp  # what the scalar unit does itself


class Placed(NamedTuple):
    control: Control
    site: Site


Record = Instruction | Placed | Control  # a bare Control belongs to the site of the record before it
