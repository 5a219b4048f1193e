from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest
from checker.launchers import TILE, double, line_of, scale, twice

import tilemu


def test_a_right_kernel_passes_and_its_limit_is_noted():
    result = tilemu.check(double, twice, dtypes=["half", "float"])
    assert result.passed
    assert result.cases > 50
    assert "the smallest 3001: 3000 elements at most" in result.notes[0]


def test_a_fault_is_reported_once_for_each_dtype_on_its_smallest_shape():
    result = tilemu.check(partial(double, flaw="whole blocks"), dtypes=["half", "float"])
    assert not result.passed
    assert {failure.faults[0].lineno for failure in result.failures} == {line_of("whole blocks")}
    assert [(f.shapes, f.dtype, f.faults[0].kind) for f in result.failures] == [
        (((length,),), dtype, kind)
        for length, kind in [(1, "out-of-bounds"), (3 * TILE + 1, "core-race")]
        for dtype in ("float16", "float32")
    ]


def test_a_zero_tail_is_found_from_the_tile_that_the_kernel_uses():
    (failure,) = tilemu.check(double, twice, attributes={"flaw": "zero tail"}).failures
    assert failure.shapes == ((3 * TILE,),)
    assert failure.faults[0].kind == "unwritten"
    assert failure.mismatch.core is None


def test_a_mismatch_names_its_element_core_and_line():
    subject = partial(double, flaw="second tile")
    (failure,) = tilemu.check(subject, twice).failures
    assert (failure.shapes, failure.faults) == (((TILE + 1,),), [])
    mismatch, (x,) = failure.mismatch, failure.inputs()
    assert (mismatch.index, mismatch.count, mismatch.core, mismatch.lineno) == ((TILE,), 1, 0, line_of("exact"))
    assert (mismatch.actual, mismatch.expected) == (x[-1] * np.float32(3), x[-1] * 2)


@pytest.mark.parametrize("finish", [np.asarray, np.copy, lambda y: y.reshape(-1)[::-1][::-1].reshape(y.shape)])
def test_the_core_is_found_through_a_view_or_a_copy(finish):
    def wrong_at_the_end(x):
        expected = 2 * x
        expected[-1, -1] += 1
        return expected

    (failure,) = tilemu.check(lambda x: finish(double(x)), wrong_at_the_end, [(10, 50)]).failures
    assert (failure.mismatch.index, failure.mismatch.core) == ((9, 49), 2)


def test_a_scalar_store_is_named():
    with tilemu.capture(ignore="scalar-cache"):
        (failure,) = tilemu.check(partial(double, flaw="scalar"), twice, [8]).failures
    assert (failure.mismatch.actual, failure.mismatch.lineno) == (77, line_of("scalar"))


def test_given_shapes_are_not_shrunk_or_excused():
    result = tilemu.check(partial(double, flaw="second tile"), twice, [(2000,), (10, 20), 8, 5000])
    assert [(f.shapes, f.also) for f in result.failures] == [(((10, 20),), [((2000,),)]), (((5000,),), [])]
    assert result.failures[1].faults[0].kind == "TilingError"


@pytest.mark.parametrize(
    ("got", "wanted", "passes"),
    [
        (np.nan, 1.0, False),
        (1.0, np.nan, False),
        (1.0, np.inf, False),
        (np.inf, -np.inf, False),
        (np.inf, 6e4, False),
        (1.02, 1.0, False),
        (np.nan, np.nan, True),
        (np.inf, 1e6, True),
        (1.001, 1.0, True),
    ],
)
def test_special_values(got, wanted, passes):
    options = {"generate": lambda rng, shape, dtype: np.full(shape, got / 2, dtype)}
    assert tilemu.check(double, lambda x: np.full(x.shape, wanted), [32], "half", **options).passed == passes


def test_small_results_are_compared_at_their_own_size():
    options = {"generate": lambda rng, shape, dtype: rng.uniform(1e-9, 2e-9, shape).astype(dtype)}
    assert tilemu.check(double, twice, [64], **options).passed
    assert not tilemu.check(double, lambda x: 2.01 * x, [64], **options).passed
    assert tilemu.check(double, lambda x: 2.01 * x, [64], rtol=0.01, **options).passed


def test_values_follow_the_seed_and_the_domain_of_the_reference():
    def inputs(seed):
        return tilemu.check(double, np.log, [100], seed=seed).failures[0].inputs()[0]

    assert inputs(1).min() > 0
    assert np.array_equal(inputs(1), inputs(1))
    assert not np.array_equal(inputs(1), inputs(2))


def test_several_inputs_and_outputs():
    def both(x, y):
        return double(x), double(y, "second tile")

    (failure,) = tilemu.check(both, lambda x, y: (2 * x, 2 * y), [((4, 4), (200,))]).failures
    assert (failure.shapes, failure.mismatch.output) == (((4, 4), (200,)), 1)
    assert "has shape (8,), and the reference gives ()" in str(tilemu.check(double, np.sum, [8]))


def test_a_function_of_rows_gets_only_matrices():
    def rows(x):
        _, columns = x.shape
        return double(x, "whole blocks" if columns == 65 else "")

    result = tilemu.check(rows, twice)
    assert [failure.shapes for failure in result.failures] == [((1, 65),)]
    assert result.notes[0].startswith("no 1-D shapes were tried")


def test_a_host_that_crashes_or_refuses_everything_fails():
    (failure,) = tilemu.check(lambda x: double(x) * (1 // (x.size // 8))).failures
    assert (failure.shapes, failure.faults[0].kind) == (((1,),), "ZeroDivisionError")
    assert not tilemu.check(lambda x: double(np.zeros(5000))).passed


def test_warnings_fail_only_a_strict_check():
    options = {"generate": lambda rng, shape, dtype: np.full(shape, 6e4, dtype), "shapes": [8, 16], "dtypes": "half"}
    result = tilemu.check(double, **options)
    assert result.passed
    assert [(w.shapes, w.faults[0].kind) for w in result.warnings] == [(((8,),), "non-finite")]
    with tilemu.capture(strict=True) as runs:
        assert not tilemu.check(double, **options).passed
    assert runs == []


def test_an_executor_gives_the_same_result():
    subject = partial(double, flaw="second tile")
    with ThreadPoolExecutor(2) as executor:
        assert repr(tilemu.check(subject, twice, executor=executor)) == repr(tilemu.check(subject, twice))


def test_ctrl_c_keeps_the_failures_so_far():
    def impatient(x):
        if x.size == 300:
            raise KeyboardInterrupt
        return double(x, "second tile")

    result = tilemu.check(impatient, twice, [400, 300, 200, 8])
    assert (result.interrupted, result.cases, len(result.failures)) == (True, 2, 1)
    assert not tilemu.check(impatient, twice, [8, 300]).passed


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"subject": "exp"}, "check takes an operator project"),
        ({"subject": twice}, "launched no kernel"),
        ({"reference": "np.exp"}, "reference must be a function"),
        ({"reference": lambda x: None}, "returns None"),
        ({"reference": lambda x: (x, x)}, "returns 1 array"),
        ({"shapes": []}, "shapes takes 1 to"),
        ({"shapes": (33, 1000)}, r"write \[\(33, 1000\)\]"),
        ({"shapes": [(1 << 20, 1 << 20)]}, "the limit of a check"),
        ({"shapes": [-1]}, "each axis"),
        ({"dtypes": "hlaf"}, "not a numeric dtype"),
        ({"rtol": float("nan")}, "at least 0"),
        ({"attributes": {"flow": ""}}, "flow"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises((ValueError, TypeError), match=message):
        tilemu.check(**{"subject": double, "shapes": [8]} | arguments)


def test_a_runaway_loop_ends_at_its_first_error_and_a_host_may_take_small_shapes_itself():
    def runaway(x):
        if x.size < 4:
            return 2 * x
        scale[1](x, y := np.zeros_like(x), 1 << 30, 1 << 30, "")
        return y

    with tilemu.capture(budget=20_000):
        (failure,) = tilemu.check(runaway, twice).failures
    assert (failure.shapes, [fault.kind for fault in failure.faults]) == (((4,),), ["out-of-bounds"])


def test_shapes_stay_small_where_the_output_is_the_square_of_the_input():
    def outer(x):
        assert x.ndim == 1
        assert x.size <= 4096
        return np.outer(2 * x, x)

    assert tilemu.check(lambda x: np.outer(double(x), x), outer).passed
