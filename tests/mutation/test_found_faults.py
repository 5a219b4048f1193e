"""Verdicts that the checks once got wrong, each beside its clean twin."""

import numpy as np
import pytest
from harness import barrier, launch, local, sync, verdict

from tilemu import asc


def filled(value=1, address=0, count=64):
    tensor = local(asc.int32, address, count)
    asc.duplicate(tensor, value, count)
    barrier()
    return tensor


def ints(count=64):
    return np.zeros(count, np.int32)


@pytest.mark.parametrize(("second", "expect"), [(asc.set_atomic_add, set()), (asc.set_atomic_max, {"core-race"})])
def test_only_atomics_of_one_operation_commute(second, expect):
    def kernel(gm):
        values = filled()
        (second if asc.get_block_idx() else asc.set_atomic_add)(asc.int32)
        asc.data_copy(gm, values, 8)
        asc.set_atomic_none()

    assert verdict(launch(kernel, ints(), cores=2)) == expect


@pytest.mark.parametrize(("flushed", "expect"), [(0, set()), (16, {"scalar-cache"}), (None, {"scalar-cache"})])
def test_other_cores_see_a_scalar_store_only_after_its_write_back(flushed, expect):
    def kernel(gm):
        if asc.get_block_idx() == 0:
            gm.set_value(0, 5)
            if flushed is not None:
                asc.data_cache_clean_and_invalid(asc.CacheLine.SINGLE_CACHE_LINE, gm[flushed:])
            gm.set_value(8, 5)  # the line is changed again, but not where the other core reads
        asc.sync_all()
        if asc.get_block_idx() == 1:
            asc.data_copy(local(asc.int32, 0, 8), gm, 8)

    assert verdict(launch(kernel, ints(), cores=2)) == expect


@pytest.mark.parametrize(("meet", "expect"), [(asc.sync_all, {"core-race?"}), (barrier, {"core-race?", "core-race"})])
def test_equal_stores_do_not_hide_a_read(meet, expect):
    def kernel(gm):
        values = filled()
        if asc.get_block_idx() == 0:
            asc.data_copy(local(asc.int32, 256, 8), gm, 8)
        meet()
        asc.data_copy(gm, values, 8)

    assert verdict(launch(kernel, ints(), cores=2)) == expect


@pytest.mark.parametrize(("waits_first", "expect"), [(True, set()), (False, {"race"})])
def test_compilers_flag_carries_only_what_came_before_its_instruction(waits_first, expect):
    def kernel(x, y):
        loaded, other = local(asc.int32, 0, 8), local(asc.int32, 32, 8)
        asc.data_copy(loaded, x, 8)
        steps = [lambda: asc.duplicate(other, 1, 8), lambda: sync("MTE2_V")]
        for step in reversed(steps) if waits_first else steps:
            step()
        other.get_value(0)
        asc.data_copy(y, loaded, 8)

    assert verdict(launch(kernel, ints(), ints())) == expect


@pytest.mark.parametrize(("block_stride", "expect"), [(1, set()), (0, {"overlap?"})])
def test_overlap_out_of_lane_is_forbidden_even_if_one_block_is_in_lane(block_stride, expect):
    def kernel():
        values = filled()
        asc.adds(values, values, 1, 64, 1, asc.UnaryRepeatParams(block_stride, 1, 8, 8))

    assert verdict(launch(kernel)) == expect
