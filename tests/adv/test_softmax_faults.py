"""Faults and vendor defects of the softmax family, each beside its clean twin."""

import numpy as np
import pytest
from adv.harness import assert_close, clean, fresh, launch, mask_after, random, undefined_elements
from scipy import special

from tilemu import TilingError, asc, tiling
from tilemu.asc import adv
from tilemu.emulator.records import Instruction

HALF, FLOAT = np.float16, np.float32
OWN = adv.SoftmaxTiling()
DEFECT = ["vendor-defect warning"]


def operands(shape=(8, 64), dtype=FLOAT, stat=None):
    blocks = fresh((shape[0], 32 // np.dtype(stat or dtype).itemsize), stat or dtype)
    return {"x": random(shape, dtype), "dst": fresh(shape, dtype), "sum": blocks, "max": blocks}


def softmax(shape=(8, 64), dtype=FLOAT, stat=None, *, api=adv.softmax, plan=OWN, ori=None, **options):
    flags = {name: options.pop(name) for name in ("basic_block", "data_format_nz") if name in options}
    info = adv.SoftMaxShapeInfo(*shape, *ori) if ori else None
    return launch(
        lambda t: api(t.dst, t.sum, t.max, t.x, plan, t.tmp, shape_info=info, **flags),
        **operands(shape, dtype, stat),
        **options,
    )


@pytest.mark.parametrize("compute", [True, False])
def test_scratch_too_small_names_both_sizes(compute):
    got = softmax((8, 1024), tmp=256, compute=compute)
    assert got.kinds == ["tmp-too-small"]
    assert all(words in got.text for words in ("256 bytes", "needs 288", "4384", "test_softmax_faults.py"))
    least, _ = tiling.tmp_size("softmax", (8, 1024), FLOAT)
    assert not softmax((8, 1024), tmp=least, compute=compute).kinds


@pytest.mark.parametrize(
    ("options", "needed"),
    [
        ({}, 4 * 72),
        ({"dtype": HALF}, 4 * (64 + 80)),
        ({"dtype": HALF, "stat": FLOAT}, 4 * (64 + 72)),
        ({"dtype": HALF, "api": adv.log_softmax}, 4 * (64 + 80)),
        ({"data_format_nz": True}, 4 * (64 + 16)),
        ({"soc": "950"}, 4 * (8 * 72 + 256 + 8)),
    ],
)
def test_scratch_is_too_small_only_when_no_row_fits(options, needed):
    assert not softmax(tmp=needed, **options).kinds
    assert softmax(tmp=needed - 32, **options).kinds == ["tmp-too-small"]


def test_without_a_buffer_the_scratch_is_the_free_ub():
    def call(t):
        adv.softmax(t.dst, t.sum, t.max, t.x, OWN)

    free = 192 * 1024 - 2 * 2048 - 2 * 256
    clean(call, tmp=free - 288, **operands())
    assert launch(call, tmp=free - 256, **operands()).kinds == ["tmp-too-small"]


def test_routines_that_do_without_their_scratch():
    x, ones = random((16, 16), FLOAT), np.ones((16, 8), FLOAT)
    plan = tiling.softmax_tiling(x.shape, FLOAT, 4096)
    tensors = {"x": x, "sum": ones, "max": ones, "tmp": 32}
    clean(lambda t: adv.simple_softmax(t.x, t.sum, t.max, t.x, plan, t.tmp), **tensors)
    assert launch(lambda t: adv.simple_softmax(t.x, t.sum, t.max, t.x, OWN, t.tmp), **tensors).kinds
    for nz, kinds in ((True, []), (False, ["tmp-too-small"])):

        def flash(t, nz=nz):
            adv.softmax_flash_v2(t.x, t.sum, t.max, t.x, None, None, None, OWN, None, t.tmp, is_data_format_nz=nz)

        assert launch(flash, **tensors).kinds == kinds


def test_scratch_is_left_undefined():
    got = launch(lambda t: adv.softmax(t.dst, t.sum, t.max, t.x, OWN, t.work), work=np.zeros(512, FLOAT), **operands())
    assert got.kinds == ["uninitialized"]
    assert "scratch of adv.softmax" in got.text


@pytest.mark.parametrize(
    ("call", "kinds"),
    [
        (lambda t: adv.softmax(t.x, t.sum, t.max, t.x, OWN), []),
        (lambda t: adv.log_softmax(t.x, t.sum, t.max, t.x, OWN), ["overlap warning"]),
        (lambda t: adv.softmax(t.dst, t.sum, t.sum, t.x, OWN), ["overlap"]),
        (lambda t: adv.softmax(t.dst, t.x, t.max, t.x, OWN), ["overlap"]),
        (lambda t: adv.softmax(t.dst, t.sum, t.max, t.x, OWN, t.dst), ["overlap"]),
        (lambda t: adv.softmax_flash_v2(t.x, t.sum, t.max, t.x, t.dst, t.max, t.sum, OWN, is_update=True), ["overlap"]),
        (lambda t: adv.softmax(t.dst, t.sum, t.max, t.x, OWN, t.tmp[4:]), ["misaligned"]),
        (lambda t: adv.softmax(t.dst, t.sum[8:], t.max, t.x, OWN), ["out-of-bounds", "overlap"]),
        (lambda t: adv.softmax(t.dst[8:], t.tmp.reinterpret_cast(asc.float32), t.max, t.x, OWN), ["out-of-bounds"]),
        (lambda t: adv.softmax(t.tmp.reinterpret_cast(asc.half), t.sum, t.max, t.x, OWN), ["dtype"]),
        (lambda t: adv.softmax(t.dst, t.sum.reinterpret_cast(asc.half), t.max, t.x, OWN), ["dtype"]),
    ],
)
def test_operands(call, kinds):
    assert launch(call, store=[], **operands()).kinds == kinds


def test_types_and_row_lengths():
    assert softmax(dtype=FLOAT, stat=HALF).kinds == ["dtype"]
    assert softmax(dtype=HALF, stat=FLOAT, api=adv.log_softmax).kinds == ["dtype"]
    assert "Cast to float32" in softmax(dtype=asc.bfloat16.dtype).text
    got = softmax((8, 100))
    assert got.kinds == ["misaligned"]
    assert "Pad the rows to 104" in got.text
    assert softmax((16, 24), data_format_nz=True).kinds == ["misaligned"]


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"ori": (9, 64)}, ValueError, "within the padded shape"),
        ({"shape": (4, 64), "basic_block": True}, ValueError, "not a basic block"),
        ({"plan": adv.SoftmaxTiling(src_m=8, src_k=64)}, TilingError, "covers 0 x 64"),
        ({"dtype": HALF, "stat": FLOAT, "plan": tiling.softmax_tiling((8, 64), HALF, 8192)}, TilingError, "by 16"),
        ({"plan": None}, TypeError, "SoftMaxTiling"),
    ],
)
def test_bad_arguments(options, error, words):
    with pytest.raises(error, match=words):
        softmax(**options)


def test_a_tensor_with_no_shape():
    with pytest.raises(ValueError, match="set_shape_info"):
        launch(lambda t: adv.softmax(t.x, None, None, t.tmp.reinterpret_cast(asc.float32), OWN), **operands())


def test_a_shape_beyond_the_ub_is_out_of_bounds():
    info = adv.SoftMaxShapeInfo(2**14, 2**14, 2**14 - 1, 2**14 - 1)
    got = launch(lambda t: adv.softmax(t.x, None, None, t.x, OWN, shape_info=info), x=random(64, FLOAT))
    assert "out-of-bounds" in got.kinds


@pytest.mark.parametrize("compute", [True, False])
@pytest.mark.parametrize("nz", [False, True])
def test_undefined_data_spoils_its_row_but_padding_only_its_lane(nz, compute):
    holes = np.zeros((16, 32), bool)
    holes[2, 19] = holes[5, 30] = True
    expected = holes.copy()
    expected[2] = True
    lay = (lambda x: tiling.to_nz(x).reshape(16, 32)) if nz else (lambda x: x)

    def call(t):
        info = adv.SoftMaxShapeInfo(16, 32, 12, 20)
        adv.softmax(t.dst, t.sum, t.max, t.x, OWN, data_format_nz=nz, shape_info=info)
        np.testing.assert_array_equal(undefined_elements(t.dst, (16, 32)), lay(expected))
        assert np.flatnonzero(undefined_elements(t.sum, (16, 16)).any(axis=1)).tolist() == [2]

    got = launch(call, undefined={"x": lay(holes)}, store=["dst"], compute=compute, **operands((16, 32), HALF))
    assert got.kinds == ["uninitialized"]


def test_skipped_rows_need_no_data_and_no_room():
    holes = np.arange(8 * 64).reshape(8, 64) >= 3 * 64
    clean(
        lambda t: adv.softmax(t.dst, t.stats, t.stats[24:], t.x, OWN, shape_info=adv.SoftMaxShapeInfo(8, 64, 3, 64)),
        x=random((8, 64), FLOAT),
        dst=np.zeros((8, 64), FLOAT),
        stats=fresh(48, FLOAT),
        undefined={"x": holes},
        store=["dst", "stats"],
    )


def test_undefined_statistics_spoil_only_what_depends_on_them():
    holes = np.zeros((8, 8), bool)
    holes[3] = True

    def call(t):
        adv.softmax_flash_v2(t.x, t.sum, t.max, t.x, t.factor, t.sum, t.max, OWN, is_update=True)
        np.testing.assert_array_equal(undefined_elements(t.sum, (8, 8)), holes)
        adv.simple_softmax(t.out, t.sum, t.max, t.x, OWN)
        np.testing.assert_array_equal(undefined_elements(t.out, (8, 8)), holes)
        adv.softmax_grad_front(t.sum, t.out, t.x, OWN)
        np.testing.assert_array_equal(undefined_elements(t.sum, (8, 8)), holes)

    tensors = dict.fromkeys(["x", "sum", "max", "factor", "out"], np.ones((8, 8), FLOAT))
    clean(call, undefined={"sum": holes}, store=["x", "max", "factor"], **tensors)


NZ_LOG = {"api": adv.log_softmax, "data_format_nz": True, "shape": (16, 32)}
ROW_TILING = tiling.softmax_tiling((9, 32), FLOAT, 8192)


@pytest.mark.parametrize(
    ("call", "twin", "words"),
    [
        (NZ_LOG, {"soc": "950"}, "no softmax for float"),
        (NZ_LOG | {"dtype": HALF, "tmp": 448 * 3}, {"tmp": 448 * 4}, "tail of 1"),
        (NZ_LOG | {"dtype": HALF, "tmp": 192}, {"tmp": 448}, "ND rule"),
        ({"shape": (16, 48), "ori": (16, 32), "data_format_nz": True}, {"ori": (16, 33)}, "padding columns"),
        ({"shape": (16, 32), "ori": (9, 32), "data_format_nz": True, "plan": ROW_TILING}, {"plan": OWN}, "height"),
        ({"shape": (12, 32), "data_format_nz": True, "soc": "950"}, {"ori": (8, 32)}, "8 of 12 rows"),
        ({"shape": (9, 32), "plan": ROW_TILING, "tmp": 480}, {"tmp": 512}, "writes 512 bytes"),
        ({"ori": (8, 60), "basic_block": True}, {"basic_block": False}, "all 64 columns"),
        ({"basic_block": True, "tmp": 288 * 3}, {"tmp": 288 * 4}, "tail of 2 rows"),
        ({"shape": (1, 16896)}, {"ori": (1, 16895)}, "leaves columns out"),
    ],
)
def test_vendor_defects(call, twin, words):
    got = softmax(**call)
    assert got.kinds == DEFECT, got.text
    assert words in got.text
    assert not softmax(**call | twin).kinds


def test_a_defect_still_gets_the_documented_result():
    got = softmax(basic_block=True, tmp=288 * 3)
    assert_close(got.dst, special.softmax(got.x.astype(np.float64), axis=1), 24)


def test_nz_grad_is_defective_only_if_its_padding_counts():
    def call(t):
        info = adv.SoftMaxShapeInfo(16, 16, 16, 10)
        adv.softmax_grad_front(t.dst, t.y, t.y, OWN, data_format_nz=True, shape_info=info)

    ones, data = np.ones((16, 16), FLOAT), tiling.to_nz(np.ones((16, 10), FLOAT))
    options = {"dst": fresh((16, 8), FLOAT), "store": ["dst"]}
    got = launch(call, y=ones, **options)
    assert got.kinds == DEFECT
    assert (got.dst == 10).all()
    assert launch(call, y=data, undefined={"y": data == 0}, compute=False, **options).kinds == DEFECT
    clean(call, y=data, **options)


def test_grad_on_the_950_asserts_at_its_minimum_without_a_tiling():
    x = random((8, 128), FLOAT)
    for plan, kinds in ((OWN, DEFECT), (adv.SoftmaxTiling(src_m=8, src_k=128), [])):
        got = launch(lambda t, plan=plan: adv.softmax_grad(t.x, t.g, t.x, plan, t.tmp), x=x, g=x, tmp=512, soc="950")
        assert got.kinds == kinds


def work_of(got):
    records = [record for record in got.run.traces[0].records if isinstance(record, Instruction)]
    return next(record.work for record in records if record.op.name.startswith("adv."))


@pytest.mark.parametrize("options", [{}, {"data_format_nz": True}, {"basic_block": True}])
def test_less_scratch_costs_more_calls_for_the_same_exponentials(options):
    small, large = (work_of(softmax((32, 256), HALF, tmp=tmp, compute=False, **options)) for tmp in (5440, 65536))
    assert sum(work.calls for work in small) > sum(work.calls for work in large)
    for sequence in (small, large):
        assert sum(w.repeats * w.calls for w in sequence if w.op.name == "exp") >= 32 * 256 // 64
    assert sum(w.repeats * w.calls for w in large if w.op.name == "exp") == 32 * 256 // 64


def test_float_flash_v2_as_a_basic_block_rescales_the_earlier_sum_in_place():
    shape, blocks = adv.SoftMaxShapeInfo(8, 64, 8, 64), np.ones((8, 8), np.float32)
    tensors = dict.fromkeys(["sum", "max", "scale", "in_sum", "in_max"], blocks) | {"x": np.ones((8, 64), np.float32)}

    def kinds(basic_block):
        def call(t):
            operands = t.x, t.sum, t.max, t.x, t.scale, t.in_sum, t.in_max
            adv.softmax_flash_v2(*operands, adv.SoftmaxTiling(), shape, is_update=True, is_basic_block=basic_block)

        return launch(call, **tensors).kinds

    assert (kinds(False), kinds(True)) == ([], ["uninitialized"])


@pytest.mark.parametrize(("rows", "lanes"), [(8, 128), (12, 8)])
def test_the_float_grad_front_leaves_the_mask_of_a_last_part_of_eight_rows(rows, lanes):
    shape = adv.SoftMaxShapeInfo(rows, 16, rows, 16)
    tensors = {"x": np.ones((rows, 16), np.float32), "y": np.ones((rows, 8), np.float32)}
    mask = mask_after(lambda t: adv.softmax_grad_front(t.y, t.x, t.x, adv.SoftmaxTiling(), shape_info=shape), **tensors)
    assert mask == 2**lanes - 1
