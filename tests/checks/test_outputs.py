"""Outputs, workspaces and device memory: what starts undefined, and what must be written."""

from types import SimpleNamespace

import numpy as np
import pytest
from harness import barrier, launch, local, verdict
from hypothesis import given, settings
from hypothesis import strategies as st

import tilemu
from tilemu import asc
from tilemu.emulator.memory.coverage import Coverage
from tilemu.emulator.memory.footprints import strided
from tilemu.emulator.memory.gm import Marked

F32 = asc.float32
ACCESS = st.tuples(st.integers(0, 300), st.integers(1, 4), st.integers(1, 40), st.integers(0, 20))


@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.integers(1, 256), st.lists(st.tuples(st.booleans(), ACCESS), max_size=12), st.sampled_from([1, 8]))
def test_coverage_agrees_with_one_flag_a_byte(size, accesses, grid):
    coverage, written = Coverage(size), np.zeros(size + 1000, bool)
    for writes, (offset, count, burst, gap) in accesses:
        offset, burst, gap = offset // grid * grid, -(-burst // grid) * grid, gap // grid * grid
        footprint = strided((count, burst), (burst + gap, 1), 1)
        offsets = offset + np.arange(count)[:, None] * (burst + gap) + np.arange(burst)
        if writes:
            coverage.add(footprint, offset)
            written[offsets] = True
        else:
            missing, expected = coverage.missing(footprint, offset), ~written[offsets] & (offsets < size)
            assert not expected.any() if missing is None else np.array_equal(missing, expected)
    assert [byte for gap in coverage.gaps() for byte in range(*gap)] == np.flatnonzero(~written[:size]).tolist()


def fill(*ranges):
    def body(y):
        tile = local(F32, 0, 1024)
        asc.duplicate(tile, 1.0, 1024)
        for start, count in ranges:
            barrier()
            asc.data_copy_pad(y[start:], tile, asc.DataCopyExtParams(1, 4 * count))

    return body


def test_unwritten_lists_the_gaps_at_the_last_store():
    run = launch(fill((0, 10), (13, 7)), tilemu.output(np.zeros(25, np.float32)))
    (fault,) = run.faults
    assert (fault.kind, fault.severity) == ("unwritten", "error")
    assert "[10:13], arrays[0][20:25]: 8 of its 25 elements" in fault.summary
    assert "data_copy_pad" in fault.source


def test_an_unmarked_array_is_only_counted():
    run = launch(fill((0, 10)), np.zeros(25, np.float32))
    assert not run.faults
    assert "10 of 25 elements written" in repr(run)
    assert "written" not in repr(launch(fill((0, 25)), np.zeros(25, np.float32)))


def test_a_huge_output_needs_no_memory_without_data():
    y = tilemu.output(SimpleNamespace(shape=(2**32,), dtype=np.float32))
    assert verdict(launch(fill((0, 1001)), y, compute=False)) == {"unwritten"}


@pytest.mark.parametrize(("used", "expected"), [(1, set()), (2, {"uninitialized"})])
def test_a_workspace_may_hold_undefined_lanes_until_they_are_used(used, expected):
    def body(work, y):
        block, back = local(F32, 0, 8), local(F32, 32, 8)
        asc.duplicate(block, 7.0, 1)
        barrier()
        asc.data_copy(work, block, 8)
        barrier()
        asc.data_copy(back, work, 8)
        barrier()
        asc.data_copy_pad(y, back, asc.DataCopyExtParams(1, 4 * used))

    assert verdict(launch(body, tilemu.workspace(np.zeros(8, np.float32)), np.zeros(2, np.float32))) == expected


def test_device_memory_remembers_what_earlier_launches_wrote():
    memory = Marked(np.zeros(32, np.float32), written=Coverage(128))
    assert verdict(launch(lambda y: y.get_value(3), memory)) == {"uninitialized"}
    assert not launch(fill((0, 8)), memory).faults
    assert not launch(lambda y: y.get_value(3), memory).faults
    assert verdict(launch(lambda y: y.get_value(8), memory)) == {"uninitialized"}


@pytest.mark.parametrize(("count", "expected"), [(5, set()), (16, {"out-of-bounds?"}), (17, {"out-of-bounds"})])
def test_a_store_into_the_slack_is_a_warning(count, expected):
    assert verdict(launch(fill((0, count)), Marked(np.zeros(5, np.float32), "output", slack=True))) == expected


@pytest.mark.parametrize(("stored", "expected"), [(5, set()), (6, {"uninitialized"})])
def test_a_load_from_the_slack_gives_undefined_data(stored, expected):
    def body(x, y):
        tile = local(F32, 0, 16)
        asc.data_copy(tile, x, 16)
        barrier()
        asc.data_copy_pad(y, tile, asc.DataCopyExtParams(1, 4 * stored))

    assert verdict(launch(body, Marked(np.ones(5, np.float32), slack=True), np.zeros(8, np.float32))) == expected


def test_only_arrays_can_be_marked():
    with pytest.raises(TypeError, match="not list"):
        tilemu.output([1.0])
