"""A call set up as the vendor's manual says, with any scratch from the minimum on, has no error."""

import numpy as np
from adv.harness import fresh, launch, random
from hypothesis import given, settings
from hypothesis import strategies as st

from tilemu import tiling
from tilemu.asc import adv

HALF, FLOAT = np.float16, np.float32
APIS = ["softmax", "log_softmax", "simple_softmax", "softmax_flash_v2", "softmax_grad"]


@settings(max_examples=300)
@given(
    api=st.sampled_from(APIS),
    ori=st.tuples(st.integers(1, 40), st.integers(1, 130)),
    types=st.sampled_from([(HALF, HALF), (FLOAT, FLOAT), (HALF, FLOAT)]),
    soc=st.sampled_from(["310P", "910B1", "950"]),
    extra=st.sampled_from([0, 700, 20000]),
    flags=st.tuples(*[st.booleans()] * 4),
)
def test_a_call_by_the_manual_has_no_error(api, ori, types, soc, extra, flags):
    (nz, on_host, variant, compute), (dtype, stat) = flags, types
    stat = dtype if api in ("log_softmax", "softmax_grad") else stat
    shape = tiling.round_up(ori[0], 16 if nz else 1), tiling.round_up(ori[1], 16)
    options = {"softmax_grad": {"front": variant}, "softmax_flash_v2": {"update": variant, "stat_dtype": stat}}
    options = options.get(api, {})
    tmp = tiling.tmp_size(api, shape, dtype, soc, **options)[0] + extra
    plan, info = adv.SoftmaxTiling(), adv.SoftMaxShapeInfo(*shape, *ori)
    if on_host and soc != "950":
        rule = getattr(tiling, f"{api.removeprefix('simple_')}_tiling")
        plan = rule(shape, dtype if options else stat, tmp, **options)

    def call(t):
        if api == "softmax_grad":
            adv.softmax_grad(t.row if variant else t.dst, t.x, t.x, plan, t.tmp, variant, False, nz, info)
        elif api == "softmax_flash_v2":
            tensors = t.dst, t.sum, t.max, t.x, t.row, t.sum, t.max
            adv.softmax_flash_v2(*tensors, plan, info, t.tmp, is_update=variant, is_data_format_nz=nz)
        else:
            getattr(adv, api)(t.dst, t.sum, t.max, t.x, plan, t.tmp, data_format_nz=nz, shape_info=info)

    def blocks(dtype):
        return np.ones((shape[0], 32 // np.dtype(dtype).itemsize), dtype)

    tensors = {"x": random(shape, dtype), "dst": fresh(shape, dtype), "row": blocks(dtype)}
    store = ["row"] if api == "softmax_grad" and variant else ["dst", "sum", "max", "row"]
    got = launch(call, sum=blocks(stat), max=blocks(stat), **tensors, store=store, tmp=tmp, soc=soc, compute=compute)
    # The one exception: without a tiling, the library asserts here at its own minimum.
    asserts = (api, dtype, nz, variant, on_host, extra) == ("softmax_grad", FLOAT, True, True, False, 0)
    errors = [fault.kind for fault in got.run.errors]
    assert errors == ["tmp-too-small"] * (asserts and soc != "950"), got.text
