"""Gradients through the operators, against torch's own in double precision."""

from functools import partial

import jax
import numpy as np
import pytest
from operators.oracle import ENGINES, sample

import tilemu

torch = pytest.importorskip("torch")

X, WEIGHTS = abs(sample((5, 19), seed=0)) + 0.5, sample((5, 19), seed=1)
PEERS = {
    **{name: getattr(torch, name) for name in ("exp", "log", "asinh", "atan")},
    **{name: partial(getattr(torch, name), dim=-1) for name in ("softmax", "log_softmax")},
}


def gradient(function, x):
    x = x.clone().requires_grad_()
    y = function(x.T.contiguous().T) + x  # the second path would hide a lost gradient
    (y * torch.tensor(WEIGHTS).to(y.dtype)).abs().sum().backward()
    return x.grad


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("name", PEERS)
@pytest.mark.parametrize(("dtype", "tolerance"), [("float64", 1e-12), ("float32", 1e-5), ("bfloat16", 0.05)])
def test_gradients_match_torch(name, engine, dtype, tolerance):
    x = torch.tensor(X).to(getattr(torch, dtype))
    found = gradient(partial(getattr(tilemu, name), engine=engine), x)
    assert found.dtype == x.dtype
    torch.testing.assert_close(found.double(), gradient(PEERS[name], x.double()), rtol=tolerance, atol=tolerance)


def test_complex_gradients_follow_torch():
    z = torch.tensor(X + 1j * WEIGHTS).to(torch.complex128)
    torch.testing.assert_close(gradient(tilemu.exp, z), gradient(torch.exp, z))


def test_a_tile_function_with_one_input_that_needs_no_gradient():
    counts = np.arange(X.size, dtype=np.int32).reshape(X.shape)
    gated = tilemu.tiled(lambda count, x: count * jax.nn.silu(x))
    x = torch.tensor(X)
    expected = gradient(lambda x: torch.tensor(counts) * torch.nn.functional.silu(x), x)
    torch.testing.assert_close(gradient(partial(gated, counts), x), expected)


def test_out_cannot_drop_a_gradient():
    x, out = torch.zeros(4, requires_grad=True), torch.empty(4)
    with pytest.raises(TypeError, match="gradient"):
        tilemu.exp(x, out=out)
    with torch.no_grad():
        assert tilemu.exp(x, out=out).tolist() == [1] * 4


@pytest.mark.parametrize("engine", ENGINES)
def test_backward_notices_that_out_has_changed_a_tensor(engine):
    weight, x = torch.ones(4, requires_grad=True), torch.ones(4)
    loss = (weight * x).sum()
    tilemu.exp(x, out=x, engine=engine)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_shared_arguments_and_several_results():
    def function(x, gamma, alpha):
        return x * gamma * alpha, (x * x).sum(-1), x > 1

    def gradients(function):
        x, gamma = torch.tensor(X, requires_grad=True), torch.tensor(WEIGHTS[0], requires_grad=True)
        y, squares, _ = function(x, gamma, 0.5)
        return torch.autograd.grad((y * y).sum() + squares.sum(), (x, gamma))

    torch.testing.assert_close(gradients(tilemu.tiled(function, rows=True)), gradients(function))
