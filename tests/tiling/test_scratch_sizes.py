"""Scratch sizes and the RmsNorm tiling, worked out by hand from the vendor's formulas."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tilemu import tiling


@pytest.mark.parametrize(
    ("api", "shape", "dtype", "options", "sizes"),
    [
        ("softmax", (8, 1024), "float", {}, (4384, 35072)),
        ("softmax", (8, 1024), "float", {"soc": "910"}, (4384, 35072)),
        ("softmax", (8, 1024), "float", {"soc": "950"}, (34080, 35072)),
        ("softmax_grad", (8, 128), "float", {"soc": "950"}, (512, 6656)),
        ("softmax_grad", (8, 128), "float", {"front": True}, (800, 6400)),
        ("softmax_flash_v2", (8, 2048), "half", {"basic_block": True}, (68096, 34048)),
        ("asinh", 1000, "float", {}, (768, 12000)),
        ("exp", (10, 100), "half", {}, (1024, 16000)),
        ("sin", 1000, "float", {"reuse_source": True}, (512, 8000)),
        ("log", 1000, "half", {}, (0, 0)),
        ("acosh", 8, "float", {}, (256, 1024)),
        ("round", 1000, "half", {}, (256, 2000)),
        ("round", 1000, "half", {"soc": "310P"}, (512, 4000)),
        ("lgamma", 1000, "half", {"soc": "950"}, (4000, 4000)),
        ("power", 1000, "half", {}, (2048, 28256)),
        ("power", 1000, "float", {"scalar": True}, (1536, 20256)),
        ("power", 8, "int32", {"soc": "310P"}, (1792, 1792)),
        ("xor", 1000, "int16", {}, (256, 2000)),
        ("quant", 1000, "float", {}, (512, 2016)),
        ("rmsnorm", (2, 4, 64), "half", {}, (544, 4160)),
    ],
)
def test_sizes(api, shape, dtype, options, sizes):
    assert tiling.tmp_size(api, shape, dtype, **options) == sizes


def test_bad_queries():
    with pytest.raises(ValueError, match="choose from acos"):
        tiling.tmp_size("matmul", 8, "half")
    with pytest.raises(TypeError, match="no flag 'front'; it takes reuse_source"):
        tiling.tmp_size("exp", 8, "half", front=True)
    with pytest.raises(tiling.TilingError, match="32 bits"):
        tiling.tmp_size("exp", 2**40, "half")


@given(m=st.integers(1, 400), h=st.integers(1, 8), copies=st.sampled_from([1, 2]), tmp=st.integers(0, 90_000))
def test_rmsnorm_takes_as_many_rows_as_fit(m, h, copies, tmp):
    h, dtype = 16 * h, "half" if copies == 2 else "float"
    fitting = [r for r in range(1, min(m, 255) + 1) if 4 * (copies * r * h + -(-r // 8) * 8) <= tmp]
    if not fitting:
        with pytest.raises(tiling.TilingError, match="Give at least"):
            tiling.rmsnorm_tiling((1, m, h), dtype, tmp)
        return
    result = tiling.rmsnorm_tiling((1, m, h), dtype, tmp, ori_h=h - 1)
    assert result.main_bs_length == fitting[-1]
    assert result.loop_round * result.main_bsh_length == result.input_tail_pos == m * h - result.tail_bsh_length
    assert result.reciprocal_of_h_length == 1 / (h - 1)
