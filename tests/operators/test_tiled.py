from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from operators.oracle import ENGINES, FLOATS, sample

import tilemu
from tilemu.kernels.user.primitives import PRIMITIVES

both_engines = pytest.mark.parametrize("engine", ENGINES)
X, Y = sample((3, 11, 50)), sample((3, 11, 50), seed=1)
GAIN = sample(50, seed=2)


def rms_norm(x):
    return x * lax.rsqrt(jnp.mean(x * x, axis=-1, keepdims=True) + 1e-6) * GAIN


def bits(x):
    n = lax.bitcast_convert_type(x, np.int32)
    return ((n >> 9 ^ ~n & 77 | n << 30) + lax.shift_right_logical(n, 28)) // 7 % 1000 + lax.div(n, 3)


ELEMENTWISE = {
    "gelu": jax.nn.gelu,
    "exact gelu": lambda x: jax.nn.gelu(x, approximate=False),
    "activations": lambda x: jax.nn.silu(x) + jax.nn.relu(x) + jax.nn.softplus(x) + jax.nn.elu(x),
    "circular": lambda x: jnp.sin(x) + jnp.cos(x) + jnp.tan(x / 20) + jnp.asin(x / 20) + jnp.acos(x / 20),
    "angles": lambda x: jnp.atan(x) + jnp.atan2(x, 2.0) + jnp.asinh(x) + jnp.acosh(x + 20) + jnp.atanh(x / 20),
    "powers": lambda x: x**3 + x**-2 + abs(x) ** 1.5 + jnp.cbrt(x) + jnp.exp2(x) + jnp.sinh(x) + jnp.cosh(x),
    "special": lambda x: lax.erf(x) + lax.erf_inv(x / 20) + lax.lgamma(abs(x)) + jnp.log(jnp.sqrt(x * x)),
    "rounding": lambda x: jnp.floor(x) + jnp.ceil(x) + jnp.round(x) + lax.round(jnp.floor(x) + 0.5) + x % 2,
    "limits": lambda x: jnp.clip(x, -1, 2) + lax.clamp(0.0, x, 1.0) + jnp.sign(x) * jnp.isfinite(x / 0),
    "quantize": lambda x: (x * 50).astype(jnp.int8),
    "predicate": lambda x: (x > 0) & (x <= 2) | (x == 3),
    "bits": bits,
    "table": lambda x: (x[:, None] ** 2 * GAIN[:3]).sum(-1),
    "derivative": jax.vmap(jax.grad(lambda x: x * jnp.tanh(x))),
    "built in": lambda x: tilemu.asinh(tilemu.exp(x, base=2)) + 1,
    "newer primitives": lambda x: jnp.log2(abs(x)) + jnp.sinc(x) + jnp.log10(abs(x)) + jnp.logaddexp2(x, 1),
    "not in the table": lambda x: lax.digamma(abs(x) + 1) + lax.nextafter(x, 0.0) + lax.bessel_i0e(x),
    "loop": lambda x: lax.fori_loop(0, 3, lambda _, root: (root + abs(x) / root) / 2, jnp.ones_like(x)),
    "identity": lambda x: x,
    "constant": jnp.ones_like,
}
ROWS = {
    "rms norm": rms_norm,
    "standardize": jax.nn.standardize,
    "entropy": lambda x: -tilemu.softmax(x) * tilemu.log_softmax(x),
    "softmax": jax.nn.softmax,
    "extremes": lambda x: x - x.min(-1)[:, None] + (x > 6).any(-1)[:, None] + x[:, 3, None],
    "scans": lambda x: jnp.cumsum(x, -1) + lax.cumprod(x / 9, 1, reverse=True) + x[:, ::-1] * jnp.arange(50),
    "pairs": lambda x: (x.reshape(-1, 25, 2) / x[:, ::2, None]).reshape(x.shape) + x[:, np.arange(50) * 7 % 50],
    "all": lambda x: x * (x >= -6).all(-1)[:, None] + lax.slice_in_dim(x, 2, 8, 2, axis=1).prod(-1)[:, None],
    "halves": lambda x: jnp.stack(jnp.split(x, 2, -1)[::-1], -1).reshape(x.shape),
    "stack in front": lambda x: jnp.stack([x, -x, x[:, ::-1]]).max(0) + jnp.cumsum(x.T, 0).T,
    "unstack": lambda x: jnp.concatenate(jnp.unstack(x.reshape(-1, 5, 10).swapaxes(1, 2), axis=1), -1),
    "positions": lambda x: x * (x.argmax(-1) - x.argmin(-1))[:, None],
    "groups": lambda x: (x.reshape(-1, 10) / abs(x.reshape(-1, 10)).max(-1, keepdims=True)).reshape(x.shape),
    "run by jax": lambda x: lax.cummax(x, 1) + jnp.pad(x[:, 1:], ((0, 0), (0, 1))),
    "rotate": lambda x: jnp.concatenate([-x[:, 25:], x[:, :25]], -1),
}


@both_engines
@pytest.mark.parametrize("name", [*ELEMENTWISE, *ROWS])
def test_equals_the_function_on_the_whole(name, engine):
    rows = name in ROWS
    function = (ELEMENTWISE | ROWS)[name]
    y = tilemu.tiled(function, rows=rows)(X, engine=engine, tile=4 if rows else 96, cores=3)
    expected = jax.jit(function)(X.reshape((-1, 50) if rows else -1)).reshape(X.shape)
    assert (type(y), y.dtype) == (np.ndarray, expected.dtype)
    assert not np.shares_memory(X, y)
    np.testing.assert_allclose(y, expected, rtol=2e-5 * (y.dtype.kind == "f"), atol=2e-5)


@both_engines
@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_several_inputs(dtype, engine):
    @tilemu.tiled
    def swiglu(gate, up, keep):
        """Its own words."""
        return jnp.where(keep, jax.nn.silu(gate) * up, 0)

    x, y = X.astype(dtype), Y.astype(dtype)
    z = swiglu(x, y, Y > 0, engine=engine)
    assert (z.dtype, swiglu.__doc__) == (dtype, "Its own words.")
    np.testing.assert_allclose(z.astype(float), X / (1 + np.exp(-X)) * Y * (Y > 0), rtol=0.05, atol=1e-3)
    with pytest.raises(ValueError, match="one shape"):
        swiglu(x, y[0], y, engine=engine)


@both_engines
def test_one_array_twice_and_odd_shapes(engine):
    product = tilemu.tiled(jnp.multiply)
    x = X.copy()
    assert (product(x, x, out=x, engine=engine) == X * X).all()
    assert product(np.float32(3), np.float32(2), engine=engine) == 6
    assert product(0.1, 3, engine=engine) == 0.1 * 3
    assert product(X[:0], X[:0], engine=engine).shape == (0, 11, 50)
    assert product([0.1], [3.0], engine=engine) == 0.1 * 3.0
    assert product([2**40], [3], engine=engine) == 3 * 2**40


@both_engines
def test_transforms(engine):
    operator = tilemu.tiled(rows=True)(rms_norm)
    np.testing.assert_allclose(jax.jit(jax.vmap(lambda x: operator(x, engine=engine)))(X), rms_norm(X), rtol=1e-5)
    gradient = jax.grad(lambda x: (operator(x, engine=engine) * Y).sum())(X)
    np.testing.assert_allclose(gradient, jax.grad(lambda x: (rms_norm(x) * Y).sum())(X), atol=1e-4)


def test_a_traced_closure():
    def loss(weight, engine):
        return tilemu.tiled(lambda x: weight * x)(X, engine=engine).sum()

    assert jax.grad(loss)(2.0, "jax") == pytest.approx(X.sum(), rel=1e-4)
    with pytest.raises(ValueError, match="closes over a traced value"):
        jax.grad(loss)(2.0, "emulator")


@both_engines
@pytest.mark.parametrize(
    ("function", "rows"),
    [
        (lambda x: x - x.mean(), False),
        (jax.nn.softmax, False),
        (jnp.cumsum, False),
        (jnp.sort, False),
        (lambda x: x[::-1], False),
        (lambda x: x - x[0], False),
        (lambda x: jnp.roll(x, 1), False),
        (lambda x: x + jnp.arange(x.size), False),
        (lambda x: x / x.shape[0], False),
        (lambda x: x / len(x), False),
        (lambda x: x if x.size > 100 else -x, False),
        (lambda x: (x[:, None] - x).max(-1), False),
        (lambda x: x + GAIN, False),
        (lambda x: jnp.asarray(GAIN)[x.astype(int)], False),
        (lambda x: x[::-1], True),
        (lambda x: x - x.max(), True),
        (lambda x: x - x.mean(axis=0), True),
        (lambda x: jnp.cumsum(x, axis=0), True),
        (lambda x: x.T.reshape(x.shape), True),
        (lambda x: lax.reshape(x, x.shape, dimensions=(1, 0)), True),
        (lambda x: x.sum(0), True),
        (lambda x: (x, x[:, None]), False),
        (lambda x: jnp.concatenate([x, x]).reshape(-1, 100), True),
        (lambda x: lax.cummax(x, 0), True),
        (lambda x: (x > 0)[::-1], False),
        (lambda x: jnp.stack([x, -x]).reshape(-1, 2).sum(-1), False),
        (lambda x: jnp.stack([x, -x], -1).ravel()[: x.size], False),
        (lambda x: lax.pad(x, 0.0, [(1, -1, 0)]), False),
    ],
)
def test_functions_that_depend_on_the_tiling_are_refused(function, rows, engine):
    with pytest.raises((ValueError, TypeError), match="tile"):
        tilemu.tiled(function, rows=rows)(X, engine=engine)


@both_engines
def test_a_row_must_fit_the_ub(engine):
    with pytest.raises(tilemu.KernelError, match="ub-overflow"):
        tilemu.tiled(jax.nn.standardize, rows=True)(np.ones((2, 100_000), np.float32), engine=engine)


def test_the_emulator_keeps_subnormals():
    assert tilemu.tiled(lambda x: x * 0.5)(np.float32([2.0**-130]), engine="emulator") == 2.0**-131


def test_the_functions_above_use_the_table():
    texts = [jax.make_jaxpr(f)(X[0] if name in ROWS else X[0, 0]) for name, f in (ELEMENTWISE | ROWS).items()]
    words = set(" ".join(map(str, texts)).replace("[", " ").split())
    assert len(set(PRIMITIVES) - words) <= 5  # JAX's versions differ in what they break a function into


@both_engines
def test_a_primitive_that_is_new_to_tilemu(engine, monkeypatch):
    for name in ("tanh", "reduce_sum", "rev", "broadcast_in_dim"):
        monkeypatch.delitem(PRIMITIVES, name)
    operator = partial(tilemu.tiled(lambda x: jnp.tanh(x[:, ::-1]) * x.sum(-1)[:, None], rows=True), engine=engine)
    for y in (operator(X), jax.jit(operator)(X)):
        np.testing.assert_allclose(y, np.tanh(X[..., ::-1]) * X.sum(-1, keepdims=True), atol=1e-4)


@pytest.mark.parametrize("function", [lambda x: x @ np.eye(50), jnp.sort, lambda x: lax.top_k(x, 5)[0]])
def test_what_a_vector_core_cannot_do_is_named(function):
    with pytest.raises(ValueError, match=r"dot_general|sort|top_k"):
        tilemu.tiled(function, rows=True)(X)
