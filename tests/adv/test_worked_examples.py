"""The vendor's worked examples of every API that `asc.adv` has."""

import json

import numpy as np
from adv.harness import clean, fresh

import tilemu
from tilemu import asc, tiling
from tilemu.asc import adv
from tilemu.kernels.adv.functions import FUNCTIONS

OWN = adv.SoftmaxTiling()


def shape_info(p):
    return adv.SoftMaxShapeInfo(p["src_m"], p["src_k"], p["ori_src_m"], p["ori_src_k"])


def with_statistics(api):
    return lambda t, p: api(t.dst, t.sum, t.max, t.src, OWN, shape_info=shape_info(p))


def power(t, p):
    adv.power(t.dst, p.get("scalar_base") or t.src0, p.get("scalar_exponent") or t.src1, p["count"])


CALLS = {
    **{name: lambda t, p, name=name: getattr(asc.adv, name)(t.dst, t.src, p["count"]) for name in FUNCTIONS},
    **{name: with_statistics(getattr(adv, name)) for name in ("softmax", "log_softmax", "simple_softmax")},
    "adv_axpy": lambda t, p: adv.axpy(t.dst, t.src, p["scalar"], p["count"]),
    "adv_exp": lambda t, p: adv.exp(t.dst, t.src, p["count"], p["taylor_expand_level"]),
    "power": power,
    "swiglu": lambda t, p: adv.swiglu(t.dst, t.src0, t.src1, p["beta"], None, p["count"]),
    "rms_norm": lambda t, p: adv.rmsnorm(
        t.dst, t.src, t.gamma, p["epsilon"], tiling.rmsnorm_tiling(t.src.shape, t.src.dtype, 4096)
    ),
    "softmax_grad": lambda t, p: adv.softmax_grad(
        t.dst, t.grad, t.src, OWN, is_front=p["is_front"], shape_info=shape_info(p)
    ),
    "softmax_grad_front": lambda t, p: adv.softmax_grad_front(t.dst, t.grad, t.src, OWN, shape_info=shape_info(p)),
}


def values(tensor):
    return np.array([float("nan" if x is None else x) for x in tensor["data"]]).reshape(tensor["shape"])


@tilemu.capture(ignore="non-finite")  # some take acosh of values below 1
def test_examples(reference):
    lines = (reference / "doc_examples.jsonl").read_text(encoding="utf-8").splitlines()
    examples = [example for example in map(json.loads, lines) if example["api"] in CALLS]
    assert {example["api"] for example in examples} == CALLS.keys()
    for example in examples:
        api, params, outputs = example["api"], example["params"], example["outputs"]
        tensors = {name: fresh(tensor["shape"], tensor["dtype"]) for name, tensor in outputs.items()}
        if api == "softmax_grad_front":  # the example prints one value of each block
            tensors["dst"] = fresh((params["src_m"], 8), "float32")
        tensors |= {name: values(tensor).astype(tensor["dtype"]) for name, tensor in example["inputs"].items()}
        result = clean(lambda t, api=api, params=params: CALLS[api](t, params), **tensors)
        for name, tensor in outputs.items():
            got = getattr(result, name).astype(np.float64)
            printed = np.array([x is not None for x in tensor["data"]]).reshape(tensor["shape"])
            expected = np.where(printed, values(tensor).astype(tensor["dtype"]), got)
            np.testing.assert_allclose(got, expected, example["rtol"], example["atol"], err_msg=example["id"])
