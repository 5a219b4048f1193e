"""What each record costs a core."""

from collections.abc import Hashable
from typing import Any, NamedTuple

from tilemu.emulator.records import MTE2, Barrier, Control, Flag, Instruction, S, ScalarOp, Signal, V
from tilemu.emulator.timing.banks import losses, repeat_cycles
from tilemu.emulator.timing.constants import Constants
from tilemu.emulator.timing.traffic import Copy

RUN, SET, WAIT, SCALAR, READ, DRAIN, DRAIN_ALL, POST, MEET = range(9)


class Cost(NamedTuple):
    """Times are in ns."""

    action: int
    pipe: int
    issue: float  # of the scalar unit
    occupies: float = 0  # until the pipe can start something else
    lasts: float = 0  # until the result is there
    key: Any = None  # the flag, the meeting, or a copy's Pace


class Pace(NamedTuple):
    """Where cores take turns at a unit of an argument, the time from one turn of a core to its next."""

    argument: Hashable
    ns: float


def control_cost(control: Control, warm: bool, auto_sync: bool, cycle: float, k: Constants) -> Cost:
    """`cycle` is in ns."""
    brief = k.flag_issue * cycle
    match control:
        case Flag(waits, source, target, number):
            action, pipe = (WAIT, target) if waits else (SET, source)
            delay = k.scalar_wait if target == S else k.flag
            return Cost(action, pipe, brief, 0, delay * cycle, (source, target, number))
        case Barrier(None):
            return Cost(DRAIN_ALL, S, brief, 0, k.scalar_wait * cycle)
        case Barrier(int(pipe)):
            return Cost(DRAIN, pipe, brief, 0, k.vector_barrier * cycle if pipe == V else 0)
        case Signal(waits, meeting, after):
            return Cost(MEET if waits else POST, after or S, k.issue * cycle, 0, k.signal_ns, meeting)
        case ScalarOp.FLOAT:
            return Cost(SCALAR, S, k.scalar_float * cycle)
        case ScalarOp.UB_LOAD:
            # A compiler that adds the flags cannot tell buffers apart, so it waits for all vector work first.
            load = k.scalar_load * cycle
            return Cost(READ if auto_sync else SCALAR, S, load, 0, load + k.scalar_wait * cycle)
        case ScalarOp.GM_MISS:
            return Cost(SCALAR, S, k.hit_ns if warm else k.miss_ns)
        case _:  # a store, or a load from the scalar unit's own cache
            return Cost(SCALAR, S, k.scalar_store * cycle)


def vector_cost(record: Instruction, cycle: float, k: Constants, with_conflicts: bool = True) -> Cost:
    steps = list(record.work)
    calls = sum(work.calls for work in steps)
    cycles = sum(work.calls * (work.repeats * repeat_cycles(work) + work.op.latency) for work in steps)
    cycles += with_conflicts * sum(loss.cycles for loss in losses(record, k.read_write_conflict))
    cycles += (
        max(0, sum(work.barriers for work in steps) - 1) * k.vector_barrier
    )  # the library's, between the steps of a sequence
    masks = calls * k.mask_setting * record.counted  # the profiler does not count these as vector time
    return Cost(RUN, V, (calls * k.issue + masks) * cycle, (cycles + masks) * cycle, cycles * cycle)


def copy_cost(record: Instruction, copy: Copy, cycle: float, k: Constants, slow: float = 1) -> Cost:
    """`slow` is the factor by which the other cores' traffic stretches it."""
    assert record.gm
    size = record.gm.footprint.size + k.core_waste * copy.unused
    if record.pipe == MTE2:
        latency = copy.missed * k.miss_ns + (1 - copy.missed) * k.hit_ns
        moving = size * (copy.missed / k.miss_gbps + (1 - copy.missed) * cycle / k.hit_bytes)
    else:
        latency = k.store_ns if record.gm.cached else k.miss_ns
        moving = size / k.store_gbps * (k.atomic if record.gm.atomic else 1)
    occupies, lasts = slow * max(moving, k.copy_gap * cycle), slow * (moving + latency)
    pace = Pace(record.gm.argument, copy.in_line_ns) if copy.in_line_ns else None
    return Cost(RUN, record.pipe, k.issue * cycle, occupies, lasts, pace)
