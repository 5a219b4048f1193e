"""Turns a call's text and types, as bridge.h sends them, into a Python function of the call's packed values.

A name in the call table is issued as that call, and any other is a method of the receiver: a CoreCalls in a kernel,
or the Host. This runs once for each distinct call, so the function is compiled and holds no decisions.
"""

import struct
from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from tilemu.emulator.dtypes import DType, as_dtype
from tilemu.emulator.elements import Float
from tilemu.emulator.runtime.calls import Form
from tilemu.emulator.runtime.enums import DataFormat
from tilemu.emulator.runtime.params import ShapeInfo, SliceInfo
from tilemu.frontends.ascendc import structs
from tilemu.frontends.ascendc.signatures import TABLE

_INTEGERS = {f"{sign}int{8 * 2**i}": codes[i] for sign, codes in (("", "bhiq"), ("u", "BHIQ")) for i in range(4)}
_INTEGERS |= {"bool": "?", "int4": "b"}
_SHAPE = struct.Struct("<16Ii2B")
_AXES = 8


class Decoder(NamedTuple):
    name: str
    layout: struct.Struct  # the site's number, then the values
    handle: Callable[..., Any]  # takes the receiver, the site, and all of those


class _Value(NamedTuple):
    """An argument, as Python source."""

    kind: str
    fields: str  # the variables that hold it
    element: str


class _Members(dict[int, Any]):
    def __init__(self, name: str) -> None:
        super().__init__({member.value: member for member in structs.ENUMS[name]})
        self.name = name

    def __missing__(self, value: int) -> None:
        raise ValueError(f"{value} is no {self.name} that the vector core has")


@lru_cache(maxsize=4096)
def element(dtype: DType, bits: int) -> Any:
    """Equal bits give the same object, which a decoded call then need not convert again."""
    return np.array(bits, f"u{dtype.itemsize}").view(dtype)[()]


def _shape(data: bytes) -> ShapeInfo:
    *sizes, data_format, axes, original_axes = _SHAPE.unpack(data)
    return ShapeInfo(tuple(sizes[:axes]), tuple(sizes[_AXES:][:original_axes]), DataFormat(data_format))


def shape_bytes(shape: ShapeInfo) -> bytes:
    dims, original = ((*sizes, *[0] * _AXES)[:_AXES] for sizes in shape[:2])
    return _SHAPE.pack(*dims, *original, shape.data_format, len(shape.dims), len(shape.original_dims))


def _dims(data: bytes) -> tuple[int, ...]:
    count, *sizes = memoryview(data).cast("q")
    return tuple(sizes[:count])


def _slices(data: bytes) -> tuple[SliceInfo, ...]:
    return tuple(map(SliceInfo._make, struct.iter_unpack("<5I", data)))


# For each kind of argument: its struct codes, and the source of its value.
_KINDS = {
    "none": ("", "None"),
    "dtype": ("", "{element}"),
    "enum": ("i", "{element}[{fields}]"),
    "ub": ("Iii", "receiver.tensor({fields}, {element})"),
    "gm": ("QqII", "(gm := receiver.global_tensor(site, {fields}, {element}))"),
    "bytes": ("{size}s", "{fields}"),
    **{kind: ("{size}s", f"_{kind}({{fields}})") for kind in ("shape", "dims", "slices")},
    **{name: ("{size}s", f"read('{name}', {{element}}, {{fields}})") for name in structs.STRUCTS},
}


@lru_cache(maxsize=4096)
def decoder(text: str, types: str) -> Decoder:
    scope: dict[str, Any] = {"element": element, "read": structs.read, "Float": Float}
    scope |= {"_shape": _shape, "_dims": _dims, "_slices": _slices}
    layout, count, values = "<I", 0, []
    for kind, name, size in (described.split(":") for described in types.split()):
        scope[f"{name}_"] = _Members(name) if kind == "enum" else as_dtype(name)
        if kind == "number":
            codes = _INTEGERS.get(name) or _INTEGERS[f"uint{8 * int(size)}"]
        else:
            codes = _KINDS[kind][0].format(size=size)
        fields = [f"v{count + index}" for index in range(sum(not code.isdigit() for code in codes))]
        layout, count = layout + codes, count + len(fields)
        values.append(_Value(kind, ", ".join(fields), f"{name}_"))

    head, _, arguments = text.partition("(")
    name, _, number = head.rstrip("]").partition("[")
    if name in TABLE:
        holes = arguments.format(*(f"values[{index}]" for index in range(len(values))))
        args, kwargs = eval(f"(lambda *args, **kwargs: (args, kwargs))({holes}", {"values": values})
        body = _issue(TABLE[name].forms[int(number or 0)], args, kwargs, scope)
    else:
        body = f"receiver.{name}(site, {arguments.format(*map(_source, values))}"
    parameters = "".join(f", v{index}" for index in range(count))
    return Decoder(name, struct.Struct(layout), eval(f"lambda receiver, site, _{parameters}: {body}", scope))


def _source(value: _Value) -> str:
    if value.kind == "number":
        return value.fields if value.element[:-1] in _INTEGERS else f"element({value.element}, {value.fields})"
    return _KINDS[value.kind][1].format(**value._asdict())


def _issue(form: Form, args: tuple[Any, ...], kwargs: dict[str, Any], scope: dict[str, Any]) -> str:
    """Does what Form.issue does, but with the positions of the tensors and of the scalar settled."""

    def plain(value: Any) -> str:
        if not isinstance(value, _Value):
            return f"({''.join(f'{plain(item)}, ' for item in value)})"
        if form.decodes and value.kind == "ub":
            return f"receiver.view(site, {value.fields}, {value.element})"
        source = _source(value)
        if source.startswith("element("):
            return f"Float({source})"
        return f"{source}.view" if form.decodes and value.kind == "gm" else source

    given = dict(zip(form.parameters, args, strict=False)) | kwargs
    scope["function"], scope["types"] = form.function, object()
    scope["defaults"] = {name: None if p.default is p.empty else p.default for name, p in form.parameters.items()}
    sources = [plain(given[name]) if name in given else f"defaults['{name}']" for name in form.parameters]
    if not form.decodes:
        # The host has no core, and reports a call that needs one.
        return f"receiver.core and function({', '.join(sources)})"
    scalar = "None"
    at = form.scalar_at
    if at is not None and (value := given.get(list(form.parameters)[at])) and value.kind == "number":
        scalar, sources[at] = _source(value), "0"
    offset = "gm.offset" if any(source.startswith("(gm") for source in sources) else "0"
    return (
        f"receiver.issue(site, function, ({''.join(f'{source}, ' for source in sources)}), types, {offset}, {scalar})"
    )


def answer(result: Any) -> bytes | memoryview:
    """See Answer in bridge.h."""
    if isinstance(result, (bytes, memoryview)):
        return result
    if isinstance(result, np.generic) and result.dtype.kind not in "iub":
        return result.tobytes()
    numbers = result if isinstance(result, tuple) else (result,)
    return b"".join([(int(number) % 2**64).to_bytes(8, "little") for number in numbers])
