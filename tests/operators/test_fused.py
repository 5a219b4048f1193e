"""Real fused operators through `tiled`: shared arguments, several results, and what a function closes over."""

import pickle
import types
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from operators.oracle import ENGINES, FLOATS, sample, ulps, wide

import tilemu
from tilemu.kernels import generic
from tilemu.kernels.engines import slabs, walk

both_engines = pytest.mark.parametrize("engine", ENGINES)
X, RESIDUAL, GAMMA = sample((3, 11, 50)), sample((3, 11, 50), seed=1), sample(50, seed=2)


@tilemu.tiled(rows=True)
def add_rms_norm(x, residual, gamma, eps=1e-6):
    total = x.astype(jnp.float32) + residual
    scale = jax.lax.rsqrt(jnp.mean(total * total, axis=-1, keepdims=True) + eps)
    return (total * scale * gamma).astype(x.dtype), scale, total.astype(x.dtype)


def exact_add_rms_norm(x, residual, gamma, eps=1e-6):
    total = wide(x) + wide(residual)
    scale = (np.mean(total * total, axis=-1, keepdims=True) + eps) ** -0.5
    return total * scale * wide(gamma), scale, total


@tilemu.tiled(rows=True)
def rope(x, cos, sin):
    low, high = jnp.split(x, 2, axis=-1)
    return jnp.concatenate([low * cos - high * sin, high * cos + low * sin], axis=-1)


@tilemu.tiled(rows=True)
def interleaved_rope(x, cos, sin):
    even, odd = x[:, 0::2], x[:, 1::2]
    return jnp.stack([even * cos - odd * sin, odd * cos + even * sin], axis=-1).reshape(x.shape)


@tilemu.tiled(rows=True)
def quantize(x):
    scale = jnp.max(abs(x), axis=-1).astype(jnp.float32) / 127
    return jnp.round(x / scale[:, None]).astype(jnp.int8), scale


@pytest.fixture(params=["jax", "emulator", "waves", "slabs"])
def engine_options(request, monkeypatch):
    """The last two are the JAX engine's ways with large arrays. A tile of their own keeps their programs apart."""
    monkeypatch.setattr(
        *{"waves": (walk, "_AT_ONCE"), "slabs": (slabs, "_FROM")}.get(request.param, (walk, "_WAVE")), 0
    )
    return {"waves": {"tile": 3}, "slabs": {"tile": 2}}.get(request.param, {"engine": request.param, "tile": 4})


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_add_rms_norm(dtype, engine_options):
    arguments = [x.astype(dtype) for x in (X, RESIDUAL, GAMMA)]
    results = add_rms_norm(*arguments, eps=0.5, cores=4, **engine_options)
    assert [y.dtype for y in results] == [dtype, np.float32, dtype]
    for y, expected in zip(results, exact_add_rms_norm(*arguments, 0.5), strict=True):
        assert ulps(y, expected) <= (1 if y.itemsize == 2 else 5)


def test_rope_with_angles_that_the_heads_share(engine_options):
    x, angles = sample((2, 7, 3, 20)), sample((7, 1, 10), seed=1)
    turned = partial(np.multiply, np.exp(1j * angles))
    z = turned(x[..., :10] + 1j * x[..., 10:])
    y = rope(x, np.cos(angles), np.sin(angles), cores=5, **engine_options)
    np.testing.assert_allclose(y, np.concatenate([z.real, z.imag], -1), atol=1e-5)
    y = interleaved_rope(x, np.cos(angles), np.sin(angles), cores=5, **engine_options)
    np.testing.assert_allclose(y.view(np.complex64), turned(x.view(np.complex64)), atol=1e-5)


def test_per_token_quantisation(engine_options):
    x = X.astype(np.float16)
    q, scale = quantize(x, cores=4, **engine_options)
    assert (q.dtype, scale.shape) == (np.int8, (3, 11))
    np.testing.assert_allclose(scale, abs(wide(x)).max(-1) / 127, rtol=1e-6)
    assert abs(q - wide(x) / scale[..., None]).max() <= 0.5001
    back = tilemu.tiled(jnp.multiply, rows=True)(q, scale[..., None], cores=4, **engine_options)
    np.testing.assert_array_equal(back, q * scale[..., None])


@both_engines
@pytest.mark.parametrize("alpha", [2, 2.0, np.float64(2), np.float16(2), np.array([2], np.float16), jnp.float16(2)])
def test_scalars_leave_the_type_alone(alpha, engine):
    x = X.astype(np.float16)
    with tilemu.capture() as runs:
        y = tilemu.tiled(lambda alpha, x: alpha * x)(alpha, x, engine=engine)
    assert (y.dtype, len(runs)) == (np.float16, engine == "emulator")
    np.testing.assert_array_equal(y, 2 * x)


def test_a_new_scalar_needs_no_new_trace():
    traces = []
    scaled = tilemu.tiled(lambda x, alpha: traces.append(x.shape) or x * alpha)
    scaled(X, 1.0)
    count = len(traces)
    for engine in ENGINES:
        np.testing.assert_array_equal(scaled(X, 0.25, engine=engine), X / 4)
    assert len(traces) == count


@both_engines
def test_fixed_arguments_and_named_results(engine):
    @tilemu.tiled(rows=True)
    def centre(x, bias, *, mode):
        middle = getattr(x, mode)(-1, keepdims=True)
        return {"y": x - middle if bias is None else x - middle + bias, "middle": middle[:, 0]}

    found = centre(X, None, mode="max", engine=engine)
    np.testing.assert_array_equal(found["middle"], X.max(-1))
    found = centre(X, bias=GAMMA[None, None], mode="min", engine=engine)
    np.testing.assert_allclose(found["y"], X - X.min(-1, keepdims=True) + GAMMA, atol=1e-6)
    with pytest.raises(TypeError, match="partial"):
        tilemu.tiled(lambda x, limit: x if limit > 0 else -x)(X, 1.0, engine=engine)


@both_engines
@pytest.mark.parametrize("shape", [(7, 9), (9, 9), (2, 7, 9), (9, 9, 9)])
def test_a_value_for_each_row_beside_one_for_each_column(shape, engine):
    x, scale, gamma = sample(shape), sample(shape[:-1], seed=1), sample(9, seed=2)
    y = tilemu.tiled(lambda x, scale, gamma: x * scale[:, None] + gamma, rows=True)(x, scale, gamma, engine=engine)
    np.testing.assert_allclose(y, x * scale[..., None] + gamma, atol=1e-5)


@both_engines
def test_many_arguments_share_the_events_of_the_queues(engine):
    y = tilemu.tiled(lambda *x: sum(x), rows=True)(*[X] * 8, *[GAMMA] * 9, engine=engine, tile=2, cores=1)
    np.testing.assert_allclose(y, 8 * X + 9 * GAMMA, atol=1e-4)


@both_engines
@pytest.mark.parametrize("shape", [(50,), (1, 50), (0, 50)])
def test_one_row_or_none(shape, engine):
    x = sample(shape)
    for y, expected in zip(add_rms_norm(x, x, GAMMA, engine=engine), exact_add_rms_norm(x, x, GAMMA), strict=True):
        assert ulps(y, expected) <= 5


def test_float64_runs_on_the_ai_cpu():
    arguments = wide(X), wide(GAMMA), 0.1
    np.testing.assert_array_equal(tilemu.tiled(lambda x, g, a: x * g + a, rows=True)(*arguments), wide(X) * GAMMA + 0.1)


def test_a_weight_for_each_column_counts_once_in_the_ub():
    def run(function, *others):
        with tilemu.capture() as runs:
            tilemu.tiled(function, rows=True)(np.ones((9, 64), np.float32), *others, engine="emulator", tile=2, cores=1)
        return runs[0]

    plain, weighted = run(jnp.multiply, 2.0), run(jnp.multiply, np.ones(64, np.float32))
    assert (plain.ub_bytes, weighted.ub_bytes) == (4 * 2 * 256, 4 * 2 * 256 + 256)
    for engine in ENGINES:
        with pytest.raises(tilemu.KernelError, match="ub-overflow"):
            tilemu.tiled(lambda x, table: x * table[0], rows=True)(X, np.ones(60_000, np.float32), engine=engine)


def test_rows_that_do_not_line_up_are_named():
    with pytest.raises(ValueError, match=r"\(3, 11, 50\) and \(3, 10, 50\)"):
        add_rms_norm(X, RESIDUAL[:, :10], GAMMA)
    with pytest.raises((TypeError, ValueError), match="49"):
        add_rms_norm(X, RESIDUAL, GAMMA[1:])


@both_engines
def test_several_outs_in_place(engine):
    x, residual, scale = X.copy(), RESIDUAL.copy(), np.empty((3, 11, 1), np.float32)
    add_rms_norm(x, residual, GAMMA, out=(x, scale, residual), engine=engine)
    for y, expected in zip((x, scale, residual), exact_add_rms_norm(X, RESIDUAL, GAMMA), strict=True):
        assert ulps(y, expected) <= 5
    with pytest.raises(ValueError, match="3 results"):
        add_rms_norm(X, RESIDUAL, GAMMA, out=x, engine=engine)


@both_engines
def test_transforms(engine):
    def loss(function, *arguments):
        y, scale, _ = function(*arguments)
        return (y * RESIDUAL).sum() + scale.sum()

    ours, arguments = partial(add_rms_norm, engine=engine, tile=4, cores=2), (X, RESIDUAL, GAMMA, 0.5)
    expected = jax.grad(partial(loss, add_rms_norm.__wrapped__), range(4))(*arguments)
    for found, wanted in zip(jax.jit(jax.grad(partial(loss, ours), range(4)))(*arguments), expected, strict=True):
        np.testing.assert_allclose(found, wanted, rtol=1e-4, atol=1e-4)
    assert ulps(jax.vmap(ours, (0, 0, None))(X, RESIDUAL, GAMMA)[0], exact_add_rms_norm(X, RESIDUAL, GAMMA)[0]) <= 5
    gradient = jax.grad(lambda x: quantize(x, engine=engine)[1].sum())(X)
    assert (np.count_nonzero(gradient, axis=-1) == 1).all()


def test_a_rule_for_the_gradient_is_kept():
    straight_through = jax.custom_vjp(jnp.floor)
    straight_through.defvjp(lambda x: (jnp.floor(x), None), lambda _, g: (g,))
    assert (jax.grad(lambda x: tilemu.tiled(lambda x: 2 * straight_through(x))(x).sum())(X) == 2).all()


def test_padding_stays_out_of_the_gradient_of_a_closure():
    x = abs(X)
    gradient = jax.grad(lambda w: tilemu.tiled(lambda x: w * jnp.log(x))(x, tile=96, cores=3).sum())(2.0)
    assert gradient == pytest.approx(np.log(x).sum(), rel=1e-4)


class Layer:
    def __init__(self, weight):
        self.weight = weight

    @tilemu.tiled(rows=True)
    def scale(self, x):
        return x * self.weight


def through_a_module(weight):
    module = types.ModuleType("model")
    module.weight = weight
    return lambda x: x * module.weight


CLOSURES = {
    "direct": lambda w: lambda x: x * w,
    "computed by NumPy": lambda w: lambda x: x * (2 * w) / 2,
    "one element": lambda w: lambda x: x * float(w[0]),
    "default": lambda w: lambda x, w=w: x * w,
    "partial": lambda w: partial(jnp.multiply, w),
    "jitted": lambda w: jax.jit(lambda x: x * w),
    "attribute": lambda w: partial(Layer.scale.function, Layer(w)),
    "module": through_a_module,
    "beside much else": lambda w: partial(lambda held, x: x * held[-1], [*range(5000), w]),
}


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("kind", CLOSURES)
def test_both_engines_see_an_array_as_it_is_now(kind, dtype):
    weight = np.ones(50, dtype)
    operator = tilemu.tiled(CLOSURES[kind](weight), rows=True)
    for value, engines in [(2, ENGINES[:1]), (4, ENGINES[::-1]), (2, ENGINES)]:
        weight[:] = value
        for engine in engines:
            np.testing.assert_array_equal(operator(X, engine=engine), X * value)


def test_a_method_and_a_rebound_name():
    layer = Layer(2.0)
    np.testing.assert_array_equal(layer.scale(X), 2 * X)
    layer.weight = GAMMA
    np.testing.assert_array_equal(layer.scale(X), GAMMA * X)


def test_each_tile():
    whole = add_rms_norm(X, RESIDUAL, GAMMA)
    tiles = list(tilemu.each_tile(add_rms_norm, X, RESIDUAL, GAMMA, tile=4, cores=2))
    assert [len(tile.input[0]) for tile in tiles] == [4, 4, 4, 4, 1, 4, 4, 4, 4]
    for tile in tiles:
        parts = (X[tile.index], RESIDUAL[tile.index], GAMMA, *(y[tile.index] for y in whole))
        for found, expected in zip(tile.input + tile.output, parts, strict=True):
            np.testing.assert_allclose(found, expected, rtol=1e-6)


def test_explore():
    space = {"tile": [1, 3, 200], "cores": [1, 7], "buffers": [1, 2]}
    sweep = tilemu.explore(add_rms_norm, space, shape=[(100, 512), (100, 512), (512,)], dtype="half")
    assert {(row["tile"], row.fault.kind) for row in sweep.illegal} == {(200, "ub-overflow")}
    for row in sweep.legal:
        with tilemu.capture(compute=False):
            assert generic.launch(row.plan).estimate().task_us == pytest.approx(row.task_us)
    x = sample((100, 512), np.float16)
    with tilemu.capture() as runs:
        add_rms_norm(x, x, x[0], engine="emulator", **sweep.best.point)
    assert runs[0].estimate().task_us == pytest.approx(sweep.best.task_us)
    assert pickle.loads(pickle.dumps(sweep.best.plan)).ub_bytes == sweep.best.ub_bytes


def test_explore_with_one_shape_and_the_default_space():
    assert "quantize of 64 x 256 float16" in str(tilemu.explore(quantize, shape=(64, 256), dtype="half"))
    assert tilemu.explore(tilemu.tiled(lambda a, b: a * jnp.tanh(b)), shape=9000, dtype="float").best.task_us > 0
    with pytest.raises(TypeError, match="shape="):
        tilemu.explore(quantize)
