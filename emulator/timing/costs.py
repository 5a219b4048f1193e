"""What each record costs a core that has the memory system to itself."""

from collections.abc import Hashable
from typing import NamedTuple

from tilemu.emulator.records import MTE2, Barrier, Flag, Instruction, Placed, Record, S, ScalarOp, Signal, V
from tilemu.emulator.timing.banks import losses, repeat_cycles
from tilemu.emulator.timing.constants import Constants
from tilemu.emulator.timing.traffic import Copy

RUN, SET, WAIT, SCALAR, DRAIN, DRAIN_ALL, POST, MEET = range(8)


class Cost(NamedTuple):
    """Times are in ns."""

    action: int
    pipe: int
    issue: float  # of the scalar unit
    occupies: float = 0  # until the pipe can start something else
    lasts: float = 0  # until the result is there
    key: Hashable = None  # the flag or meeting


def cost_of(record: Record, copy: Copy | None, cycle: float, k: Constants) -> Cost:
    """`cycle` is in ns."""
    brief = k.flag_issue * cycle
    match record:
        case Placed(control):
            return cost_of(control, copy, cycle, k)
        case Instruction() if copy:
            return _copy_cost(record, copy, cycle, k)
        case Instruction():
            return _vector_cost(record, cycle, k)
        case Flag(waits, source, target, number):
            action, pipe = (WAIT, target) if waits else (SET, source)
            return Cost(action, pipe, brief, 0, k.flag * cycle, (source, target, number))
        case Barrier(None):
            return Cost(DRAIN_ALL, S, brief)
        case Barrier(int(pipe)):
            return Cost(DRAIN, pipe, brief, k.vector_barrier * cycle if pipe == V else 0)
        case Signal(waits, meeting, after):
            return Cost(MEET if waits else POST, after or S, k.issue * cycle, 0, k.signal_ns, meeting)
        case ScalarOp.FLOAT:
            return Cost(SCALAR, S, k.scalar_float * cycle)
        case ScalarOp.UB_LOAD | ScalarOp.UB_STORE:
            return Cost(SCALAR, S, k.scalar_ub * cycle)
        case _:
            return Cost(SCALAR, S, k.scalar_gm * cycle)


def _vector_cost(record: Instruction, cycle: float, k: Constants) -> Cost:
    calls = sum(work.calls for work in record.work)
    cycles = sum(work.calls * (work.repeats * repeat_cycles(work) + work.op.latency) for work in record.work)
    cycles += sum(loss.cycles for loss in losses(record, k.read_write_conflict))
    cycles += max(0, len(list(record.work)) - 1) * k.vector_barrier  # the library's, between the steps of a sequence
    masks = calls * k.mask_setting * record.counted  # the profiler does not count these as vector time
    return Cost(RUN, V, (calls * k.issue + masks) * cycle, (cycles + masks) * cycle, cycles * cycle)


def _copy_cost(record: Instruction, copy: Copy, cycle: float, k: Constants) -> Cost:
    assert record.gm
    size = record.gm.footprint.size + k.core_waste * copy.unused
    if record.pipe == MTE2:
        latency = copy.missed * k.miss_ns + (1 - copy.missed) * k.hit_ns
        moving = size * (copy.missed / k.miss_gbps + (1 - copy.missed) / k.hit_gbps)
    else:
        latency = k.store_ns if record.gm.cached else k.miss_ns
        moving = size / k.store_gbps * (k.atomic if record.gm.atomic else 1)
    return Cost(RUN, record.pipe, k.issue * cycle, max(moving, k.copy_gap * cycle), moving + latency)
