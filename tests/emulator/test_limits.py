"""The documented limits of single calls, and what the library really does near them."""

import numpy as np
import pytest
from harness import barrier, in_ub, launch, local, verdict

from tilemu import asc

f16, f32, u32 = asc.float16, asc.float32, asc.uint32
SAME_REPEAT = asc.UnaryRepeatParams(1, 1, 0, 0)


@pytest.mark.parametrize("compute", [True, False])
@pytest.mark.parametrize(("call", "expect"), [
    (lambda t: asc.muls(t, t, 1.0, 64, 3, SAME_REPEAT), {"overlap?"}),
    (lambda t: asc.adds(t, t, 0.0, 64, 3, asc.UnaryRepeatParams(1, 1, 4, 4)), {"overlap?"}),
    (lambda t: asc.abs(t, t, 64, 3, SAME_REPEAT), {"overlap?"}),
    (lambda t: asc.copy(t, t, 64, 3, asc.CopyRepeatParams(1, 1, 0, 0)), {"overlap?"}),
    (lambda t: asc.muls(t, t, 2.0, 64, 3, SAME_REPEAT), {"overlap"}),
    (lambda t: asc.muls(t[64:], t, 1.0, 128), {"overlap"}),
    (lambda t: [asc.muls(t, t, factor, 64, 3, SAME_REPEAT) for factor in (1.0, 2.0)], {"overlap?", "overlap"}),
])  # fmt: skip
def test_an_overlap_that_changes_no_value_is_no_error(call, expect, compute):
    def body():
        tile = local(f32, 0, 256)
        asc.duplicate(tile, 0.0, 256)  # which no order of repeats would change
        call(tile)

    assert verdict(launch(body, compute=compute)) == expect


@pytest.mark.parametrize(("address", "expect"), [(188416 + 96, {"overlap"}), (188416 + 128, set())])
def test_select_overwrites_only_32_elements_of_the_top(address, expect):
    def body():
        tile = local(f32, 0, 64)
        asc.duplicate(local(f32, address, 8), 1.0, 8)
        asc.select(tile, local(asc.uint8, 256, 32), tile, 0.0, asc.SelMode.VSEL_TENSOR_SCALAR_MODE, 64)

    assert verdict(launch(body)) == expect


def test_add_deq_relu_spoils_its_sources_on_the_chip():
    def body(keeps_sources, x, y):
        asc.set_deq_scale(1.0)
        asc.add_deq_relu(y, x, x, 16)
        if not keeps_sources:
            asc.duplicate(x, 0, 16)

    arrays = np.arange(16, dtype=np.int32), np.zeros(16, np.float16)
    assert in_ub(lambda *t: body(False, *t), *arrays)[1].tolist() == list(range(0, 32, 2))
    assert in_ub(lambda *t: body(True, *t), *arrays, expect={"vendor-defect?"})[0].tolist() == list(range(16))


def test_logic_on_32_bit_types_counts_halves():
    x, y = np.full(8, 0x00FF00FF, np.uint32), np.full(8, 0x11001100, np.uint32)
    result, _ = in_ub(lambda x, y: asc.bitwise_or(x, x, y, 8), x, y, expect={"dtype?"})
    assert result.tolist() == [0x11FF11FF] * 4 + [0x00FF00FF] * 4


@pytest.mark.parametrize(("pattern", "expect", "first"), [
    (np.uint32, set(), 0x30002), (np.uint16, {"dtype?"}, 0x10001), (np.int32, {"dtype"}, 0),
])  # fmt: skip
def test_the_pattern_of_gather_mask_sets_the_width_of_a_lane(pattern, expect, first):
    def body(x, y, bits):
        asc.gather_mask(y, x, bits, False, 0, asc.GatherMaskParams(1, 1, 8, 0))

    x, y, bits = np.arange(128, dtype=np.uint16).view(np.uint32), np.full(8, 0x10000, np.uint32), np.zeros(16, pattern)
    bits[0] = 0b10
    result = in_ub(body, x, y, bits, expect=expect)[1][0]
    assert not first or result == first


def gather(count):
    offsets = local(u32, 65536, 16400)
    asc.duplicate(offsets, 0, 16400)
    asc.gather(
        local(f32, 131136, 16320) if count < 16384 else local(f32, 0, 16384), local(f32, 196576, 8), offsets, 0, count
    )


def index_among(count):
    asc.reduce_max(local(f16, 0, 16), local(f16, 4096, count), local(f16, 32, 2000), count, True)


def with_pipe(call):
    return lambda: (asc.TPipe(), call())


@pytest.mark.parametrize(("body", "expect"), [
    (lambda: gather(16320), set()),
    (lambda: gather(16384), {"vendor-defect?"}),
    (with_pipe(lambda: asc.create_vec_index(local(f32, 32, 64), 0.0, 4, 1, 1, 8)), {"vendor-defect?"}),
    (with_pipe(lambda: index_among(65536)), set()),
    (with_pipe(lambda: index_among(66000)), {"range?"}),
    (lambda: asc.compare(*[local(asc.int32, 0, 64)] * 2, asc.CMPMODE.EQ, 64, asc.BinaryRepeatParams()), {"dtype"}),
    (lambda: asc.duplicate(local(f32, 0, 8)[8:], 0.0, 0), set()),
    (lambda: asc.duplicate(local(f32, 196576, 8)[8:], 0.0, 0), {"out-of-bounds?"}),
])  # fmt: skip
def test_limits(body, expect):
    assert verdict(launch(body)) == expect


def test_a_wrong_type_of_result_is_named():
    run = launch(lambda: asc.compare(*[local(f32, at, 64) for at in (0, 256, 512)], asc.CMPMODE.GT, 64))
    assert "on float32 to float32, which" in run.faults[0].summary


@pytest.mark.parametrize("shaped", [True, False])
def test_slices_without_a_shape_value_take_the_shapes_of_the_tensors(shaped):
    def body(x, y):
        tile = local(f32, 0, 16)
        if shaped:
            x.set_shape_info(asc.ShapeInfo([24, 5]))
            tile.set_shape_info(asc.ShapeInfo([8, 2]))
        packed = [asc.SliceInfo(0, 7, 0, 1), asc.SliceInfo(0, 1, 0, 1)]
        asc.data_copy(tile, x, packed, [asc.SliceInfo(16, 23, 0, 1), asc.SliceInfo(1, 3, 1, 1)], 2)
        barrier()
        asc.data_copy(y, tile, 16)

    x, y = np.arange(120, dtype=np.float32).reshape(5, 24), np.zeros((2, 8), np.float32)
    assert verdict(launch(body, x, y)) == (set() if shaped else {"range"})
    assert np.array_equal(y, x[1:4:2, 16:]) == shaped


class Tiling(asc.Struct):
    rows = asc.Field(asc.uint16, 0)
    scale = asc.Field(f16, 0)


@pytest.mark.parametrize(
    "values", [{"rows": 65536}, {"rows": -1}, {"rows": 2.5}, {"rows": np.int64(2**40)}, {"scale": 1e5}]
)
def test_a_struct_refuses_a_value_that_its_field_would_change(values):
    with pytest.raises(ValueError, match=f"Tiling.{min(values)} is"):
        Tiling(**values)


def test_a_struct_takes_values_that_fit_or_only_need_rounding():
    tiling = Tiling(rows=65535.0, scale=0.1)
    assert (tiling.rows, tiling.scale) == (65535, float(np.float16(0.1)))
    assert Tiling(scale=-np.inf).scale == -np.inf
