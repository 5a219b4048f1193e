"""From the arguments of a call in Python to the tensors and attributes that a definition asks for."""

import operator
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from tilemu.emulator.arrays import as_numpy, is_torch, takes_results
from tilemu.emulator.dtypes import DType, as_dtype
from tilemu.emulator.elements import integer_range
from tilemu.frontends.ascendc.graph import BY_NUMPY, DATA_TYPES
from tilemu.frontends.ascendc.projects.definition import Attribute, Definition, Parameter, Row
from tilemu.kernels.host_arrays import as_input

MAX_AXES = 25
Arrays = list[list[Any]]  # for each input or output of the definition: none, one, or a list of them


@dataclass(frozen=True)
class Call:
    definition: Definition
    inputs: Arrays
    outputs: Arrays  # those that the caller gave
    attributes: dict[str, Any]
    rows: list[Row]  # the combinations of dtypes that fit them

    def __str__(self) -> str:
        named = zip(self.definition.inputs, self.inputs, strict=True)
        arrays = [f"{p.name}={as_dtype(a.dtype).name}{list(a.shape)}" for p, arrays in named for a in arrays[:1]]
        return f"{self.definition.name}({', '.join([*arrays, *(f'{k}={v!r}' for k, v in self.attributes.items())])})"


def dtype_of(number: int) -> DType:
    return as_dtype(DATA_TYPES[number].numpy)


def bind(definition: Definition, rows: list[Row], args: Sequence[Any], keywords: Mapping[str, Any], out: Any) -> Call:
    name, names = definition.name, [parameter.name for parameter in definition.inputs]
    attributes = [attribute.name for attribute in definition.attributes]
    if len(args) > len(names):
        hint = f"; give {', '.join(attributes)} by name" * bool(attributes)
        raise TypeError(f"{name} takes the inputs ({', '.join(names)}), but was given {len(args)}{hint}")
    if unknown := [key for key in keywords if key not in (*names[len(args) :], *attributes)]:
        raise TypeError(f"{name} has no attribute {unknown[0]}; it has {', '.join(attributes) or 'none'}")
    given = dict(keywords) | dict(zip(names, args, strict=False))
    inputs = [_inputs(name, parameter, given.get(parameter.name)) for parameter in definition.inputs]
    outputs = _outputs(definition, out)
    rows = _fitting(definition, rows, [*inputs, *outputs])
    inputs = [
        [value if _is_array(value) else _converted(name, value, dtype_of(dtype)) for value in values]
        for name, values, dtype in zip(names, inputs, rows[0].dtypes, strict=False)
    ]
    if any(len(array.shape) > MAX_AXES for arrays in (*inputs, *outputs) for array in arrays):
        raise ValueError(f"a tensor has at most {MAX_AXES} axes")
    values = {a.name: _attribute(name, a, keywords.get(a.name)) for a in definition.attributes}
    return Call(definition, inputs, outputs, values, _fitting(definition, rows, inputs))


def _is_array(value: object) -> bool:
    return hasattr(value, "shape") and hasattr(value, "dtype")


def _inputs(name: str, parameter: Parameter, value: Any) -> list[Any]:
    values = list(value) if parameter.is_list and isinstance(value, list | tuple) else [value] * (value is not None)
    if not (values or parameter.is_optional):
        raise TypeError(f"{name} needs its input {parameter.name}")
    # Under compute=False a shape and a dtype will do.
    return [as_numpy(as_input(value)) if hasattr(value, "__array__") else value for value in values]


def _outputs(definition: Definition, out: Any) -> Arrays:
    count = len(definition.outputs)
    is_several = isinstance(out, tuple | list) and (count > 1 or not definition.outputs[0].is_list)
    given = list(out) if is_several else [None] * count if out is None else [out]
    if len(given) != count:
        names = ", ".join(parameter.name for parameter in definition.outputs)
        raise TypeError(f"{definition.name} has the outputs ({names}), but out has {len(given)}")
    outputs = [list(value) if isinstance(value, list | tuple) else [value] * (value is not None) for value in given]
    for parameter, values in zip(definition.outputs, outputs, strict=True):
        if not all(map(_is_array, values)) or (len(values) > 1 and not parameter.is_list):
            raise TypeError(f"out takes {'a list of arrays' if parameter.is_list else 'an array'} for {parameter.name}")
    return outputs


def writable(name: str, value: Any) -> Any:
    if not ((isinstance(value, np.ndarray) or is_torch(value)) and takes_results(as_numpy(value))):
        raise ValueError(f"the out for {name} cannot take results; pass a writable NumPy array or torch tensor")
    return value


def _fitting(definition: Definition, rows: list[Row], arrays: Arrays) -> list[Row]:
    parameters = [*definition.inputs, *definition.outputs]
    held = [(at, as_dtype(a.dtype).name) for at, values in enumerate(arrays) for a in values if _is_array(a)]
    fitting = [row for row in rows if all(row.dtypes[at] == BY_NUMPY.get(name) for at, name in held)]
    if not fitting:
        positions = list(dict.fromkeys(at for at, _ in held))
        declared = dict.fromkeys(_listed([DATA_TYPES[row.dtypes[at]].numpy for at in positions]) for row in rows)
        raise ValueError(
            f"{definition.name} does not take {_listed([name for _, name in dict.fromkeys(held)])} for "
            f"{_listed([parameters[at].name for at in positions])}; it declares {', '.join(declared)}"
        )
    # A Python number has no dtype of its own, but a fraction needs one that can hold it.
    fractions = [at for at, values in enumerate(arrays) for v in values if not _is_array(v) and _has_floats(v)]
    return sorted(fitting, key=lambda row: sum(dtype_of(row.dtypes[at]).kind in "biu" for at in fractions))


def _has_floats(value: Any) -> bool:
    return isinstance(value, float) or (isinstance(value, list | tuple) and any(map(_has_floats, value)))


def _listed(names: list[str]) -> str:
    return names[0] if len(names) == 1 else f"({', '.join(names)})"


def _converted(name: str, value: Any, dtype: DType) -> Any:
    """A number, or a list of them."""
    exact = np.asarray(value)
    if exact.dtype.kind not in "biufc":
        raise TypeError(f"{name} takes an array, a number or a list of numbers, not {type(value).__name__}")
    with np.errstate(all="ignore"):
        converted = exact.astype(dtype)
    if (integer_range(dtype) or dtype.kind == "b") and not np.array_equal(converted, exact):
        raise ValueError(f"{name} is {dtype}, which cannot hold {value}")
    return converted


def _attribute(name: str, attribute: Attribute, value: Any) -> Any:
    value = attribute.default if value is None else value
    if value is None:
        raise TypeError(f"{name} needs its attribute {attribute.name}")
    kind = attribute.kind.removeprefix("List")
    try:
        if kind == attribute.kind:
            return _element(kind, value)
        return [_element(kind, item) for item in (value if np.ndim(value) else [value])]
    except (TypeError, ValueError):
        raise TypeError(
            f"{attribute.name} of {name} is a {attribute.kind} attribute, which cannot be {value!r}"
        ) from None


def _element(kind: str, value: Any) -> Any:
    value = value.item() if hasattr(value, "item") else value
    if kind == "Int" and -(2**63) <= operator.index(value) < 2**63:
        return int(value)
    if kind == "Float" and isinstance(value, Real):
        return float(value)
    if kind == "Bool" and value in (0, 1):
        return bool(value)
    if kind == "String" and isinstance(value, str):
        return value
    raise TypeError
