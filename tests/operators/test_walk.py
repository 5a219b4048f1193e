"""The JAX program is built from the plan."""

import os
import re
import subprocess
import sys
from dataclasses import replace
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from operators.oracle import ENGINES, assert_accurate, sample

import tilemu
from tilemu import tiling
from tilemu.kernels import definitions, generic, operators
from tilemu.kernels.definitions import Operator, Statistics
from tilemu.kernels.engines import walk
from tilemu.kernels.engines.dealing import Deal
from tilemu.kernels.jobs import Options
from tilemu.kernels.plan import plan


def compiled(operator, x, **options):
    """The arrays of XLA's optimised program."""
    return set(re.findall(r"\w+\[[\d,]+\]", jax.jit(partial(operator, **options)).lower(x).compile().as_text()))


def test_the_compiled_program_changes_with_the_tiling():
    x = sample((37, 100))
    assert "f32[39,1,100]" in compiled(tilemu.log_softmax, x, tile=1, cores=3)
    assert "f32[12,4,100]" in compiled(tilemu.log_softmax, x, tile=4, cores=3)
    assert "f32[10,4,100]" in compiled(tilemu.log_softmax, x, tile=4, cores=2)
    assert "f32[60,64]" in compiled(tilemu.exp, x, tile=64, cores=3)
    assert "f32[30,128]" in compiled(tilemu.exp, x, tile=128, cores=3)


@settings(max_examples=25)
@given(st.integers(1, 300), st.sampled_from([1, 8]), st.integers(1, 9), st.integers(1, 40))
def test_the_tiles_are_those_of_the_split(total, unit, cores, tile):
    split = tiling.split(total, unit, cores, tile)
    deal = Deal(split)

    @jax.jit
    def dealt():
        items = deal.items()
        cut = deal.cut(jnp.arange(total)) if deal.is_regular else items
        return (
            items,
            cut[::-1] if deal.is_regular and deal.is_padded else cut,
            deal.collect(deal.some_items(jnp.int32(0), deal.count)),
            deal.join(cut) if deal.is_regular else jnp.arange(total),
        )

    items, cut, *restored = map(np.asarray, dealt())
    for core in range(split.cores):
        for turn, (start, length) in enumerate(split.tiles(core), core * deal.turns):
            assert items[turn, :length].tolist() == cut[turn, :length].tolist() == list(range(start, start + length))
    assert [values.tolist() for values in restored] == [list(range(total))] * 2


@pytest.mark.parametrize(("name", "tile", "shape"), [("atan", 64, (64,)), ("softmax", 3, (3, 90))])
def test_a_tile_function_only_sees_a_tile(name, tile, shape):
    op, seen = definitions.BUILT_IN[name], set()

    def spy(xp, x, *others):
        seen.update([] if xp is np else [x.shape])
        return op.tile_function(xp, x, *others)

    x = sample((41, 90))
    y = operators._call(replace(op, tile_function=spy), x, Options(tile=tile, cores=4), None, "ND", -1)
    assert_accurate(name, x, y)
    assert seen == {shape}


def test_a_users_function_only_sees_a_tile():
    seen = set()
    operator = partial(tilemu.tiled(lambda x: seen.add(str(x.shape)) or x * x, rows=True), tile=3, cores=4)
    jax.jit(jax.grad(lambda x: operator(x).sum()))(sample((41, 90)))
    assert seen == {"(tile, 90)", "(3, 90)", "(1, 90)"}


def test_symbolic_shapes_can_be_exported():
    x, shape = sample((5, 7)), jax.export.symbolic_shape("a, b")
    exported = jax.export.export(jax.jit(tilemu.softmax))(jax.ShapeDtypeStruct(shape, x.dtype))
    assert_accurate("softmax", x, exported.call(x))


def test_a_long_row_goes_in_pieces():
    x = sample((2, 100_001))
    piece = next(tilemu.each_tile(tilemu.softmax, x)).input.shape[1]
    assert any(shape.endswith(f",{piece}]") for shape in compiled(tilemu.softmax, x))


def sum_of_squares(xp, x):
    return xp.sum(x * x, axis=-1, keepdims=True)


def normalise(xp, x, total=None):
    return x / xp.sqrt(sum_of_squares(xp, x) if total is None else total)


SQUARES = Statistics((sum_of_squares,), lambda xp, a, b: (a[0] + b[0],), (np.float32(0),), filler=0)


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("layout", ["ND", "NZ"])
@pytest.mark.parametrize(("columns", "statistics"), [(90, None), (90, SQUARES), (70_001, SQUARES)])
def test_a_new_row_operator_needs_only_its_row_in_the_table(columns, statistics, layout, engine):
    op, x = Operator("normalise", normalise, normalise, rows=True, statistics=statistics), sample((5, columns))
    y = operators._call(op, x if layout == "ND" else tiling.to_nz(x), Options(engine), None, layout, -1, x.shape)
    y = y if layout == "ND" else tiling.from_nz(y, x.shape)
    np.testing.assert_allclose(y, x / np.linalg.norm(x.astype(float), axis=-1, keepdims=True), rtol=1e-5)


def test_a_new_row_operator_has_a_gradient():
    def spread(xp, x):
        return x * xp.max(x, axis=-1, keepdims=True) / xp.sum(x * x, axis=-1, keepdims=True)

    op, x = Operator("spread", spread, spread, rows=True), sample((5, 9))
    found = jax.grad(lambda x: operators._call(op, x, Options(), None, "ND", -1).sum())(x)
    np.testing.assert_allclose(found, jax.grad(lambda x: spread(jnp, x).sum())(x), rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize(("shape", "axis"), [((21, 40), -1), ((21, 40), 0), ((2, 5, 20), -1), ((3, 30_001), -1)])
def test_nz_in_waves(shape, axis, monkeypatch):
    monkeypatch.setattr(walk, "_AT_ONCE", 0)
    monkeypatch.setattr(walk, "_WAVE", 1000)
    x = sample(shape, "bfloat16")
    y = tilemu.softmax(tiling.to_nz(x), axis, "NZ", shape=shape, tile=2, cores=3)
    assert_accurate("softmax", x, tiling.from_nz(y, shape), axis=axis)
    assert not y[tiling.to_nz(np.ones(shape)) == 0].any()


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize(
    ("name", "shape", "options"),
    [
        ("asinh", (2**28 - 3,), {}),
        ("log_softmax", (2**18 + 1, 1001), {}),
        ("softmax", (2**26, 3), {}),
        ("softmax", (1, 2**28 - 3), {}),
        ("softmax", (4, 1001, 2**16), {"axis": 1}),
        ("softmax", (64, 2**18, 16), {"layout": "NZ"}),
    ],
)
def test_temporaries_stay_small(name, shape, options, dtype):
    program = jax.jit(partial(getattr(tilemu, name), **options)).lower(jax.ShapeDtypeStruct(shape, dtype)).compile()
    memory = program.memory_analysis()
    in_waves = bool(options) or shape[-1] == 3
    copies = dtype == "bfloat16" and in_waves  # the bits of the result are gathered in an array of their own
    assert memory.temp_size_in_bytes < (copies + 0.05) * memory.argument_size_in_bytes


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("name", ["log_softmax", "exp"])
def test_any_row_of_a_sweep_can_be_run(name, engine):
    x = sample((3, 20, 45), np.float16)
    sweep = tilemu.explore(name, {"tile": [16], "cores": [3], "layout": ["ND", "NZ"]}, shape=x.shape, dtype=x.dtype)
    assert len(sweep.legal) == (2 if name == "log_softmax" else 1)
    for row in sweep.legal:
        with tilemu.capture() as runs:
            assert_accurate(name, x, getattr(tilemu, name)(x, engine=engine, **row.point))
        with tilemu.capture(compute=False):
            expected = generic.launch(plan(name, x.shape, x.dtype, **row.point)).estimate().task_us
        assert [run.estimate().task_us for run in runs] == pytest.approx([expected] * (engine == "emulator"))


def test_dim_is_axis():
    x = sample((4, 5))
    assert_accurate("softmax", x, tilemu.softmax(x, dim=0), axis=0)
    with pytest.raises(TypeError, match="only one"):
        tilemu.log_softmax(x, -1, dim=0)


FORKED = """
import multiprocessing, jax, numpy as np, tilemu
from concurrent.futures import ProcessPoolExecutor

x = np.random.default_rng(0).standard_normal((300, 1000), np.float32)
on_device, weight = jax.numpy.asarray(x), x[0]
scaled = tilemu.tiled(lambda x: jax.nn.silu(x) * weight, rows=True)

def on_host():
    return tilemu.log_softmax(x), scaled(x)

def with_jax():
    return tilemu.exp(on_device)

expected = on_host()
with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
    np.testing.assert_allclose(pool.submit(on_host).result(), expected, atol=1e-5)
    assert "spawn" in str(pool.submit(with_jax).exception())
    assert len(tilemu.explore(scaled, {"tile": [1, 2]}, shape=x.shape, dtype="float", executor=pool).legal) == 2
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_process_works_or_names_the_cure():
    subprocess.run([sys.executable, "-W", "ignore", "-c", FORKED], check=True, timeout=120)
