"""What each part has, and what each chip accepts."""

import csv

import numpy as np
import pytest
from harness import in_ub, launch, local, sync, verdict

from tilemu import asc
from tilemu.emulator.chips import CHIPS, find_chip
from tilemu.emulator.runtime.enums import ReduceOrder
from tilemu.emulator.table import CALLS

f16, f32 = asc.float16, asc.float32


def test_each_part_has_the_figures_of_the_vendors_runtime(reference):
    with open(reference / "chips.csv") as table:
        rows = [row for row in csv.DictReader(table) if row["soc"] != "Ascend910B"]  # here that names the Atlas A2
    for row in rows:
        chip = find_chip(row["soc"])
        cores = row["vector_core_cnt" if chip.arch > 2002 else "ai_core_cnt"]
        expected = [row["soc"], cores, row["ai_core_cnt"], row["ub_size"], row["l2_size"]]
        assert list(map(str, (chip.name, chip.cores, chip.ai_cores, chip.ub_bytes, chip.l2_mib << 20))) == expected
    assert len(rows) > 50


@pytest.mark.parametrize(("soc", "name", "cores"), [
    ("910b", "Ascend910B1", 48), ("ascend910b4_1", "Ascend910B4-1", 40), ("910_9372", "Ascend910_9372", 40),
    ("950pr_957B", "Ascend950PR_957b", 56), ("950PR", "Ascend950", 64), ("310P1", "Ascend310P1", 10),
])  # fmt: skip
def test_part_numbers(soc, name, cores):
    assert (find_chip(soc).name, find_chip(soc).cores) == (name, cores)


def test_what_a_chip_lacks_is_a_call_or_a_form():
    names = {name for chip in CHIPS for name in chip.lacks if " " not in name}
    assert names <= {*CALLS, *ReduceOrder.__members__}


def tile(dtype=f16):
    return local(dtype, 0, 256)


@pytest.mark.parametrize(("call", "lacking"), [
    (lambda x: asc.data_copy_pad(x, tile(), asc.DataCopyExtParams(0, 2)), "910 310P"),
    (lambda x: asc.sync_all(), "910 310P"),
    (lambda x: (asc.set_atomic_max(f32), asc.set_atomic_none()), "910 310P"),
    (lambda x: (asc.set_atomic_add(f16), asc.set_atomic_none()), "910"),
    (lambda x: asc.maxs(tile(), tile(), 0.0, 16), "910"),
    (lambda x: asc.compare(tile(), tile(), asc.CMPMODE.LT, 128, asc.BinaryRepeatParams()), "910"),
    (lambda x: asc.whole_reduce_max(tile(), tile(), 128, 1, 1, 1, 8, asc.ReduceOrder.ORDER_ONLY_VALUE), "910 310P"),
    (lambda x: asc.bitwise_or(*[tile(asc.int32)] * 3, 16), "910 310P"),
    (lambda x: asc.pipe_barrier(asc.PipeID.PIPE_S), "950"),
    (lambda x: sync("V_S", 4), "910"),
])  # fmt: skip
def test_a_call_that_a_chip_lacks_is_one_error_there(call, lacking):
    for soc in ("910", "310P", "910B3", "950"):
        errors = launch(call, np.zeros(16, np.float16), soc=soc).errors
        assert len({error.kind for error in errors}) == (soc in lacking.split()), (soc, errors)


@pytest.mark.parametrize("body", [
    lambda x: asc.data_copy(tile(), x, 20),
    lambda x: asc.data_copy(tile(), x, 48),
    lambda x: asc.data_copy(x, tile(), 16),
    lambda x: x.set_value(asc.get_block_idx(), 1.0),
])  # fmt: skip
def test_no_cure_names_a_call_that_the_chip_lacks(body):
    def cures(soc):
        return [fault.cure for fault in launch(body, np.zeros(40, np.float16), cores=2, soc=soc).faults]

    assert "data_copy_pad" in " ".join(cures("910B1"))
    assert all(cure and "data_copy_pad" not in cure for cure in cures("310P"))


def select_with_data_at_the_top():
    top = 184 * 1024 if asc.get_arch_version() == 2201 else 240 * 1024
    asc.duplicate(local(f32, top, 8), 1.0, 8)
    asc.select(tile(), local(asc.uint8, 512, 32), tile(), 0.0, asc.SelMode.VSEL_TENSOR_SCALAR_MODE, 16)


@pytest.mark.parametrize(("body", "on_a2"), [
    (select_with_data_at_the_top, "overlap"),
    (lambda: asc.compare(local(asc.uint8, 512, 32), tile(), tile(), asc.CMPMODE.LT, 100), "vendor-defect?"),
    (lambda: (asc.TPipe(), asc.reduce_max(tile(), tile(), local(f16, 512, 1), 256)), "tmp-too-small"),
    (lambda: asc.bitwise_and(*[tile(asc.int32)] * 3, 16), "dtype?"),
    (lambda: asc.cast(local(f16, 1024, 16), tile(asc.int32), asc.RoundMode.CAST_NONE, 16), "uninitialized"),
])  # fmt: skip
def test_the_rules_of_the_a2_do_not_bind_the_950(body, on_a2):
    assert on_a2 in verdict(launch(body))
    assert verdict(launch(body, soc="950")) <= {"portability?"}


@pytest.mark.parametrize(("soc", "rest"), [("910B1", 5), ("950", -np.inf)])
def test_blocks_with_no_active_lane(soc, rest):
    arrays = np.arange(64, dtype=np.float32), np.full(8, 5, np.float32)
    _, y = in_ub(lambda x, y: asc.block_reduce_max(y, x, 1, 12, 1, 1, 8), *arrays, soc=soc)
    assert y.tolist() == [7, 11, *[rest] * 6]


def test_the_950_can_load_one_burst_again_and_again():
    def body(x, y):
        asc.data_copy_pad(tile(), x, asc.DataCopyExtParams(3, 32, -32, 0))
        sync("MTE2_MTE3")
        asc.data_copy(y, tile(), 48)

    x, y = np.arange(16, dtype=np.float16), np.zeros((3, 16), np.float16)
    assert verdict(launch(body, x, y, soc="950")) == set()
    assert (y == x).all()
    assert "range" in verdict(launch(body, x, y))
