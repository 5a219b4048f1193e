"""Instructions that move, sort or interpolate elements across lanes."""

from collections.abc import Callable
from typing import Any

import numpy as np

from tilemu.emulator.chips import BLOCK
from tilemu.emulator.dtypes import Array
from tilemu.emulator.isa.arithmetic import bits_of
from tilemu.emulator.memory.footprints import UNSIGNED


def moved_by(move: Callable[..., Any]) -> Callable[..., Any]:
    """The taint rule of a pure move: undefined bits go where their data goes."""
    return lambda marks, values, *params: move(*marks, *params)


def first(source: Array, *addresses: Array) -> Array:
    return source


def transpose(x: Array) -> Array:
    return x.swapaxes(-1, -2)


def transpose_blocks(*blocks: Array) -> tuple[Array, ...]:
    """Sixteen [repeats, lanes] sources give sixteen results, which hold their transpose row by row."""
    transposed = np.stack(blocks[:16], axis=-1).reshape(len(blocks[0]), 16, -1)
    return tuple(transposed.swapaxes(0, 1))


def broadcast_blocks(x: Array) -> Array:
    return x.repeat(BLOCK // x.itemsize)


def pad(bursts: Array, paddings: list[Array], value: bytes | None, itemsize: int) -> None:
    """Fill the bytes beside each burst with a value, or else with the burst's first element."""
    element = UNSIGNED[itemsize]
    filler = bursts[..., :itemsize].view(element) if value is None else int.from_bytes(value, "little")
    for padding in paddings:
        padding.view(element)[...] = filler


def _descending(scores: Array) -> Array:
    return np.argsort(-scores, axis=-1, kind="stable")


def sort(scores: Array, indices: Array) -> Array:
    """Each row becomes 8-byte (score, index) records, the highest score first."""
    records = np.stack([bits_of(scores), indices], axis=-1)
    return np.take_along_axis(records, _descending(scores)[..., None], axis=-2)


def merge_order(lists: list[Array]) -> Array:
    """The merged order of lists of records, given as [repeats, length, 8 bytes of scores' type]."""
    return _descending(np.concatenate(lists, axis=1)[..., 0])


def merge(*lists: Array) -> Array:
    return np.take_along_axis(np.concatenate(lists, axis=1), merge_order(list(lists))[..., None], axis=1)


def sort_taint(marks: list[Array], values: object) -> Array:
    """One undefined score leaves the whole order undefined; an undefined index spoils only indices."""
    scores, indices = (mark.any(axis=-1, keepdims=True) for mark in marks)
    return np.broadcast_to(np.stack([scores, scores | indices], axis=-1), (*marks[0].shape, 2))


def merge_taint(marks: list[Array], values: object) -> Array:
    joined = np.concatenate(marks, axis=1) != 0
    return np.broadcast_to(
        joined.any(axis=1, keepdims=True) | joined[:, :, :1].any(axis=1, keepdims=True), joined.shape
    )


def interpolate(gathered: Array, weights: Array, offsets: Array, lanes: Array) -> Array:
    """[v, h, 8, 16] blocks, times their weights, summed over h."""
    products = (gathered * weights[..., None]).reshape(*gathered.shape[:2], -1)
    return np.add.accumulate(products, axis=1)[:, -1, lanes]


def interpolate_taint(marks: list[Array], values: object, lanes: Array) -> Array:
    undefined = (marks[0] | marks[1][..., None]).any(axis=1)
    return np.asarray(undefined).reshape(len(marks[0]), -1)[:, lanes]
