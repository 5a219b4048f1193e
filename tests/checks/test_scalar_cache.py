"""Scalar accesses and copies that meet in a 64-byte line. A program is a list of (core, action, element)."""

import numpy as np
import pytest
from harness import barrier, launch, local, sync, verdict

from tilemu import asc


def run(program):
    """Loads and stores move 8 elements; a line has 16."""

    def body(y):
        asc.TPipe()
        tile = local(asc.int32, 0, 8)
        asc.duplicate(tile, 1, 8)
        for word in program.split():
            barrier()
            if word == "meet":
                asc.sync_all()
                continue
            core, action, at = word.split(":")
            if int(core) == asc.get_block_idx():
                ACTIONS[action](y[int(at) :], tile)

    return launch(body, np.zeros(64, np.int32), cores=2, kernel_type=asc.KernelType.MIX_AIV_1_0)


ACTIONS = {
    "get": lambda y, tile: y.get_value(0),
    "set": lambda y, tile: y.set_value(0, 5),
    "load": lambda y, tile: asc.data_copy(tile, y, 8),
    "store": lambda y, tile: asc.data_copy(y, tile, 8),
    "flush": lambda y, tile: asc.data_cache_clean_and_invalid(asc.CacheLine.SINGLE_CACHE_LINE, y),
    "flush_all": lambda y, tile: asc.data_cache_clean_and_invalid(asc.CacheLine.ENTIRE_DATA_CACHE, y),
}


@pytest.mark.parametrize(
    "program",
    [
        "0:set:0 0:load:0",
        "0:set:0 0:flush:16 0:load:0",
        "0:set:0 meet 1:load:0",
        "0:set:0 meet 1:get:0",
        "0:set:0 meet 0:flush:0 1:get:0",
        "0:get:9 0:store:0 0:get:0",
        "1:get:0 meet 0:store:0 meet 1:get:0",
        "1:get:0 meet 0:set:0 0:flush:0 meet 1:get:0",
        "0:set:9 0:store:0",
        "0:get:9 0:store:0 0:set:9",
        "0:set:9 1:store:0",
        "1:set:9 0:store:0",
        "0:set:9 0:flush:0 1:store:0",
        "0:store:0 1:get:9 meet 1:get:0",
        "1:store:0 0:get:9 meet 0:get:0",
        "0:set:0 0:flush:0 1:get:9 meet 1:get:0",
        "0:set:0 0:flush:0 1:get:9 meet 1:set:9",
    ],
)
def test_faults(program):
    assert verdict(run(program)) == {"scalar-cache"}


@pytest.mark.parametrize(
    "program",
    [
        "0:set:0 0:get:0",
        "0:set:9 0:load:0",
        "0:set:0 0:flush:3 0:load:0",
        "0:set:0 0:flush_all:40 meet 1:get:0",
        "0:get:9 0:store:0 0:get:9",
        "0:get:9 0:store:0 0:flush:0 0:get:0",
        "0:store:0 0:set:9",
        "0:store:0 meet 1:set:9",
        "0:set:9 0:flush:0 meet 1:store:0",
        "1:set:16 0:store:8",
        "0:store:0 1:get:9 meet 1:flush:0 1:get:0",
    ],
)
def test_clean_twins(program):
    assert not run(program).faults


@pytest.mark.parametrize(
    "program", ["0:set:0 1:set:9", "0:set:0 1:load:0", "0:set:0 1:store:0", "0:set:0 0:set:1 1:set:8 1:set:9"]
)
def test_unordered_cores_are_a_race(program):
    assert verdict(run(program)) == {"core-race"}


@pytest.mark.parametrize(("auto_sync", "waits"), [(True, False), (False, True), (False, False)])
def test_a_scalar_tail_overtakes_the_copy_of_its_row(auto_sync, waits):
    def body(y):
        asc.TPipe()
        asc.duplicate(tile := local(asc.int32, 0, 8), 1, 8)
        barrier()
        asc.data_copy(y, tile, 8)
        if waits:
            sync("MTE3_S")
        y.set_value(8, 1)

    run = launch(body, np.zeros(16, np.int32), auto_sync=auto_sync)
    assert verdict(run) == (set() if auto_sync or waits else {"scalar-cache"})


@pytest.mark.parametrize(
    ("program", "is_error"),
    [
        ("0:set:0 0:set:9 1:set:9 1:set:0", False),
        ("0:set:0 0:set:9 1:set:9", True),
        ("0:set:9 1:set:9 1:set:0", True),
        ("0:set:9 1:set:9 meet 0:set:0", True),
    ],
)
def test_two_caches_may_write_back_the_same_line(program, is_error):
    assert verdict(run(program)) == {"core-race?"} | ({"core-race"} if is_error else set())
