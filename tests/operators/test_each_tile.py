import numpy as np
import pytest
from operators.oracle import ENGINES, assert_accurate, sample

import tilemu
from tilemu import tiling


def assemble(tiles, x):
    """The result put together from the tiles, and how often each element was in one."""
    y, counts = np.zeros_like(x), np.zeros(x.shape, int)
    for tile in tiles:
        np.testing.assert_array_equal(tile.input, x[tile.index])
        y[tile.index] = tile.output
        counts[tile.index] += 1
    return y, counts


@pytest.mark.parametrize("engine", ENGINES)
def test_tiles_come_in_launch_order(engine):
    x = sample((11, 20))
    tiles = list(tilemu.each_tile(tilemu.log_softmax, x, tile=3, cores=3, engine=engine))
    found = [(tile.core, tile.index[0].start, len(tile.input)) for tile in tiles]
    assert found == [(0, 0, 3), (0, 3, 1), (1, 4, 3), (1, 7, 1), (2, 8, 3)]
    for tile in tiles:
        np.testing.assert_array_equal(tile.max, tile.input.max(-1, keepdims=True))
        np.testing.assert_allclose(tile.output, tile.input - tile.max - np.log(tile.sum), atol=2e-6)


@pytest.mark.parametrize("shape", [(), (100,), (7, 33), (3, 5, 20)])
@pytest.mark.parametrize(("name", "options"), [("exp", {"base": 2}), ("softmax", {}), ("softmax", {"axis": 0})])
def test_tiles_cover_the_array_once(name, options, shape):
    x = sample(shape)
    y, counts = assemble(tilemu.each_tile(name, x, tile=16 if name == "exp" else 2, cores=3, **options), x)
    assert (counts == 1).all()
    assert_accurate(name, np.atleast_1d(x), np.atleast_1d(y), **options)


@pytest.mark.parametrize(("shape", "axis"), [((21, 40), -1), ((21, 40), 0), ((2, 5, 20), -1), ((2, 30_001), -1)])
def test_nz_tiles(shape, axis):
    x = sample(shape)
    z = tiling.to_nz(x)
    tiles = list(tilemu.each_tile(tilemu.log_softmax, z, axis, layout="NZ", shape=shape, tile=2, cores=2))
    y, counts = assemble(tiles, z)
    assert (tiling.from_nz(counts, shape) == 1).all()
    assert_accurate("log_softmax", x, tiling.from_nz(y, shape), axis=axis)
    assert {top for tile in tiles for top in tile.max.ravel()} == set(x.max(axis).ravel())


def test_a_long_row_comes_in_pieces_with_a_running_max_and_sum():
    x = np.linspace(0, 5, 100_000, dtype=np.float32)[None]
    pieces = list(tilemu.each_tile(tilemu.softmax, x))
    assert len(pieces) > 2
    for piece in pieces:
        so_far = x[:, : piece.index[1].stop].astype(float)
        assert (piece.running_max, piece.max) == (so_far.max(), 5)
        assert piece.running_sum == pytest.approx(np.exp(so_far - so_far.max()).sum(), rel=1e-6)
        np.testing.assert_allclose(piece.output, np.exp(piece.input - piece.max) / piece.sum, rtol=1e-5)


def test_calls_without_tiles():
    assert list(tilemu.each_tile("exp", np.ones(0, np.float32))) == []
    with pytest.raises(ValueError, match="AI CPU"):
        tilemu.each_tile(tilemu.exp, np.ones(4))
