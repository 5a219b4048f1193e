"""The constants of the timing model. Vector costs are in the instruction table."""

from dataclasses import dataclass

UNIT = 512  # bytes of GM that one request covers
REFERENCE_CORES, REFERENCE_L2_MIB = 48, 192  # the chip that the shared bandwidths are given for


@dataclass(frozen=True, kw_only=True)
class Constants:
    """Times are in core cycles unless a name says otherwise. A GB/s is one byte per ns."""

    # Fitted by benchmarks/calibrate.py.
    launch_floor_ns: float = 700
    launch_ns: float = 516
    launch_per_core_ns: float = 43.2
    setup: float = 2480  # before a kernel's first copy
    scalar_float: float = 3.0
    scalar_ub: float = 10.3
    read_write_conflict: float = 0.768  # per repeat
    vector_barrier: float = 20.8
    copy_gap: float = 19.8  # from the start of one copy to that of the next, at least
    miss_ns: float = 226
    miss_gbps: float = 123  # of one core
    store_ns: float = 130
    store_gbps: float = 175  # of one core
    gm_gbps: float = 1490  # of all cores
    l2_gbps: float = 6690  # of all cores
    write_back: float = 0.845  # GM time of an evicted byte, against that of a byte read
    write_back_from: float = 0.932  # how full L2 is when it starts to evict written data
    gm_waste: float = 0.168  # GM time of a unit's unused byte, against that of a used one
    crowding: float = 0.0153  # extra time for each other core that asks for the same unit at once
    saturation: float = 2.06  # the exponent of the slow-down under load

    # Published.
    hit_ns: float = 107
    hit_gbps: float = 227  # of one core
    core_waste: float = 1 / 0.7 - 1  # a core's time for a unit's unused byte: two half-used units run at 70%
    mask_setting: float = 4  # for each call in the count form
    issue: float = 9  # scalar time of a call, without those mask settings

    # Assumed.
    flag_issue: float = 1
    flag: float = 12  # from set to wait; the published restart of an idle vector pipe
    scalar_gm: float = 40  # a UB access, and a miss for each 64-byte line of floats
    signal_ns: float = 350  # between cores: a store and a load that misses
    atomic: float = 2  # an atomic store, against a plain one
