"""The vendor's system-test cases and worked examples."""

import csv
import json
import math

import numpy as np
import pytest
from operators.oracle import ENGINES, UNARY, assert_accurate

import tilemu
from tilemu.emulator.dtypes import as_dtype

CHECKED = 20_000  # elements of a case that are compared with float64; the operator runs on all


def case_input(case, rng):
    shape, dtype = tuple(map(int, case["shape"].split("x"))), as_dtype(case["dtype"])
    count = min(math.prod(shape), CHECKED - 3)
    specials = [float(value) for value in case["special_values"].split()]
    if case["distribution"] == "constant":
        values = np.resize(specials, count)
    elif case["distribution"] == "normal":
        mean, std = (rng.uniform(float(case[f"{key}_low"]), float(case[f"{key}_high"])) for key in ("mean", "std"))
        values = rng.normal(mean, std, count)
    else:
        low = max(float(case["low"]), 0 if dtype.kind in "ub" else -math.inf)
        values = np.append(specials, rng.uniform(low, float(case["high"]), count))
    return np.resize((values.round() if dtype.kind in "iub" else values).astype(dtype), shape)


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("name", UNARY)
def test_operator_cases(name, engine, reference):
    with open(reference / "operator_cases.csv") as file:
        cases = [case for case in csv.DictReader(file) if case["op"] == name]
    assert cases
    rng = np.random.default_rng(0)
    for case in cases:
        x = case_input(case, rng)
        attributes = {key: float(case[key]) for key in ("base", "scale", "shift") if case[key]}
        y = getattr(tilemu, name)(x, engine=engine, **attributes)
        assert (y.shape, y.dtype) == (x.shape, np.float32 if x.dtype.kind in "iub" else x.dtype), case
        picked = np.linspace(0, x.size - 1, min(x.size, CHECKED)).astype(int)
        assert_accurate(name, x.ravel()[picked], y.ravel()[picked], **attributes)


EXAMPLES = {
    **{name: (name, {}) for name in (*UNARY, "softmax")},
    "ln": ("log", {}),
    "adv_exp": ("exp", {}),
    "log2": ("log", {"base": 2}),
    "log10": ("log", {"base": 10}),
    "log_softmax": ("log_softmax", {"base": 10}),
}


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("api", EXAMPLES)
def test_worked_examples(api, engine, reference):
    lines = (reference / "doc_examples.jsonl").read_text(encoding="utf-8").splitlines()
    (example,) = [example for example in map(json.loads, lines) if example["api"] == api]
    (name, options), src, dst = EXAMPLES[api], example["inputs"]["src"], example["outputs"]["dst"]
    x = np.array(src["data"], src["dtype"]).reshape(src["shape"])
    expected = np.array(dst["data"], dst["dtype"]).reshape(dst["shape"])
    y = getattr(tilemu, name)(x, engine=engine, **options)
    np.testing.assert_allclose(y.astype(float), expected, rtol=example["rtol"], atol=example["atol"])
