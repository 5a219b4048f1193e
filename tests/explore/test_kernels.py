import itertools
import warnings
from types import SimpleNamespace

import numpy as np
import pytest
from explore.explored import count_up_kernel, double, double_kernel
from harness import barrier, local
from harness import launch as launch_plain

import tilemu
from tilemu import asc


def estimate(launch, soc=None, l2="cold"):
    with tilemu.capture(soc=soc) as runs:
        launch()
    return [run.estimate(l2=l2) for run in runs]


def test_rows_are_ranked_by_the_estimate_of_each_launch():
    sweep = tilemu.explore(double, {"tile": [256, 4096], "cores": [1, 4], "buffers": [1, 2]})
    assert [row.rank for row in sweep] == list(range(1, 9))
    assert [row.task_us for row in sweep] == sorted(row.task_us for row in sweep)
    assert sweep.best is sweep[0]
    for row in sweep:
        expected = double(**row.point).estimate()
        assert (row.task_us, row.bottleneck) == (expected.task_us, expected.bottleneck.name)
        assert row.ub_bytes == 2 * row["buffers"] * row["tile"] * 4


def test_soc_and_l2_reach_the_estimate():
    (row,) = tilemu.explore(double, {"tile": 1024}, soc="910b4", l2="warm")
    assert row.task_us == estimate(lambda: double(1024), "910B4", "warm")[0].task_us
    assert row.task_us != tilemu.explore(double, {"tile": 1024}, soc="910b4").best.task_us


def test_an_enclosing_capture_lends_its_chip_and_sees_no_launch():
    with tilemu.capture(soc="910B3") as runs:
        sweep = tilemu.explore(double, {"tile": [1024]})
    assert "Ascend910B3" in sweep.title
    assert not runs


def test_several_launches_add_up():
    def twice(tile):
        double(tile)
        double(2 * tile, cores=2)

    (row,) = tilemu.explore(twice, {"tile": [512]})
    assert row.task_us == pytest.approx(sum(e.task_us for e in estimate(lambda: twice(512))))
    assert row.ub_bytes == row.run(1).ub_bytes == 2 * row.run(0).ub_bytes
    with pytest.raises(ValueError, match="no launch 2"):
        row.run(2)


def test_illegal_tilings_stay_with_their_faults():
    sweep = tilemu.explore(double, {"tile": [32768, 1000, 1024], "cores": [1, 0]})
    kinds = {(row["tile"], row["cores"]): row.fault and row.fault.kind for row in sweep}
    assert kinds[1024, 1] is None
    assert (kinds[32768, 1], kinds[1000, 1], kinds[1024, 0]) == ("ub-overflow", "out-of-bounds", "ZeroDivisionError")
    assert [row.rank for row in sweep] == [1, *[None] * 5]
    assert all(row.task_us is None for row in sweep.illegal)
    with pytest.raises(ValueError, match=r"(?s)no legal tiling.*ub-overflow"):
        _ = sweep.illegal.best


def test_errors_that_the_launch_function_collects_still_count():
    def launch(tile):
        with tilemu.capture(on_fault="collect"):
            double(tile)

    assert tilemu.explore(launch, {"tile": [1000]})[0].fault.kind == "out-of-bounds"


def test_padding_is_what_bursts_leave_of_their_last_block():
    sweep = tilemu.explore(lambda tile: double(tile, size=720), {"tile": [8, 9, 12]})
    assert {row["tile"]: row.padding_waste for row in sweep} == {8: 0, 9: 7 / 16, 12: 4 / 16}


def test_warnings_go_in_the_row():
    @asc.jit
    def kernel(x, count: int):
        gm = asc.GlobalTensor()
        gm.set_global_buffer(x)
        asc.data_copy(asc.LocalTensor(asc.float32, asc.TPosition.VECIN, 0, 64), gm, count)

    with warnings.catch_warnings():
        warnings.simplefilter("error")
        sweep = tilemu.explore(lambda count: kernel[1](np.ones(64, np.float32), count), {"count": [16, 17]})
    assert {row["count"]: row["warnings"] for row in sweep.legal} == {16: None, 17: "truncated-copy"}


@pytest.mark.parametrize("compute", [None, True, False])
def test_arrays_are_left_as_they_were(compute):
    x, y = np.ones(2048, np.float32), np.zeros(2048, np.float32)
    sweep = tilemu.explore(lambda tile: double_kernel[1](x, y, 2048, tile, 2), {"tile": [256, 512]}, compute=compute)
    assert len(sweep.legal) == 2
    assert not y.any()


def test_a_kernel_that_needs_data_gets_it_afresh_for_each_point():
    counter = np.array([4], np.int32)

    def launch(times):
        for _ in range(times):
            count_up_kernel[1](counter)

    sweep = tilemu.explore(launch, {"times": [3, 2]})
    assert counter[0] == 4
    assert sweep.best.task_us == pytest.approx(sum(e.task_us for e in estimate(lambda: launch(2))))
    with pytest.raises(ValueError, match="depends on data"):
        tilemu.explore(launch, {"times": [1]}, compute=False)


def test_a_launch_function_may_check_its_result():
    def launch(covered):
        x, y = np.ones(2048, np.float32), np.zeros(2048, np.float32)
        double_kernel[1](x, y, covered, 256, 2)
        np.testing.assert_array_equal(y, 2 * x)

    right, wrong = tilemu.explore(launch, {"covered": [1024, 2048]})
    assert (right["covered"], right.fault, wrong.fault.kind) == (2048, None, "AssertionError")


def test_a_bug_in_the_launch_function_is_raised_with_its_point():
    with pytest.raises(KeyError) as caught:
        tilemu.explore(lambda tile: {}[tile], {"tile": [7]})
    assert "'tile': 7" in caught.value.__notes__[0]


def test_a_point_that_launches_nothing_is_not_the_fastest():
    sweep = tilemu.explore(lambda tile: tile > 8 and double(tile), {"tile": [8, 4096]})
    assert sweep.best["tile"] == 4096
    assert "no kernel was launched" in sweep[1]["fault"]


@pytest.mark.parametrize(
    "values",
    [range(1024, 2049, 1024), np.array([1024, 2048]), [np.int16(1024), np.array(2048)], iter([1024, 2048])],
    ids=["range", "array", "numpy numbers", "iterator"],
)
def test_values_may_come_in_any_iterable(values):
    sweep = tilemu.explore(double, {"tile": values, "cores": (n for n in [1, 2]), "buffers": np.uint8(2)})
    assert sorted((row["tile"], row["cores"]) for row in sweep.legal) == [(1024, 1), (1024, 2), (2048, 1), (2048, 2)]
    assert {type(value) for row in sweep for value in row.point.values()} == {int}


def test_strings_and_dtypes_are_single_values():
    space = {"mode": "fast", "kind": np.dtype("f4"), "cls": np.float16, "own": asc.float32}
    (row,) = tilemu.explore(lambda **point: double(4096), space)
    assert row.point == space


@pytest.mark.parametrize(
    "space",
    [{"tile": range(10**30)}, {"tile": itertools.count()}, dict.fromkeys(["tile", "cores", "buffers"], range(1000))],
    ids=["range", "endless", "product"],
)
def test_absurd_spaces_are_refused(space):
    with pytest.raises(ValueError, match="more than 1,000,000 points"):
        tilemu.explore(double, space)


@pytest.mark.parametrize(
    ("launch", "space", "options", "error", "cause"),
    [
        (double, {"tile": []}, {}, ValueError, "no values for 'tile'"),
        (double, {"tile": [8], "tiles": [8]}, {}, TypeError, "does not fit .* double.*'tiles'"),
        (double, None, {}, TypeError, "missing .* 'tile'"),
        (double, [8, 16], {}, TypeError, "space must be a dict"),
        (double, {1: [8]}, {}, TypeError, "parameter names"),
        (double_kernel, {"tile": [8]}, {}, TypeError, "function that launches"),
        (double, {"tile": [8]}, {"shape": 8}, TypeError, "built-in operator"),
        (double, {"tile": [8]}, {"soc": "310P"}, ValueError, "no timing model"),
        (double, {"tile": [8]}, {"l2": "hot"}, ValueError, "'cold' or 'warm'"),
        (double, {"tile": [8]}, {"executor": 4}, TypeError, "concurrent.futures"),
    ],
)
def test_bad_arguments(launch, space, options, error, cause):
    with pytest.raises(error, match=cause):
        tilemu.explore(launch, space, **options)


def overlapping_stores(x, y, cores):
    """Each core stores eight values where the next starts too."""
    ones = local(asc.float32, 0, 16)
    asc.data_copy(ones, x[16 * asc.get_block_idx() :], 16)
    barrier()
    asc.data_copy(y[8 * asc.get_block_idx() :], ones, 16)


@pytest.mark.parametrize(("x", "legal"), [
    (np.arange(64, dtype="f4"), [1]),
    (np.ones(64, "f4"), [1, 2]),  # equal values are only a warning
    (SimpleNamespace(shape=(64,), dtype=np.dtype("f4")), [1]),  # and nothing shows that these are equal
])  # fmt: skip
def test_overlapping_stores_are_settled_with_data(x, legal):
    def launch(cores):
        launch_plain(overlapping_stores, x, np.zeros(64, "f4"), cores, cores=cores, on_fault=None, compute=None)

    assert sorted(row["cores"] for row in tilemu.explore(launch, {"cores": [1, 2]}).legal) == legal


def test_a_select_that_may_keep_undefined_lanes_is_settled_with_data():
    def body(y, kept):
        index, half_written, out = (local(asc.float32, 256 * at, 64) for at in range(3))
        bits = local(asc.uint8, 1024, 32)
        asc.duplicate(half_written, 1.0, 32)
        asc.create_vec_index(index, 0.0, 64)
        asc.compare_scalar(bits, index, kept, asc.CMPMODE.LT, 64)
        asc.select(out, bits, half_written, 0.0, asc.SelMode.VSEL_TENSOR_SCALAR_MODE, 64)
        barrier()
        asc.data_copy(y, out, 64)

    def launch(kept):
        launch_plain(body, np.zeros(64, "f4"), kept, on_fault=None, compute=None)

    sweep = tilemu.explore(launch, {"kept": [40.0, 32.0]})
    assert [(row["kept"], row.fault and row.fault.kind) for row in sweep] == [(32.0, None), (40.0, "uninitialized")]


def test_a_sweep_obeys_ignore_and_strict():
    def launch(cores):
        arrays = np.ones(64, "f4"), np.zeros(64, "f4")
        launch_plain(overlapping_stores, *arrays, cores, cores=cores, on_fault=None, compute=None)

    with tilemu.capture(strict=True):
        assert not tilemu.explore(launch, {"cores": [2]}).legal
        with tilemu.capture(ignore="core-race"):
            assert tilemu.explore(launch, {"cores": [2]}).legal
