"""An inf or NaN through scalars, casts, atomics, sorts and workspaces."""

from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from checks.kernel_parts import F16, F32, kinds, load, reduced, run, store, tile
from harness import verdict

import tilemu
from tilemu import asc, ascendc

MADE = {"non-finite?"}


def floats(*values, dtype=np.float32):
    return np.resize(np.array(values, dtype), 32)


@pytest.mark.parametrize("mode", ["CAST_RINT", "CAST_ROUND", "CAST_CEIL"])
@pytest.mark.parametrize(
    ("dtype", "value", "expected"),
    [
        (np.float16, 7e4, MADE),
        (np.float16, 6e4, set()),
        (np.float16, np.inf, set()),
        (ml_dtypes.bfloat16, 3.4e38, MADE),
        (ml_dtypes.bfloat16, 3e38, set()),
        (ml_dtypes.bfloat16, np.nan, set()),
    ],
)
def test_a_cast_overflows(mode, dtype, value, expected):
    def body(x, y):
        asc.cast(narrow := tile(32, y.dtype), load(x, 32), asc.RoundMode[mode], 32)
        store(y, narrow, 32)

    assert kinds(body, floats(value), floats(0, dtype=dtype)) == expected


@pytest.mark.parametrize(("value", "expected"), [(100, MADE), (np.inf, set())])
def test_through_a_cast_to_bfloat16_a_bit_mask_and_a_sort(value, expected):
    def body(x, y):
        row, narrow, mask = load(x, 32), tile(32, asc.bfloat16), tile(64, asc.uint16)
        asc.exp(row, row, 32)
        asc.cast(narrow, row, asc.RoundMode.CAST_RINT, 32)
        asc.duplicate(mask, 0x7FFF, 64)
        asc.bitwise_and(narrow.reinterpret_cast(asc.uint16), narrow.reinterpret_cast(asc.uint16), mask, 32)
        asc.cast(row, narrow, asc.RoundMode.CAST_NONE, 32)
        asc.sort32(records := tile(), row, mask.reinterpret_cast(asc.uint32), 1)
        store(y, records, 2)

    assert kinds(body, floats(1, 2, value), floats(0)) == expected


@pytest.mark.parametrize(("value", "expected"), [(1e-6, MADE), (1e-3, set())])
def test_a_scale_that_does_not_fit_float16(value, expected):
    def body(x, y):
        asc.duplicate(row := tile(32, F16), 0.5, 32)
        asc.muls(row, row, asc.number(1.0 / x.get_value(0), F16), 32)
        store(y, row, 32)

    assert kinds(body, floats(value), floats(0, dtype=np.float16)) == expected


@pytest.mark.parametrize("guarded", [True, False])
def test_a_division_by_zero_is_not_blamed_for_a_later_mask(guarded):
    def body(x, y):
        row = load(x, 16)
        scale = 1.0 / reduced(asc.reduce_sum, row, 16).get_value(0) * 2.0
        asc.muls(row, row, 0.0 if guarded and scale > 1e30 else scale, 16)
        asc.duplicate(row[16:], -np.inf, 16)
        store(y, row, 32)

    faults = [fault for fault in run(body, floats(0), floats(0)).faults if fault.kind == "non-finite"]
    assert ["from byte 0 " in fault.summary for fault in faults] == ([] if guarded else [True])


@pytest.mark.parametrize(("value", "expected"), [(4e4, MADE), (3e4, set()), (np.inf, set())])
def test_an_atomic_add_overflows(value, expected):
    def body(x, y):
        row = load(x, 32)
        asc.set_atomic_add(F16)
        store(y, row, 32)
        asc.set_atomic_none()

    assert kinds(body, floats(value, dtype=np.float16), floats(0, dtype=np.float16), cores=2) == expected


@pytest.mark.parametrize(("value", "expected"), [(1e4, MADE), (1e3, set())])
def test_a_partial_sum_goes_to_a_workspace_beside_undefined_lanes(value, expected):
    def body(x, w):
        store(w, reduced(asc.reduce_sum, load(x, 32), 32), 16)

    assert kinds(body, floats(value, dtype=np.float16), tilemu.workspace(floats(0, dtype=np.float16))) == expected


@pytest.mark.parametrize("masked", [8, 32])
@pytest.mark.parametrize("dtype", [F16, F32])
def test_attention_masks_are_clean_even_for_a_whole_row(masked, dtype):
    def body(x, mask, y):
        row, spread = load(x, 32), tile(32, dtype)
        asc.add(row, row, load(mask, 32), 32)
        asc.duplicate(spread, reduced(asc.reduce_max, row, 32).get_value(0), 32)
        asc.sub(row, row, spread, 32)
        asc.exp(row, row, 32)
        asc.duplicate(spread, reduced(asc.reduce_sum, row, 32).get_value(0), 32)
        asc.div(row, row, spread, 32)
        store(y, row, 32)

    x, y = (floats(1, 2, 3, dtype=dtype.dtype) for _ in range(2))
    assert not kinds(body, x, np.where(np.arange(32) < masked, -np.inf, 0).astype(dtype.dtype), y)
    assert np.isnan(y).all() == (masked == 32)


def test_an_accumulating_call_keeps_the_inf_that_came_in_clean():
    def body(x, y):
        asc.duplicate(total := tile(), 0.0, 8)
        asc.add(total, load(x, 32), total, 8, 4, asc.BinaryRepeatParams(1, 1, 1, 0, 1, 0))
        store(y, total, 8)

    assert not kinds(body, np.float32([np.inf, -np.inf, 1, 1]).repeat(8), floats(0))


@pytest.mark.parametrize(
    ("values", "guarded", "expected"),
    [([0], False, MADE), ([0], True, set()), ([1], False, set()), ([np.inf, -np.inf], False, set())],
)
def test_a_division_by_zero_in_cpp(values, guarded, expected):
    program = ascendc.load(Path(__file__).with_name("scaled_row.asc"))
    with tilemu.capture(on_fault="collect"):
        result = program.scale[1](floats(*values), floats(0), int(guarded))
    assert verdict(result) == expected
    assert all("at or before scaled_row.asc:17" in fault.summary for fault in result.faults)


@pytest.mark.parametrize(("factor", "expected"), [(-1e9, MADE), (-1e4, set()), (-np.inf, set())])
def test_a_masks_large_negative_number_does_not_fit_float16(factor, expected):
    def body(x, y):
        asc.muls(row := load(x, 16), row, factor, 16)
        store(y, row, 16)

    x, y = floats(0, 1, dtype=np.float16), floats(0, dtype=np.float16)
    assert kinds(body, x, y) == expected
    with tilemu.capture(on_fault="collect"):
        assert verdict(ascendc.load(Path(__file__).with_name("scaled_row.asc")).multiply[1](x, y, factor)) == expected
