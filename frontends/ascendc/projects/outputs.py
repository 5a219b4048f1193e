"""The outputs of a call: their dtypes and shapes, and the memory that a kernel gets for them."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate
from typing import Any

import numpy as np

from tilemu.emulator.arrays import as_numpy
from tilemu.emulator.dtypes import Array, DType
from tilemu.emulator.memory.gm import MAX_ARGUMENT_BYTES
from tilemu.frontends.ascendc.projects.binding import Arrays, Call, dtype_of
from tilemu.frontends.ascendc.projects.definition import Parameter
from tilemu.frontends.ascendc.projects.host import ProjectHost
from tilemu.frontends.ascendc.projects.requests import Step

Shape = tuple[int, ...]

SHAPE_WORDS = 9  # in which a kernel gives the shape of an output: the number of axes, and up to 8 sizes
_COUNTS = ("num_split", "num", "N", "n")  # attributes that say how long a list of outputs is


def blank(shape: Any, dtype: DType) -> Array:
    """An array that takes no memory."""
    return np.broadcast_to(np.zeros((), dtype), tuple(shape))


def allocate(name: str, like: Any) -> Array:
    if like.nbytes > MAX_ARGUMENT_BYTES:
        raise ValueError(f"{name} would take {like.nbytes:,} bytes; the limit is {MAX_ARGUMENT_BYTES >> 30} GiB")
    return np.zeros(like.shape, like.dtype)


def infer(host: ProjectHost, call: Call, hints: Sequence[Shape] = ()) -> tuple[Call, Arrays]:
    """The call with its dtypes settled, and each output: as the caller gave it, or else a blank one.

    `hints` has a shape for every tensor of the outputs, for those of which the project says nothing.
    """
    definition, first = call.definition, len(call.inputs)
    listed = len(hints) - len(definition.outputs) + 1  # tensors in an output that is a list
    counts = [len(given) or _count(call, p, listed) for p, given in zip(definition.outputs, call.outputs, strict=True)]
    starts = [0, *accumulate(counts)]

    def blanks(call: Call) -> Arrays:
        return [[blank((), dtype_of(n))] * count for n, count in zip(call.rows[0].dtypes[first:], counts, strict=True)]

    if len({row.dtypes[first:] for row in call.rows}) > 1 and (function := definition.function("InferDataType")):
        inferred = host.infer(Step.INFER_DTYPES, call, blanks(call), function)
        dtypes = tuple(inferred[start][0] for start in starts[:-1])
        call = replace(call, rows=[row for row in call.rows if row.dtypes[first:] == dtypes] or call.rows)
    outputs = blanks(call)
    shapes: list[Any] = [None] * starts[-1]
    if not all(call.outputs) and (function := definition.function("InferShape")):
        found = [shape for _, shape in host.infer(Step.INFER_SHAPES, call, outputs, function)]
        if found != shapes:  # many projects register one that does nothing
            shapes = [shape or [] for shape in found]
    hinted = hints if len(hints) == len(shapes) else [None] * len(shapes)
    for parameter, arrays, given, start in zip(definition.outputs, outputs, call.outputs, starts, strict=False):
        arrays[:] = given or [
            blank(_shape(call, parameter, index, shapes[start + index], hinted[start + index]), array.dtype)
            for index, array in enumerate(arrays)
        ]
    return call, outputs


def input_named(call: Call, name: str | None) -> list[Any]:
    return next((arrays for p, arrays in zip(call.definition.inputs, call.inputs, strict=True) if p.name == name), [])


def _count(call: Call, output: Parameter, hinted: int) -> int:
    if not output.is_list:
        return 1
    counts = [call.attributes[name] for name in _COUNTS if isinstance(call.attributes.get(name), int)]
    counts += [hinted] * (hinted > 0)
    counts += [len(arrays) for p, arrays in zip(call.definition.inputs, call.inputs, strict=True) if p.is_list]
    if not counts or not 1 <= counts[0] <= 1 << 16:
        raise ValueError(f"nothing says how many tensors {output.name} has in {call}; pass a list of them in out=")
    return int(counts[0])


def _shape(call: Call, output: Parameter, index: int, inferred: list[int] | None, hint: Shape | None) -> Any:
    inputs = [array for arrays in call.inputs for array in arrays]
    if model := input_named(call, output.name) or input_named(call, output.follows(in_shape=True)):
        return model[min(index, len(model) - 1)].shape
    if inferred is not None and min(inferred, default=0) >= 0:
        return inferred
    if output.is_sized_by_kernel and inputs:
        return (max(math.prod(array.shape) for array in inputs),)
    if hint is not None:
        return hint
    if inferred is None and inputs:  # as in a project that is fresh from the vendor's generator
        return inputs[min(index, len(inputs) - 1)].shape
    reason = f"the shape inference gives {inferred}" if inferred else "the project infers no shape"
    raise ValueError(f"{reason} for {output.name} in {call}; pass an array in out=")


def trimmed(name: str, array: Any, words: Array) -> Any:
    """An output in the shape that its kernel gave it."""
    shape = tuple(map(int, words[1 : 1 + int(words[0]) % 256]))
    if math.prod(shape) > as_numpy(array).size:
        raise ValueError(f"the kernel gives {name} the shape {shape}, which is larger than its memory")
    return array.reshape(-1)[: math.prod(shape)].reshape(shape)
