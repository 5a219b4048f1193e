"""What `tilemu tiling` and the explorer say of a struct is what a kernel that pastes it is told."""

import io
import json
import re
from contextlib import redirect_stdout

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import tilemu
from tilemu import asc, tiling
from tilemu.cli import main

APIS = ["softmax", "log_softmax", "softmax_flash_v2", "softmax_grad"]


def printed(line):
    with redirect_stdout(io.StringIO()) as out:
        assert main(line.split()) == 0
    return out.getvalue()


def answer(line):
    return json.loads(printed(f"tiling {line} --json"))


@asc.jit
def one_call(api: asc.ConstExpr, dtype: asc.ConstExpr, sizes: asc.ConstExpr, nz: asc.ConstExpr, struct, tmp: int):
    pipe, shapes = asc.TPipe(), asc.adv.SoftMaxShapeInfo(*sizes)

    def ones(count):
        pipe.init_buffer(buffer := asc.TBuf(asc.TPosition.VECCALC), count * dtype.sizeof())
        asc.duplicate(tensor := buffer.get(dtype), 1.0, count)
        return tensor

    src, dst = ones(sizes[0] * sizes[1]), ones(sizes[0] * sizes[1])
    pipe.init_buffer(buffer := asc.TBuf(asc.TPosition.VECCALC), tmp)
    scratch = buffer.get(asc.uint8)
    if api == "softmax_grad":
        asc.adv.softmax_grad(dst, ones(sizes[0] * sizes[1]), src, struct, scratch, False, False, nz, shapes)
        return
    outputs = dst, ones(sizes[0] * 32 // dtype.sizeof()), ones(sizes[0] * 32 // dtype.sizeof())
    if api == "softmax_flash_v2":
        asc.adv.softmax_flash_v2(*outputs, src, None, None, None, struct, shapes, scratch, is_data_format_nz=nz)
    else:
        getattr(asc.adv, api)(*outputs, src, struct, scratch, data_format_nz=nz, shape_info=shapes)


def faults_of(*arguments, soc="910B1"):
    with tilemu.capture(soc=soc, on_fault="collect"):
        return [fault for fault in one_call[1](*arguments).faults if fault.kind != "portability"]


def faults_of_pasting(said):
    sizes, struct = (*said["padded_shape"], *said["shape"]), tiling.SoftMaxTiling(**said["tiling"])
    arguments = said["api"], getattr(asc, said["dtype"]), sizes, said["layout"] == "NZ", struct, said["tmp_bytes"]
    return faults_of(*arguments, soc=said["soc"])


def defects(texts):
    return sorted(text.partition("the real library ")[2] for text in texts if "the real library " in text)


def sentences(faults):
    return [f"{fault.summary}. {fault.cure}" for fault in faults]


@settings(max_examples=300)
@given(
    api=st.sampled_from(APIS),
    shape=st.tuples(st.integers(1, 150), st.integers(1, 700)) | st.tuples(st.integers(1, 3), st.integers(9000, 26000)),
    dtype=st.sampled_from(["half", "float"]),
    layout=st.sampled_from(["ND", "NZ", "ND --kernel"]),
    soc=st.sampled_from(["310P", "910B1", "950"]),
    tmp=st.sampled_from(["", "--tmp 2816", "--tmp 9K", "--tmp 100K"]),
)
def test_the_command_foretells_the_faults_of_the_call(api, shape, dtype, layout, soc, tmp):
    try:
        said = answer(f"{api} {shape[0]}x{shape[1]} --dtype {dtype} --layout {layout} --soc {soc} {tmp}")
    except SystemExit:
        assume(False)
    faults, kinds = faults_of_pasting(said), {note.partition(":")[0] for note in said["notes"]}
    if "ub-overflow" in kinds:  # a call that falls back on the free UB finds too little of it
        assert {fault.kind for fault in faults} & {"ub-overflow", "tmp-too-small"}
    elif "tmp-too-small" in kinds:
        assert [fault.kind for fault in faults] == ["tmp-too-small"]
    else:
        assert defects(said["notes"]) == defects(sentences(faults))
        assert {fault.kind for fault in faults} <= {"vendor-defect"}


@pytest.mark.parametrize("output", ["", "--json", "--code cpp", "--code pyasc"])
def test_every_form_of_output_has_the_notes(output):
    text = printed(f"tiling log_softmax 48x128 --dtype float --layout NZ {output}")
    assert "base 10" in text
    assert "vendor-defect: on Ascend910B1 the real library computes no softmax" in text
    assert "rows longer than 16895" in printed(f"tiling softmax 1x20000 {output}")
    assert "base 10" not in printed(f"tiling softmax 48x128 {output}")


def test_nz_log_softmax_shows_the_rule_that_the_library_follows():
    """The vendor's function was seen to give 24 rows here, where its NZ rule gives 48."""
    assert answer("log_softmax 48x128 --layout NZ --tmp 33280")["tiling"]["split_m"] == 24
    assert answer("softmax 48x128 --layout NZ --tmp 33280")["tiling"]["split_m"] == 48


def test_a_struct_that_the_library_ignores_says_what_it_does_instead():
    text = printed("tiling log_softmax 64x128 --dtype float --tmp 8K")
    assert "LogSoftMaxTiling: 64 x 128 in 8 chunks of 8 rows" in text
    assert "its own rule: 64 x 128 in 2 chunks of 24 rows and a tail of 16 rows" in text
    assert "does not use" not in printed("tiling softmax 64x128 --dtype float --tmp 8K")


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize(("layout", "grid"), [("ND", 1), ("NZ", 16)])
def test_the_advised_rows_fit_and_no_more_do(api, layout, grid):
    advice = printed(f"tiling {api} 500x496 --layout {layout}")
    rows, tmp = map(int, re.search(r"(\d+) fit, with (\d+) bytes", advice).groups())
    fitting = faults_of_pasting(answer(f"{api} {rows}x496 --layout {layout} --tmp {tmp}"))
    assert not [fault for fault in fitting if fault.severity == "error"]
    assert faults_of_pasting(answer(f"{api} {rows + grid}x496 --layout {layout}"))[0].kind == "ub-overflow"


@pytest.mark.parametrize("dtype", ["half", "float"])
def test_one_long_row_is_to_be_split_into_pieces_that_run_clean(dtype, capsys):
    text = printed(f"tiling log_softmax 1x151936 --dtype {dtype}")
    assert "fewer rows" not in text
    piece = re.search(r"Split the row into pieces of at most (\d+)", text)[1]
    assert not faults_of_pasting(answer(f"softmax_flash_v2 1x{piece} --dtype {dtype}"))
    with pytest.raises(SystemExit):
        printed(f"tiling softmax 1x151936 --dtype {dtype} --tmp 32K")
    assert "Split the row" in capsys.readouterr().err


def test_the_advised_scratch_fits():
    ends = re.search(r"Give from (\d+) to (\d+) bytes", printed("tiling softmax 40x1024 --tmp 64K")).groups()
    assert [faults_of_pasting(answer(f"softmax 40x1024 --tmp {tmp}")) for tmp in ends] == [[], []]


def test_the_default_scratch_leaves_room_for_the_tensors():
    assert not faults_of_pasting(answer("softmax 44x1024"))


def test_a_shape_that_is_no_basic_block_is_named():
    assert "not a basic block" in printed("tiling softmax_flash_v2 4x128 --basic-block")


def test_a_log_softmax_struct_says_base_10_however_it_is_shown():
    struct = tiling.log_softmax_tiling((8, 64), "half", 8192)
    plain = tiling.softmax_tiling((8, 64), "half", 8192)
    assert struct == plain
    for text in (str(struct), struct._repr_html_(), struct.to_pyasc(), plain.to_cpp(type_name="LogSoftMaxTiling")):
        assert text.count("base 10") == 1
    assert struct.to_cpp() == plain.to_cpp(type_name="LogSoftMaxTiling")
    assert "base 10" not in plain.to_cpp()


@pytest.mark.parametrize("op", ["softmax", "log_softmax"])
@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_a_row_of_a_sweep_has_the_warnings_of_the_call(op, dtype):
    space = {"tile": [5, 24, 36], "scratch": [None, 20480], "layout": ["ND", "NZ"], "cores": [1]}
    sweep = tilemu.explore(op, space, shape=(360, 200), dtype=dtype)
    assert len(sweep.legal) == 12
    for row in sweep:
        sizes, nz = (row["tile"], row.tiling.src_k, row["tile"], 200), row["layout"] == "NZ"
        faults = faults_of(op, getattr(asc, dtype), sizes, nz, row.tiling, row["scratch"])
        assert defects(sentences(row.warnings)) == defects(sentences(faults)) == defects(row.tiling.notes)
        assert len(row.warnings) == len(faults)
    assert any(row.warnings for row in sweep) == (op == "log_softmax")


def test_the_table_explains_a_warning_once():
    sweep = tilemu.explore("log_softmax", {"tile": [4, 8], "layout": "NZ"}, shape=(64, 200), dtype="float")
    for text in (str(sweep), sweep._repr_html_(), repr(sweep.best), sweep.best.code(), sweep.best.code("pyasc")):
        assert text.count("computes no softmax for float in NZ") == 1


def test_a_sweep_of_long_rows_says_that_its_struct_is_for_a_piece():
    text = printed("explore log_softmax 8x20000 --tile 1,2 --layout ND")
    for phrase in ("rows longer than 16895", "of its 20000 columns", "softmax_flash_v2", "base 10"):
        assert phrase in text


def test_a_sweep_counts_the_librarys_sum_and_max_and_names_a_type_that_it_lacks():
    point = "explore log_softmax 70001x45 --tile 183, --layout NZ"
    assert main(f"{point} --scratch 115K".split()) == 1
    assert "ub-overflow" not in printed(point)
    assert "no bfloat16" in printed("explore softmax 64x128 --dtype bf16 --tile 8,")
