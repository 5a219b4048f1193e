"""The vendor's worked examples for the basic instructions."""

import json

import numpy as np
import pytest
from harness import barrier, in_ub, launch, local

from tilemu import asc
from tilemu.emulator.dtypes import as_dtype

RENAMED = {"and": "bitwise_and", "or": "bitwise_or", "not": "bitwise_not", "mul_add_relu": "fused_mul_add_relu"}
LANEWISE = (
    "abs add sub mul div max min adds muls maxs mins exp ln sqrt relu reciprocal rsqrt leaky_relu and or not "
    "shift_left shift_right add_relu sub_relu add_relu_cast sub_relu_cast mul_cast axpy fused_mul_add "
    "mul_add_relu mul_add_dst add_deq_relu duplicate create_vec_index"
).split()
NOT_IN_PYASC = {"reduce_data_block-4"}  # it needs saturation mode


def lanewise(api, p, t):
    if "deq_scale" in p:
        asc.set_deq_scale(p["deq_scale"])
    operands = [t[name] for name in ("dst", "src", "src0", "src1") if name in t]
    operands += [p[name] for name in ("scalar", "first_value") if name in p]
    strides = {name: value for name, value in p.items() if name.endswith("_stride")}
    form = [p["count"]] if "count" in p else [p["mask"], p["repeat_time"], asc.BinaryRepeatParams(**strides)]
    getattr(asc, RENAMED.get(api, api))(*operands, *form)
    if api == "add_deq_relu":  # the library overwrites its sources, and all tensors are stored
        for source in operands[1:]:
            asc.duplicate(source, 0, source.get_size())


def cast(api, p, t):
    dst, src = (t[name].reinterpret_cast(asc.int4) if name in t["int4"] else t[name] for name in ("dst", "src"))
    asc.cast(dst, src, asc.RoundMode[p["round_mode"]], 2 if t["int4"] else p["count"])


def cast_dequant(api, p, t):
    info = asc.VdeqInfo([p["scale"]] * 16, [p["offset"]] * 16, [False] * 16)
    asc.set_deq_scale(local(asc.uint64, 65536, 16), info)
    asc.cast_deq(t["dst"], t["src"], p["count"], p["is_vec_deq"], p["half_block"])


def compare(api, p, t):
    mode = asc.CMPMODE[p["cmp_mode"]]
    if api == "compares":
        asc.compare_scalar(t["dst"], t["src"], p["scalar"], mode, p["count"])
    elif p.get("to_register"):
        asc.compare(t["src0"], t["src1"], mode, p["mask"], asc.BinaryRepeatParams())
        asc.get_cmp_mask(t["cmp_mask"])
    else:
        asc.compare(t["dst"], t["src0"], t["src1"], mode, 64)


def select(api, p, t):
    asc.select(t["dst"], t["sel_mask"], t["src0"], t.get("src1") or p["scalar"], asc.SelMode[p["sel_mode"]], p["count"])


def gather_mask(api, p, t):
    params = asc.GatherMaskParams(*(p[name] for name in asc.GatherMaskParams._fields))
    asc.gather_mask(t["dst"], t["src0"], p["src1_pattern"], p["reduce_mode"], p["mask"], params)
    t["rsvd_cnt"].set_value(0, asc.get_gather_mask_remain_count())


def reduce_groups(api, p, t):
    call = getattr(asc, f"{'block' if 'block' in api else 'pair'}_reduce_{p['reduce_type'].lower()}")
    call(t["dst"], t["src"], p["repeat_time"], p["mask"], p["dst_rep_stride"], p["src_blk_stride"], p["src_rep_stride"])


def reduce_sum(api, p, t):
    asc.reduce_sum(t["dst"], t["src"], local(asc.half, 65536, 128), **p)


def sort(api, p, t):
    records, tmp = local(asc.half, 65536, 512), local(asc.half, 70016, 512)
    if api == "sort":
        asc.sort(records, t["value"], t["index"], tmp, p["repeat_time"], p["is_full_sort"])
    else:
        asc.sort32(tmp, t["value"], t["index"], 4)
        lists = asc.MrgSortSrcList(asc.half, *(tmp[128 * i :] for i in range(4)))
        asc.mrg_sort(records, lists, p["element_counts"], [0] * 4, p["valid_bit"], p["repeat_time"])
    for i in range(128):
        t["value"].set_value(i, records.get_value(4 * i))
        t["index"].set_value(i, records.reinterpret_cast(asc.uint32).get_value(2 * i + 1))


def to_5hd(api, p, t):
    row = 32 // t["src"].dtype.sizeof()
    asc.trans_data_to_5hd(
        *([t[name][row * i :] for i in range(16)] for name in ("dst", "src")), asc.TransDataTo5HDParams(**p)
    )


def bilinear(api, p, t):
    operands = (t[name] for name in ("dst", "src0", "src0_offset", "src1"))
    asc.bilinear_interpolation(*operands, **p, shared_tmp_buffer=local(asc.uint8, 65536, 16896))


DRIVERS = {
    **dict.fromkeys(LANEWISE, lanewise),
    **dict.fromkeys(["compare", "compares"], compare),
    **dict.fromkeys(["reduce_data_block", "reduce_pair_elem"], reduce_groups),
    **dict.fromkeys(["sort", "adv_mrg_sort"], sort),
    **{driver.__name__: driver for driver in (cast, cast_dequant, select, gather_mask, reduce_sum)},
    "trans_data_to_5hd": to_5hd,
    "bilinear_interpolation": bilinear,
    "brcb": lambda api, p, t: asc.brcb(t["dst"], t["src"], p.pop("repeat_time"), asc.BrcbRepeatParams(**p)),
    "gather": lambda api, p, t: asc.gather(t["dst"], t["src"], t["src_offset"], p["src_base_addr"], p["count"]),
    "gatherb": lambda api, p, t: asc.gatherb(
        t["dst"], t["src"], t["offset"], p.pop("repeat_time"), asc.GatherRepeatParams(**p)
    ),
    "transpose": lambda api, p, t: asc.transpose(t["dst"], t["src"]),
}
COPIES = {"data_copy": asc.DataCopyParams, "data_copy_nd2nz": asc.Nd2NzParams, "data_copy_nz2nd": asc.Nz2NdParamsFull}


def values(entry):
    return np.array([0 if value is None else float(value) for value in entry["data"]]).astype(as_dtype(entry["dtype"]))


def run_in_ub(example):
    entries = example["outputs"] | example["inputs"]
    packed = {name for name, entry in entries.items() if entry["dtype"] == "int4"}
    arrays = {}
    for name, entry in entries.items():
        given = values(entry) if name in example["inputs"] else np.zeros(len(entry["data"]), as_dtype(entry["dtype"]))
        given = given.astype(np.int8) & 15 if name in packed else given
        arrays[name] = np.concatenate([given, np.zeros(128, given.dtype)])

    def body(*tensors):
        DRIVERS[example["api"]](example["api"], example["params"], dict(zip(arrays, tensors, strict=True), int4=packed))

    results = dict(zip(arrays, in_ub(body, *arrays.values()), strict=True))
    return {name: result << 4 >> 4 if name in packed else result for name, result in results.items()}


def run_copy(example):
    params, src = dict(example["params"]), values(example["inputs"]["src"])
    route, dst = params.pop("route"), np.zeros_like(src)
    form = params.get("count") or COPIES[example["api"]](*params.values())

    def body(src_gm, dst_gm):
        first, second = local(src.dtype, 0, src.size), local(src.dtype, 8192, src.size)
        for hop, to, source in (("gm_to_ub", first, src_gm), ("ub_to_ub", second, first), ("ub_to_gm", dst_gm, second)):
            asc.data_copy(to, source, form if hop == route else src.size)
            barrier()

    assert not launch(body, src, dst).faults
    return {"dst": dst}


@pytest.mark.parametrize("api", [*DRIVERS, *COPIES])
def test_worked_examples(reference, api):
    examples = [json.loads(line) for line in (reference / "doc_examples.jsonl").read_text("utf-8").splitlines()]
    examples = [example for example in examples if example["api"] == api and example["id"] not in NOT_IN_PYASC]
    assert examples
    for example in examples:
        results = (run_copy if api in COPIES else run_in_ub)(example)
        for name, entry in example["outputs"].items():
            printed = [index for index, value in enumerate(entry["data"]) if value is not None]
            got, expected = (array[printed].astype(np.float64) for array in (results[name], values(entry)))
            np.testing.assert_allclose(got, expected, example["rtol"], example["atol"], err_msg=example["id"])
