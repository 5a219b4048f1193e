import pickle
from collections import Counter
from types import SimpleNamespace

import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from operators.oracle import ENGINES, FLOATS, SOFTMAXES, UNARY, assert_accurate, sample, ulps

import tilemu
from tilemu import tiling
from tilemu.emulator.chips import CHIPS
from tilemu.emulator.records import MTE3, Instruction
from tilemu.kernels import generic
from tilemu.kernels.plan import plan

pytestmark = pytest.mark.filterwarnings("error")
chips, floats = st.sampled_from(CHIPS), st.sampled_from(FLOATS)


def maybe(strategy):
    return st.none() | strategy


@st.composite
def plans(draw):
    name, chip = draw(st.sampled_from(UNARY + SOFTMAXES)), draw(chips)
    knobs = {"cores": draw(maybe(st.integers(1, chip.cores))), "buffers": draw(maybe(st.integers(1, 3)))}
    if name in UNARY:
        shape = (draw(st.integers(1, 200_000)),)
        knobs["tile"] = draw(maybe(st.integers(8, 200).map(lambda blocks: 16 * blocks)))
    else:
        columns = draw(st.integers(1, 700) | st.integers(1, 70_000))
        shape = (draw(st.integers(1, max(3, 100_000 // (columns + 200)))), columns)
        knobs["layout"] = draw(st.sampled_from(["ND", "NZ"]))
        knobs["tile"] = draw(maybe(st.integers(1, 7))) if not 700 < columns < 30_000 else None
    knobs["scratch"] = draw(maybe(st.integers(10_000, 40_000))) if not 700 < shape[-1] < 50_000 else None
    return plan(name, shape, draw(floats), soc=chip, **knobs)


def stores_per_byte(run, size):
    counts = np.zeros(size, int)
    for records, offsets in run.traces:
        copies = [record for record in records if isinstance(record, Instruction) and record.gm]
        for record, offset in zip(copies, offsets, strict=True):
            if record.pipe == MTE3:
                counts[record.gm.footprint.offsets() + offset] += 1
    return counts


@settings(max_examples=120)
@given(plans())
def test_every_plan_fits_stores_each_element_once_and_is_right(chosen):
    x = sample(chosen.shape, chosen.out_dtype)
    arranged = tiling.to_nz if chosen.layout == "NZ" else np.asarray
    y = np.zeros_like(arranged(x))
    generic.check(chosen)
    run = generic.launch(pickle.loads(pickle.dumps(chosen)), arranged(x), y)
    assert (run.faults, run.cores, run.ub_bytes) == ([], chosen.cores, chosen.ub_bytes)
    assert run.ub_bytes <= chosen.chip.ub_bytes
    stores = stores_per_byte(run, y.nbytes).reshape(*y.shape, -1)
    assert stores.max() == stores[arranged(np.ones(x.shape)) > 0].min() == 1
    assert_accurate(chosen.op.name, x, tiling.from_nz(y, x.shape) if chosen.layout == "NZ" else y)


@settings(max_examples=25)
@given(
    st.sampled_from(UNARY + SOFTMAXES),
    st.tuples(st.integers(1, 60), st.integers(1, 300)),
    floats,
    st.integers(1, 20),
    st.integers(1, 48),
)
def test_results_depend_on_no_knob_and_the_engines_agree(name, shape, dtype, tile, cores):
    operator, x = getattr(tilemu, name), sample(shape, dtype)
    knobs = {"tile": tile if name in SOFTMAXES else 48 * tile, "cores": cores}
    results = [operator(x, engine=engine) for engine in ENGINES]
    for engine, y in zip(ENGINES, results, strict=True):
        assert operator(x, engine=engine, **knobs).tobytes() == y.tobytes()
    if name in SOFTMAXES:
        z = operator(tiling.to_nz(x), layout="NZ", shape=shape, engine="emulator", **knobs)
        assert tiling.from_nz(z, shape).tobytes() == results[1].tobytes()
    apart = ulps(results[0], results[1].astype(float), floor=name == "log_softmax")
    assert apart <= (1 if dtype.itemsize == 2 else 8)


@pytest.mark.parametrize(
    ("name", "shape", "tile", "kind"),
    [
        ("exp", 100_000, 100, "misaligned"),
        ("atan", 100, 2**14, "ub-overflow"),
        ("asinh", 100, 2**28, "ub-overflow"),
        ("log_softmax", (512, 1024), 64, "ub-overflow"),
        ("softmax", (4, 151_936), 10**6, "ub-overflow"),
    ],
)
def test_an_illegal_tile_is_the_same_error_on_both_engines(name, shape, tile, kind):
    messages = set()
    for engine in ENGINES * 2:  # the second time from the cache
        with pytest.raises(tilemu.KernelError) as caught:
            getattr(tilemu, name)(np.ones(shape, np.float32), tile=tile, engine=engine)
        assert caught.value.fault.kind == kind
        messages.add(str(caught.value))
    assert len(messages) == 1


def test_the_chip_decides_what_fits():
    x = sample(100)
    assert_accurate("exp", x, tilemu.exp(x, tile=14_336, soc="950"))
    with pytest.raises(tilemu.KernelError, match="ub-overflow"):
        tilemu.exp(x, tile=14_336)


def test_a_failed_call_leaves_out_as_it_was():
    out = np.ones(4096, np.float32)
    with pytest.raises(tilemu.KernelError), tilemu.capture(budget=100):
        tilemu.exp(sample(4096), tile=64, out=out, engine="emulator")
    assert (out == 1).all()


def test_capture_sees_the_emulator_and_not_the_pre_check():
    x = sample((7, 33))
    with tilemu.capture(soc="310P", on_fault="collect", budget=10**4) as runs:
        tilemu.softmax(x, engine="emulator", cores=3)
        tilemu.softmax(x, engine="emulator", soc="950")
        tilemu.softmax(x, cores=47, tile=3)
        with pytest.raises(tilemu.KernelError):
            tilemu.softmax(x, tile=10**4)
    assert [(run.chip.name, run.cores) for run in runs] == [("Ascend310P", 3), ("Ascend950", 1)]


def test_no_result_is_made_up_without_compute():
    x, out = sample(100), np.ones(100, np.float32)
    with tilemu.capture(compute=False) as runs:
        assert np.isnan(tilemu.exp(x, engine="emulator")).all()
        assert (tilemu.exp(x, engine="emulator", out=out[::-1]) == 1).all()
        assert_accurate("exp", x, tilemu.exp(x))
    assert len(runs) == 2


def test_the_pre_check_takes_a_few_tiles_however_many_there_are(monkeypatch):
    calls, compute = [], generic.compute
    monkeypatch.setattr(generic, "compute", SimpleNamespace(issue=lambda *args: calls.append(compute.issue(*args))))
    generic.check(plan("exp", 2**31 - 1, "half", tile=64))
    generic.check(plan("softmax", (3, 2**29), "half"))
    assert 2 <= len(calls) <= 10


@pytest.mark.parametrize("layout", ["ND", "NZ"])
def test_rows_per_step_come_from_the_softmax_tiling(layout):
    chosen = plan("softmax", (4096, 128), "float", tile=60, scratch=16_384, layout=layout)
    if layout == "ND":
        assert chosen.tiling == tiling.softmax_tiling((60, 128), "float", 16_384)
    else:
        assert chosen.tiling == tiling.kernel_softmax_tiling((60, 128), "float", 16_384, "NZ")
    assert chosen.step == chosen.tiling.split_m


def test_too_little_scratch_is_a_fault():
    for chosen in (plan("softmax", (8, 1024), "half", scratch=512), plan("atan", 999, "float", scratch=0)):
        with tilemu.capture(compute=False, on_fault="collect"):
            assert [fault.kind for fault in generic.launch(chosen).faults] == ["tmp-too-small"]


def test_padding_waste():
    assert plan("softmax", (64, 1000), "float").padding_waste == 0
    assert plan("softmax", (64, 1000), "float", layout="NZ").padding_waste == pytest.approx(8 / 1008)
    assert plan("exp", 12, "half").padding_waste == 0.25


def vector_work(operator, x, **options):
    with tilemu.capture(compute=False) as runs:
        operator(x, engine="emulator", cores=1, **options)
    repeats = Counter()
    for record in runs[0].traces[0].records:
        for work in getattr(record, "work", ()):
            repeats[work.op.name] += work.repeats * work.calls
    return repeats


def test_cost_is_what_the_chip_would_run():
    x = np.ones(640, np.float32)
    assert vector_work(tilemu.exp, x) == {"exp": 10}
    assert vector_work(tilemu.log, x.astype(np.float16), scale=2, shift=1) == {
        "cast": 20,
        "muls": 10,
        "adds": 10,
        "ln": 10,
    }
    assert vector_work(tilemu.tiled(lambda a: jnp.sqrt(a * a + 1)), x) == {"mul": 10, "adds": 10, "sqrt": 10}
    work = vector_work(tilemu.log_softmax, np.ones((8, 256), np.float32))
    assert (work["exp"], work["sub"], work["max"], work["whole_reduce_sum"], work["ln"]) == (32, 64, 24, 8, 1)


def test_scratch_is_the_temporaries_alive_at_once():
    def ub_bytes(function):
        with tilemu.capture(compute=False) as runs:
            tilemu.tiled(function)(np.ones(64, np.float32), engine="emulator")
        return runs[0].ub_bytes

    queues = 4 * 256
    assert ub_bytes(lambda x: jnp.exp(x + 1) * 2) == queues
    assert ub_bytes(lambda x: (x + 1) * ((x + 2) * (x + 3))) == queues + 2 * 256
