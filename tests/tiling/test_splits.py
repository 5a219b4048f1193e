from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tilemu.tiling import split


@settings(max_examples=300)
@given(total=st.integers(0, 400), unit=st.integers(1, 17), cores=st.integers(1, 12), tile=st.integers(1, 70))
def test_against_dealing_the_units_one_by_one(total, unit, cores, tile):
    plan = split(total, unit, cores, tile)
    dealt = Counter(index % cores for index in range(-(-total // unit)))
    tiles, start = [], 0
    for core in range(cores):
        stop = min(total, start + dealt[core] * unit)
        assert plan.span(core) == range(start, stop)
        tiles += plan.tiles(core)
        start = stop
    assert [item for start, length in tiles for item in range(start, start + length)] == list(range(total))
    assert plan.cores == max(len(dealt), 1)
    assert plan.tile_counts == Counter(length for _, length in tiles)
    assert plan.tile_count == len(tiles)
    assert plan.tile_lengths == tuple(sorted({length for _, length in tiles}, reverse=True))
    assert all(length <= tile for length in plan.tile_lengths)


def test_size_costs_nothing():
    plan = split(np.int64(2**60 + 3), np.int8(8), 10**9, 4096)
    assert sum(length * count for length, count in plan.tile_counts.items()) == 2**60 + 3


def test_text_and_bad_arguments():
    assert str(split(1000, 8, 4, 128)) == "1000 items on 4 cores: 5 tiles of 128, 3 tiles of 120"
    with pytest.raises(ValueError, match="cores must be at least 1"):
        split(8, 1, 0, 8)
    with pytest.raises(TypeError, match="tile must be an integer"):
        split(8, 1, 1, 0.5)
