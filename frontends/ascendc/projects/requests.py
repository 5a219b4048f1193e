"""A call as the words that Request in main.h reads."""

from collections.abc import Iterator, Sequence
from enum import IntEnum
from typing import Any

import numpy as np

from tilemu.emulator.chips import round_up
from tilemu.emulator.dtypes import Array, as_dtype
from tilemu.emulator.faults import NeedsData
from tilemu.frontends.ascendc.graph import BY_NUMPY
from tilemu.frontends.ascendc.projects.binding import Arrays, Call

_WORD = 8
_ELEMENTS = {"Bool": np.bool_, "Float": np.float32, "Int": np.int64}


class Step(IntEnum):
    INFER_SHAPES = 0
    INFER_DTYPES = 1
    TILE = 2


def pack(step: Step, call: Call, outputs: Arrays, functions: Sequence[int]) -> bytes:
    definition, formats = call.definition, call.rows[0].formats
    needed = [parameter.name * definition.needs_values(at) for at, parameter in enumerate(definition.inputs)]
    parts = [
        _words(step),
        _block(definition.name.encode() + b"\0"),
        *_tensors(call.inputs, formats, needed),
        *_tensors(outputs, formats[len(call.inputs) :], [""] * len(outputs)),
        _words(len(call.attributes)),
        *(_block(_attribute(a.kind, call.attributes[a.name])) for a in definition.attributes),
        _words(*functions),
    ]
    return b"".join(parts)


def _tensors(groups: Arrays, formats: Sequence[int], needed: Sequence[str]) -> Iterator[bytes]:
    """`needed` has the name of each whose values the host reads."""
    yield _words(len(groups))
    for arrays, format_, name in zip(groups, formats, needed, strict=False):
        yield _words(len(arrays))
        for array in arrays:
            if name and not isinstance(array, np.ndarray):
                raise NeedsData(f"the host reads the values of {name}; pass an array for it")
            yield _words(format_, BY_NUMPY[as_dtype(array.dtype).name])
            yield _block(array.tobytes() if name else b"")
            yield _words(len(array.shape), *array.shape)


def _attribute(kind: str, value: Any) -> bytes:
    if kind == "String":
        return str(value).encode() + b"\0"
    with np.errstate(over="ignore"):
        elements: Array = np.array(value, _ELEMENTS[kind.removeprefix("List")])
    list_header = _words(elements.size, elements.size) + bytes(40)  # see ContinuousVector in tensors.h
    return list_header * elements.ndim + elements.tobytes()


def _words(*numbers: int) -> bytes:
    return np.array(numbers, np.int64).tobytes()


def _block(data: bytes) -> bytes:
    data = data.ljust(round_up(len(data), _WORD), b"\0")
    return _words(len(data) // _WORD) + data
