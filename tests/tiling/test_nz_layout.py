import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tilemu.tiling import from_nz, nz_shape, to_nz


@given(m=st.integers(0, 40), k=st.integers(0, 40))
def test_every_element_lands_at_its_offset(m, k):
    x = np.arange(1, m * k + 1).reshape(m, k)
    z = to_nz(x)
    rows = -(-m // 16) * 16
    i, j = np.indices((m, k))
    expected = np.zeros(rows * (-(-k // 16) * 16), x.dtype)
    expected[j // 16 * 16 * rows + 16 * i + j % 16] = x
    assert z.shape == nz_shape((m, k))
    assert z.tobytes("A") == expected.tobytes()
    np.testing.assert_array_equal(from_nz(z, (m, k)), x)
    np.testing.assert_array_equal(from_nz(expected, (m, k)), x)


def test_batches_lists_and_views():
    x = np.arange(2 * 20 * 5, dtype=">f4").reshape(2, 20, 5).swapaxes(1, 2)
    np.testing.assert_array_equal(to_nz(x)[1], to_nz(x[1].tolist()))
    np.testing.assert_array_equal(from_nz(to_nz(x), x.shape), x)
    assert from_nz(to_nz(x)).shape == (2, 16, 32)
    square = np.ones((16, 16))
    assert not np.shares_memory(to_nz(square), square)


def test_jax_arrays_and_tracers():
    x = jnp.arange(60, dtype=jnp.bfloat16).reshape(3, 20)
    z = jax.jit(to_nz)(x)
    assert isinstance(to_nz(x), jax.Array)
    np.testing.assert_array_equal(z, to_nz(np.asarray(x)))
    np.testing.assert_array_equal(jax.jit(lambda z: from_nz(z, (3, 20)))(z), x)


def test_torch_tensors():
    torch = pytest.importorskip("torch")
    x = torch.arange(60, dtype=torch.bfloat16).reshape(3, 20)
    z = to_nz(x)
    assert z.is_contiguous()
    np.testing.assert_array_equal(z.float().numpy(), to_nz(x.float().numpy()))
    assert torch.equal(from_nz(z, x.shape), x)


def test_shapes_that_do_not_match():
    with pytest.raises(ValueError, match="matrices"):
        to_nz(np.ones(16))
    with pytest.raises(ValueError, match="an NZ array has the shape"):
        from_nz(np.ones((16, 16)), (16, 16))
    with pytest.raises(ValueError, match=r"holds \(16, 32\), not \(17, 32\)"):
        from_nz(np.ones((2, 16, 16)), (17, 32))
