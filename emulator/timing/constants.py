"""The constants of the timing model. Vector costs are in the instruction table."""

from dataclasses import dataclass

UNIT = 512  # bytes of GM that one request covers
REFERENCE_CORES, REFERENCE_L2_MIB = 48, 192  # the chip that the shared bandwidths are given for


@dataclass(frozen=True, kw_only=True)
class Constants:
    """Times are in core cycles unless a name says otherwise. A GB/s is one byte per ns."""

    # Fitted by benchmarks/calibrate.py.
    launch_floor_ns: float = 699
    launch_ns: float = 527
    launch_per_core_ns: float = 42.4
    setup: float = 238  # before a kernel's first copy
    setup_per_buffer: float = 37.5  # of a queue
    cold_setup_ns: float = 1280  # more, where the kernel's code is not in L2
    scalar_float: float = 3
    scalar_load: float = 14.1  # from the UB, with the arithmetic around it
    scalar_store: float = 5.84
    flag_issue: float = 1.49  # scalar time of a set, a wait or a barrier, also within a queue
    scalar_wait: float = 16.4  # from the end of a pipe's work until the scalar unit goes on
    read_write_conflict: float = 0.747  # per repeat
    vector_barrier: float = 52.4
    copy_gap: float = 19.8  # from the start of one copy to that of the next, at least
    hit_ns: float = 157
    hit_bytes: float = 113  # that one core gets from L2 in a cycle
    miss_ns: float = 227
    miss_gbps: float = 124  # of one core
    store_ns: float = 130
    store_gbps: float = 177  # of one core
    gm_gbps: float = 1490  # of all cores
    l2_gbps: float = 6460  # of all cores
    write_back: float = 0.854  # GM time of an evicted byte, against that of a byte read
    write_back_from: float = 0.932  # how full L2 is when it starts to evict written data
    gm_waste: float = 0.171  # GM time of a unit's unused byte, against that of a used one
    load_turn_ns: float = 38.7  # of each core in the line for one unit
    store_turn_ns: float = 53.3
    saturation: float = 2.06  # the exponent of the slow-down under load

    # Published.
    core_waste: float = 1 / 0.7 - 1  # a core's time for a unit's unused byte: two half-used units run at 70%
    mask_setting: float = 4  # for each call in the count form
    issue: float = 9  # scalar time of a call, without those mask settings

    # Assumed.
    flag: float = 12  # from set to wait; the published restart of an idle vector pipe
    signal_ns: float = 350  # between cores: a store and a load that misses
    atomic: float = 2  # an atomic store, against a plain one

    def launch_time_ns(self, cores: int) -> float:
        return max(self.launch_floor_ns, self.launch_ns + self.launch_per_core_ns * cores)
