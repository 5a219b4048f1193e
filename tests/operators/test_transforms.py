"""The operators under jit, vmap and grad, and on several devices."""

import os
import subprocess
import sys
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from operators.oracle import ENGINES, SOFTMAXES, UNARY, assert_accurate, exact, sample

import tilemu
from tilemu import tiling

both_engines = pytest.mark.parametrize("engine", ENGINES)
X = np.float32([[0, 1e-40, -90, 0.55, 1, -1, 3, 20], [0.3, -0.0, 2, -7, 0.1, 5, 1e-3, 4]])
WEIGHTS = sample(X.shape, seed=1)


@both_engines
@pytest.mark.parametrize("name", UNARY + SOFTMAXES)
def test_jit_and_vmap(name, engine):
    operator = partial(getattr(tilemu, name), engine=engine)
    assert_accurate(name, X, jax.jit(operator)(X))
    assert_accurate(name, X, jax.vmap(operator, in_axes=1, out_axes=1)(X), axis=0)
    constant = jnp.asarray(X)
    assert_accurate(name, X, jax.jit(lambda: operator(constant))())


def test_attributes_under_transforms():
    operator = partial(tilemu.exp, base=3, scale=0.1, shift=0.7)
    x = np.float32([[800, -900], [0, 1]])
    assert_accurate("exp", x, jax.jit(jax.vmap(operator))(x), base=3, scale=0.1, shift=0.7)
    assert not jax.config.jax_enable_x64
    with pytest.raises(TypeError, match="scale"):
        jax.jit(lambda scale: tilemu.exp(x, scale=scale))(2.0)


def test_the_ai_cpu_under_transforms():
    assert_accurate("log", np.arange(5), jax.jit(tilemu.log)(np.arange(5, dtype=np.int32)))
    with jax.enable_x64(True):
        x = jnp.float64(0.3)
        assert jax.jit(tilemu.atan)(x) == np.atan(0.3)
        assert jax.grad(tilemu.atan)(x) == pytest.approx(1 / 1.09, rel=1e-15)


@both_engines
@pytest.mark.parametrize(
    ("name", "attributes", "derivative"),
    [
        ("exp", {}, np.exp),
        ("exp", {"base": 2, "scale": 3, "shift": 1}, lambda x: 3 * np.log(2) * 2 ** (3 * x + 1)),
        ("log", {"base": 10, "scale": 2, "shift": 200}, lambda x: 1 / (x + 100) / np.log(10)),
        ("asinh", {}, lambda x: 1 / np.hypot(x, 1)),
        ("atan", {}, lambda x: 1 / (1 + x * x)),
    ],
)
def test_elementwise_gradients(name, attributes, derivative, engine):
    def loss(x):
        return (getattr(tilemu, name)(x, engine=engine, **attributes) * WEIGHTS).sum()

    for gradient in (jax.grad(loss), jax.jit(jax.grad(loss))):
        np.testing.assert_allclose(gradient(X), WEIGHTS * derivative(X.astype(float)), rtol=1e-5, atol=1e-37)


@both_engines
@pytest.mark.parametrize("layout", ["ND", "NZ"])
@pytest.mark.parametrize("name", SOFTMAXES)
def test_softmax_gradients_with_a_mask(name, layout, engine):
    kept = np.arange(8) % 3 > 0
    x, weights = np.where(kept, X, -np.inf), np.where(kept, WEIGHTS, 0)

    def loss(x):
        options = {"layout": layout, "shape": X.shape, "engine": engine}
        y = getattr(tilemu, name)(x if layout == "ND" else tiling.to_nz(x), **options)
        return jnp.where(kept, (y if layout == "ND" else tiling.from_nz(y, X.shape)) * weights, 0).sum()

    p = exact("softmax", x)
    g = weights * p if name == "softmax" else weights
    np.testing.assert_allclose(jax.grad(loss)(x), g - p * g.sum(-1, keepdims=True), atol=2e-6)


def test_second_derivatives_and_half_gradients():
    assert jax.grad(jax.grad(tilemu.atan))(1.0) == pytest.approx(-0.5)
    assert jax.grad(jax.grad(tilemu.asinh))(0.0) == 0
    gradient = jax.grad(tilemu.asinh)(jnp.float16(1000))  # its square overflows float16
    assert (gradient.dtype, gradient) == (np.float16, np.float16(1e-3))


def test_gradients_at_the_edges():
    assert jax.grad(tilemu.asinh)(1e25) == pytest.approx(1e-25, abs=0)
    assert [jax.grad(f)(-np.inf) for f in (tilemu.exp, tilemu.asinh, tilemu.atan)] == [0, 0, 0]
    assert jax.grad(tilemu.log)(0.0) == np.inf
    assert jax.jit(jax.grad(lambda x: tilemu.softmax(x).sum()))(jnp.ones((3, 0))).shape == (3, 0)


def test_with_jit_disabled():
    with jax.disable_jit():
        assert_accurate("log", X[:, :5], tilemu.log(jnp.asarray(X[:, :5])))


def test_a_bad_plan_is_reported_while_tracing():
    for engine in ENGINES:
        with pytest.raises(tilemu.KernelError, match="ub-overflow"):
            jax.jit(partial(tilemu.exp, tile=2**20, engine=engine))(X)


SHARDED = """
import jax, numpy as np, tilemu
from jax.sharding import AxisType, NamedSharding, PartitionSpec as P

data = np.random.default_rng(0).uniform(0.1, 3, (64, 48))
square = tilemu.tiled(lambda x: x * x)
centred = tilemu.tiled(lambda x, gamma, a: (x - a * x.max(-1, keepdims=True)) * gamma, rows=True)
cases = [
    (tilemu.exp, "float32"),
    (tilemu.atan, "bfloat16"),
    (tilemu.log, "int32"),
    (tilemu.log_softmax, "float16"),
    (tilemu.softmax, "bfloat16"),
    (lambda x: tilemu.asinh(x, engine="emulator"), "float32"),
    (square, "float32"),
    (lambda x: centred(x, np.arange(48, dtype="float32"), 0.5), "float32"),
]
meshes = [jax.make_mesh((2, 2), ("a", "b"), (kind, kind)) for kind in (AxisType.Auto, AxisType.Explicit)]
places = [NamedSharding(mesh, spec) for mesh in meshes for spec in (P("a"), P("a", "b"))]
for place in [jax.devices()[3], *places]:
    for operator, dtype in cases:
        x = jax.device_put(data.astype(dtype), place)
        y = operator(x)
        assert y.sharding.is_equivalent_to(x.sharding, 2), (operator, x.sharding, y.sharding)
        expected = operator(np.asarray(x)).astype(float)
        np.testing.assert_allclose(np.asarray(y, float), expected, rtol=1e-2 if "16" in dtype else 1e-6)

for place in places:
    x = jax.device_put(data.astype("float32"), place)
    for operator in (tilemu.log_softmax, tilemu.atan):
        y = jax.jit(operator)(x)
        assert y.sharding.is_equivalent_to(place, 2), (operator, place, y.sharding)
        np.testing.assert_allclose(y, operator(data), rtol=1e-6)

# Each device walks the 32 rows of its own shard, in the tiles that the caller chose.
shapes = set()
spy = tilemu.tiled(lambda x: shapes.add(x.shape) or x * x, rows=True)
spy(jax.device_put(data.astype("float32"), places[0]), tile=5, cores=2)
assert (5, 48) in shapes, shapes

own = jax.shard_map(tilemu.log_softmax, mesh=meshes[0], in_specs=P("a"), out_specs=P("a"))
np.testing.assert_allclose(jax.jit(own)(data.astype("float32")), tilemu.log_softmax(data), rtol=1e-6)
"""


def test_results_stay_on_their_devices():
    flags = {"XLA_FLAGS": "--xla_force_host_platform_device_count=4", "JAX_PLATFORMS": "cpu"}
    subprocess.run([sys.executable, "-c", SHARDED], env=os.environ | flags, check=True)
