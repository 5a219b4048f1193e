import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tilemu
from tilemu import asc
from tilemu.kernels import generic
from tilemu.kernels.plan import plan


@pytest.fixture(scope="module")
def sweep():
    return tilemu.explore("log_softmax", shape=(4096, 1000), dtype="float16", soc="910B")


def check_against_full_launch(op, shape, dtype, point, soc="910B1", l2="cold"):
    (row,) = tilemu.explore(op, {k: [v] for k, v in point.items()}, shape=shape, dtype=dtype, soc=soc, l2=l2)
    if row.kernel and not row.fault:  # the kernel that a user would write
        run = row.run()
        assert not run.errors
        assert row.task_us == pytest.approx(run.estimate(l2=l2).task_us, rel=1e-9)
        assert row.ub_bytes == run.ub_bytes
        generic.check(plan(op, shape, dtype, soc=soc, **row.point))
    if row.kernel:
        return
    try:
        with tilemu.capture(compute=False):
            run = generic.launch(plan(op, shape, dtype, soc=soc, **point))
    except tilemu.KernelError as error:
        expected = error.fault.kind
    except ValueError:
        expected = "ValueError"
    else:
        estimate, expected = run.estimate(l2=l2), None
        assert row.task_us == pytest.approx(estimate.task_us, rel=1e-9)
        assert (row.ub_bytes, row.bottleneck) == (run.ub_bytes, estimate.bottleneck.name)
    assert (row.fault and row.fault.kind) == expected


COMMON = {"cores": st.integers(1, 40), "buffers": st.integers(1, 4)}
CONDITIONS = {"soc": st.sampled_from(["910B1", "910B4"]), "l2": st.sampled_from(["cold", "warm"])}


@settings(max_examples=80)
@given(
    shape=st.tuples(st.integers(1, 700), st.integers(1, 1500)),
    dtype=st.sampled_from(["float16", "float32", "bfloat16", "int8"]),
    point=st.fixed_dictionaries(
        {"tile": st.integers(1, 12), "layout": st.sampled_from(["ND", "NZ"]), **COMMON},
        optional={"scratch": st.integers(0, 40_000)},
    ),
    **CONDITIONS,
)
def test_row_operators_agree_with_their_full_launch(shape, dtype, point, soc, l2):
    check_against_full_launch("log_softmax", shape, dtype, point, soc, l2)


@given(
    size=st.integers(1, 300_000),
    dtype=st.sampled_from(["float16", "float32", "int8"]),
    point=st.fixed_dictionaries({"tile": st.integers(10, 300).map(lambda n: 32 * n), **COMMON}),
    **CONDITIONS,
)
def test_elementwise_operators_agree_with_their_full_launch(size, dtype, point, soc, l2):
    check_against_full_launch("asinh", size, dtype, point, soc, l2)


@pytest.mark.parametrize(
    ("shape", "point"),
    [
        ((4096, 1024), {"tile": 1, "cores": 1}),
        ((4096, 1024), {"tile": 7, "cores": 48, "layout": "NZ"}),
        ((23, 50_001), {"cores": 2, "buffers": 3}),  # rows in pieces
        ((23, 50_001), {"cores": 2, "layout": "NZ"}),
        ((40_000, 2048), {"cores": 48}),  # larger than L2
    ],
)
def test_large_cases_agree_with_their_full_launch(shape, point):
    check_against_full_launch("softmax", shape, "half", point)


@given(
    op=st.sampled_from(["softmax", "log_softmax"]),
    columns=st.integers(5000, 70_000),
    dtype=st.sampled_from(["float16", "float32", "bfloat16"]),
    point=st.fixed_dictionaries({"tile": st.integers(1, 3), "buffers": st.integers(1, 2), "cores": st.just(2)}),
)
def test_long_rows_agree_with_their_full_launch(op, columns, dtype, point):
    check_against_full_launch(op, (7, columns), dtype, point)


def test_a_row_runs_the_plan_that_was_timed():
    for row in tilemu.explore("softmax", {"buffers": [None, 1, 2]}, shape=(2, 50_001), dtype="half"):
        assert row.run().estimate().task_us == pytest.approx(row.task_us)


def test_the_best_row_can_be_given_to_the_operator():
    x = np.random.default_rng(0).normal(size=(3, 50, 100)).astype(np.float16)
    best = tilemu.explore(tilemu.softmax, {"tile": [2, 8], "cores": [2, 5]}, shape=x.shape, dtype=x.dtype).best
    with tilemu.capture() as runs:
        tilemu.softmax(x, engine="emulator", **best.point)
    assert (runs[0].cores, runs[0].faults) == (best["cores"], [])
    assert best.padding_waste == pytest.approx(12 / 112)


def test_the_default_space_has_both_legal_and_illegal_tilings(sweep):
    assert {row["layout"] for row in sweep.legal} == {"ND", "NZ"}
    assert {row.fault.kind for row in sweep.illegal} <= {"ub-overflow", "tmp-too-small"}
    assert all(row.ub_bytes > 192 * 1024 and row.tiling is None for row in sweep.illegal)
    assert sweep.illegal


@pytest.mark.parametrize(
    ("op", "shape"),
    [("softmax", 1), ("softmax", (3, 70_000)), ("softmax", (9000, 8)), ("exp", 1), ("atan", 5000), ("log", 2**21)],
)
def test_the_default_space_holds_the_operators_own_choice(op, shape):
    explore = lambda space: tilemu.explore(op, space, shape=shape, dtype="float32")  # noqa: E731
    assert explore(None).best.task_us <= explore({"tile": [None]}).best.task_us


def test_single_values_pin_the_default_space(sweep):
    pinned = tilemu.explore("log_softmax", {"layout": "nz", "cores": 48}, shape=(4096, 1000), dtype="half")
    assert [row.point for row in pinned] == [row.point for row in sweep.where(layout="NZ", cores=48)]


def test_the_struct_describes_one_tile(sweep):
    best = sweep.best
    assert (best.tiling.src_m, best.tiling.src_k) == (best["tile"], 1008)
    assert best.code().startswith("LogSoftMaxTiling tiling = {")
    assert f"/*splitM=*/{best.plan.step}," in best.code()
    scope = {"asc": asc}
    exec(best.code("pyasc"), scope)
    assert scope["tiling"] == best.tiling
    with pytest.raises(ValueError, match="only a legal row"):
        sweep[-1].code()


@asc.jit
def one_tile(x, y, struct: asc.ConstExpr, scratch: asc.ConstExpr[int], nz: asc.ConstExpr[bool]):
    x_gm, y_gm = asc.GlobalTensor(), asc.GlobalTensor()
    x_gm.set_global_buffer(x)
    y_gm.set_global_buffer(y)
    src = asc.LocalTensorAuto(asc.float16, struct.src_size)
    dst = asc.LocalTensorAuto(asc.float16, struct.src_size)
    total = asc.LocalTensorAuto(asc.float16, struct.out_max_size)
    top = asc.LocalTensorAuto(asc.float16, struct.out_max_size)
    tmp = asc.LocalTensorAuto(asc.uint8, scratch)
    shapes = asc.adv.SoftMaxShapeInfo(struct.src_m, struct.src_k, struct.src_m, 1000)
    asc.data_copy(src, x_gm, struct.src_size)
    asc.adv.log_softmax(dst, total, top, src, struct, tmp, data_format_nz=nz, shape_info=shapes)
    asc.data_copy(y_gm, dst, struct.src_size)


@pytest.mark.parametrize("layout", ["ND", "NZ"])
def test_the_struct_and_scratch_suit_the_vendors_call(sweep, layout):
    best = sweep.where(layout=layout).best
    x, y = np.zeros((2, best.tiling.src_size), np.float16)
    with tilemu.capture(ignore="portability"):  # pyasc has no log_softmax
        assert not one_tile[1](x, y, best.tiling, best["scratch"], layout == "NZ").faults
    assert np.isclose(y, -3, atol=0.01).sum() >= best["tile"] * 1000  # log10(1 / 1000)


def test_what_the_plan_refuses_stays_in_the_table():
    space = {"tile": [0, 100, 128], "cores": [4, 10**9], "scratch": [0, None]}
    sweep = tilemu.explore("asinh", space, shape=10**4, dtype="half")
    assert [(row["tile"], row["cores"]) for row in sweep.legal] == [(128, 4)]
    faults = "\n".join(row["fault"] for row in sweep.illegal)
    for cause in ("tile must be at least 1", "must be at most 48", "misaligned", "tmp-too-small"):
        assert cause in faults


def test_a_tiling_too_long_to_time_says_so():
    sweep = tilemu.explore("exp", {"tile": [16]}, shape=2**30, dtype="half")
    assert "too many to time" in sweep[0]["fault"]


@pytest.mark.parametrize(
    ("op", "options", "error", "cause"),
    [
        ("softmin", {}, ValueError, "unknown operator"),
        ("softmax", {"shape": (2**20, 2**20)}, ValueError, "the limit is 2,147,483,647"),
        ("softmax", {"shape": 2**40, "space": {"tile": [1]}}, ValueError, "the limit is"),
        ("softmax", {"shape": (0, 8)}, ValueError, "at least 1"),
        ("softmax", {"shape": None}, TypeError, "needs shape= and dtype="),
        ("softmax", {"dtype": "float64"}, ValueError, "AI CPU"),
        ("softmax", {"space": {"rows": [1]}}, ValueError, "no parameter 'rows'"),
        ("softmax", {"space": {"tile": [1.5]}}, TypeError, "must be an integer"),
        ("softmax", {"space": (8, 8)}, TypeError, "shape="),
    ],
)
def test_bad_arguments(op, options, error, cause):
    with pytest.raises(error, match=re.escape(cause)):
        tilemu.explore(op, **{"shape": (8, 8), "dtype": "half"} | options)
