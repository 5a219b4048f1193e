"""The tiling rules, on cases worked out by hand and as properties; no reference data is needed."""

import dataclasses
import pickle
import re
import struct
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tilemu
from tilemu import tiling
from tilemu.tiling import SoftMaxTiling, TilingError

RULES = [
    tiling.softmax_tiling,
    tiling.log_softmax_tiling,
    tiling.softmax_grad_tiling,
    tiling.softmax_flash_v2_tiling,
    tiling.kernel_softmax_tiling,
    tiling.kernel_softmax_grad_tiling,
    tiling.kernel_softmax_flash_v2_tiling,
]
EXAMPLE = tiling.kernel_softmax_tiling((64, 128), "float", 8192)


def test_host_and_kernel_differ():
    assert tiling.softmax_tiling((64, 128), "float", 8192).split_m == 8
    assert tiling.kernel_softmax_tiling((64, 128), "float", 8192, layout="nz").split_m == 8
    fields = (64, 128, 8192, 64, 8, 512, 24, 128, 3072, 24, 8, 192, 2, 16, 2048, 128)
    assert dataclasses.astuple(EXAMPLE) == fields


def test_kernel_rules_of_grad_and_flash():
    assert tiling.kernel_softmax_grad_tiling((7, 16), "float", 4 * 88 * 6, front=True).split_m == 6
    assert tiling.kernel_softmax_grad_tiling((7, 16), "float", 4 * 88 * 6, "NZ", front=True).split_m == 5
    assert tiling.kernel_softmax_grad_tiling((40, 64), "float", 14000, front=True, basic_block=True).split_m == 8
    assert tiling.kernel_softmax_flash_v2_tiling((16, 16), "half", 4 * 64 * 3, "NZ").split_m == 3
    # Only the host adds 64 to a basic-block row of 1024.
    arguments = ((8, 1024), "float", 4 * 72 * 8)
    assert tiling.kernel_softmax_flash_v2_tiling(*arguments, basic_block=True).split_m == 8
    assert tiling.softmax_flash_v2_tiling(*arguments, basic_block=True).split_m == 4


@given(
    rule=st.sampled_from(RULES),
    m=st.integers(1, 600),
    k=st.integers(1, 200).map(lambda blocks: 16 * blocks),
    dtype=st.sampled_from(["half", "float"]),
    tmp=st.integers(0, 200_000),
)
def test_a_tiling_covers_every_row_or_names_the_scratch_that_would(rule, m, k, dtype, tmp):
    try:
        result = rule((m, k), dtype, tmp)
    except TilingError as error:
        needed = int(re.search(r"Give at least (\d+) bytes", str(error))[1])
        with pytest.raises(TilingError):
            rule((m, k), dtype, needed - 1)
        result = rule((m, k), dtype, needed)
    assert result.range_m * result.split_m + result.tail_m == m
    assert result.tail_m < result.split_m
    assert SoftMaxTiling.from_bytes(result.to_bytes()) == result


def test_a_chunk_halved_to_nothing_names_a_cure_that_works():
    with pytest.raises(TilingError, match="Give less than") as caught:
        tiling.softmax_tiling((16, 16384), "float", 1 << 21)
    limit = int(re.search(r"less than (\d+)", str(caught.value))[1])
    assert tiling.softmax_tiling((16, 16384), "float", limit - 1).split_m == 8


def test_any_rank_and_numpy_integers():
    shape = np.array([2, 4, 8, 128], np.uint8)
    assert tiling.kernel_softmax_tiling(shape, np.float32, np.int16(8192)) == EXAMPLE
    assert tiling.softmax_tiling(128, "FP16", 8192).src_m == 1


@pytest.mark.parametrize(
    ("arguments", "error", "words"),
    [
        (((8, 1000), "half", 8192), TilingError, "Pad the last axis to 1008"),
        (((0, 64), "half", 8192), TilingError, "no row"),
        (((), "half", 8192), TilingError, "no row"),
        (((2**20, 2**20), "half", 8192), TilingError, "32 bits"),
        (((8, 64), "half", 2**40), TilingError, "32 bits"),
        (((-8, -64), "half", 8192), ValueError, "at least 0"),
        (((8, 64.0), "half", 8192), TypeError, "integer"),
        (("8x64", "half", 8192), TypeError, "tuple of integers"),
        (((8, 64), "bfloat16", 8192), ValueError, "half or float"),
        (((8, 64), "half", "8K"), TypeError, "tmp_bytes"),
    ],
)
@pytest.mark.parametrize("rule", RULES)
def test_bad_arguments(rule, arguments, error, words):
    with pytest.raises(error, match=words):
        rule(*arguments)


def test_bad_options():
    with pytest.raises(ValueError, match="unknown SoC"):
        tiling.softmax_tiling((8, 64), "half", 8192, soc="H100")
    with pytest.raises(ValueError, match="only 8 rows"):
        tiling.kernel_softmax_tiling((8, 64), "half", 8192, ori_m=9)
    with pytest.raises(ValueError, match="'ND' or 'NZ'"):
        tiling.kernel_softmax_tiling((8, 64), "half", 8192, layout="NCHW")
    with pytest.raises(ValueError, match="float sum"):
        tiling.kernel_softmax_tiling((8, 64), "float", 8192, stat_dtype="half")
    with pytest.raises(TilingError, match="Pad the last axis to 16"):
        tiling.kernel_softmax_tiling((16, 8), "float", 8192, layout="NZ")
    with pytest.raises(tilemu.TilingError, match="multiple of 16 rows"):
        tiling.softmax_flash_v2_tiling((64, 64), "half", 8192, output_brc=True)


def test_basic_block_test():
    assert tiling.is_basic_block_in_softmax(tiling.softmax_tiling((8, 64), "float", 8192), "float")
    assert not tiling.is_basic_block_in_softmax(tiling.softmax_tiling((8, 64), "half", 8192), "half")
    assert not tiling.is_basic_block_in_softmax(EXAMPLE, "float")


def test_the_struct_is_a_plain_frozen_value():
    assert dataclasses.astuple(SoftMaxTiling()) == (0,) * 16
    bare = SoftMaxTiling(**dataclasses.asdict(EXAMPLE))
    assert bare == EXAMPLE
    assert hash(bare) == hash(EXAMPLE)
    assert pickle.loads(pickle.dumps(EXAMPLE)).explain() == EXAMPLE.explain()
    assert struct.unpack("<16I", EXAMPLE.to_bytes()) == dataclasses.astuple(EXAMPLE)
    with pytest.raises(dataclasses.FrozenInstanceError):
        bare.split_m = 1
    with pytest.raises(ValueError, match="64 bytes, not 60"):
        SoftMaxTiling.from_bytes(bytes(60))
    with pytest.raises(ValueError, match="src_m"):
        SoftMaxTiling(src_m=2**32)


def test_explanation_follows_the_steps_taken():
    assert EXAMPLE.explain().splitlines() == [
        "Rule: kernel SoftMax in ND, where a row of 128 needs 288 bytes of scratch.",
        "8192 bytes hold 28 rows.",
        "Several chunks must be whole groups of 8 rows: 24 rows.",
        "Result: 64 x 128 in 2 chunks of 24 rows and a tail of 16 rows.",
    ]
    assert "halved" in tiling.softmax_tiling((64, 1024), "float", 1 << 20).explain()
    assert "bytes" not in dataclasses.replace(EXAMPLE, split_m=8).explain()


def test_code_and_display_hold_every_field():
    source = EXAMPLE.to_pyasc("t").replace("asc.adv.SoftmaxTiling", "SoftMaxTiling")
    scope = {"SoftMaxTiling": SoftMaxTiling}
    exec(source, scope)
    assert scope["t"] == EXAMPLE
    assert tuple(map(int, re.findall(r"\*/(\d+)", EXAMPLE.to_cpp()))) == dataclasses.astuple(EXAMPLE)
    assert "/*tailReduceSize=*/128" in EXAMPLE.to_cpp()
    for name, value in dataclasses.asdict(EXAMPLE).items():
        assert re.search(rf"\b{name} +{value}\b", str(EXAMPLE))
        assert f"<th>{name}</th><td>{value}</td>" in EXAMPLE._repr_html_()
    assert "<script>" not in SoftMaxTiling.from_rows(8, 8, 8, 8, 8, ["<script>"])._repr_html_()


def test_imports_stay_light():
    script = """
import sys, tilemu.cli.parsing, tilemu.cli.tiling
assert "numpy" not in sys.modules
import tilemu.tiling
heavy = ("jax", "scipy", "torch", "greenlet", "tilemu.kernels", "tilemu.emulator.machine")
assert not [name for name in sys.modules if name.startswith(heavy)]
"""
    subprocess.run([sys.executable, "-c", script], check=True)
