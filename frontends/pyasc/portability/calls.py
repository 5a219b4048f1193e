"""A kernel's uses of the API: whether pyasc has them, and what they give."""

import dataclasses
import inspect
from collections.abc import Iterator
from typing import Any, NamedTuple

from tilemu.frontends.pyasc import control
from tilemu.frontends.pyasc.allocators import TPipe
from tilemu.frontends.pyasc.datatypes import DataType, KnownTypes
from tilemu.frontends.pyasc.global_tensor import GlobalAddress, GlobalTensor
from tilemu.frontends.pyasc.local_tensor import LocalTensor
from tilemu.frontends.pyasc.params import MrgSortSrcList, ShapeInfo
from tilemu.frontends.pyasc.portability import api
from tilemu.frontends.pyasc.portability.values import (
    BIT,
    UNKNOWN,
    Runtime,
    Unportable,
    at_run_time,
    converted,
    is_constant,
    is_number,
    is_unsigned,
)
from tilemu.frontends.pyasc.scalars import Integer, Scalar, number
from tilemu.frontends.pyasc.struct import Field, StructField

_ON_PURPOSE = "If the kernel is not for pyasc, end the line with # tilemu: ignore[portability]"
_LISTED = type("MrgSortSrcList", (), {})  # here it is only a list
_UNTYPED = type("GlobalAddress", (GlobalAddress,), {})
_CLASSES = {kind.__name__: kind for kind in (control.Array, GlobalAddress, GlobalTensor, LocalTensor, ShapeInfo, TPipe)}
_RESULTS: dict[str, Any] = {
    **dict.fromkeys((".get_length", ".get_cur_addr"), KnownTypes.uint32),
    **dict.fromkeys((".get_phy_addr", "gather_mask", "get_sub_block_num"), KnownTypes.uint64),
    **dict.fromkeys((".has_idle_buffer", ".has_tensor_in_que", ".vacant_in_que"), BIT),
    **dict.fromkeys(("ascend_is_aic", "ascend_is_aiv"), BIT),
}


class Method(NamedTuple):
    owner: Runtime
    function: Any


def _spelt(name: str) -> str:
    return f"method {name[1:]}" if name[0] == "." else f"asc.{name}"


def require(name: str) -> None:
    if name not in api.NAMES:
        raise Unportable(f"pyasc has no {_spelt(name)}", _ON_PURPOSE)


def require_type(dtype: Any) -> None:
    if isinstance(dtype, DataType):
        require(dtype.name)


def attribute(owner: Runtime, name: str) -> Any:
    member = inspect.getattr_static(owner.kind, name, UNKNOWN)
    if name == "dtype":
        return owner.dtype if isinstance(owner.dtype, DataType) else UNKNOWN
    if isinstance(member, StructField):
        return Runtime(type(member.default))
    if isinstance(member, Field):
        return Runtime(Scalar, member.dtype)
    if name in getattr(owner.kind, "_fields", ()):
        raise Unportable(f"pyasc cannot read a field of a {owner.kind.__name__}", "Keep the value in a variable.")
    if dataclasses.is_dataclass(owner.kind) and isinstance(member, (int, float)):  # one of the library's tilings
        return Runtime(Scalar, KnownTypes.int32 if isinstance(member, int) else KnownTypes.float32)
    if owner.kind is Scalar:  # only integers have ceildiv
        member = getattr(Integer, name, UNKNOWN)
    return Method(owner, member) if callable(member) else UNKNOWN


def element(owner: Runtime, index: Any) -> Any:
    if owner.kind is control.Array:
        return Runtime(Scalar, owner.dtype)
    if isinstance(index, slice):
        if index.start is None or index.stop is not None:
            raise Unportable("pyasc has no slice with a stop, or without a start", "Write t[k:], and give a count.")
        index = index.start
    if is_number(index := at_run_time(index)) and is_unsigned(index.dtype):
        raise Unportable(f"pyasc cannot index with a runtime {index.dtype}", "Convert it: asc.number(x, asc.int32).")
    return Runtime(owner.kind, owner.dtype)


def call(function: Any, args: list[Any], kwargs: dict[str, Any], owner: Runtime | None = None) -> Any:
    """Check a call of one of tilemu's functions, classes or methods."""
    name = f".{function.__name__}" if owner else api.name_of(function)
    require(name)
    for value in _flattened([*args, *kwargs.values()]):
        require_type(value)
        if hasattr(value, "itemsize"):  # NumPy's numbers and arrays
            at_run_time(value)
    own_name = f"{owner.kind.__name__}{name}" if owner else name
    named = _match(own_name if own_name in api.NAMES else name, args, kwargs)
    if not hasattr(function, "call"):
        try:
            named = inspect.signature(function).bind(*[owner] * bool(owner), *args, **kwargs).arguments
        except (TypeError, ValueError):  # the kernel raises it too, if it gets here
            return UNKNOWN
    if isinstance(mask := named.get("mask"), list) and any(isinstance(word, int) and word < 0 for word in mask):
        raise Unportable("pyasc takes no negative word in a mask", "For all 64 lanes, write 2**64 - 1.")
    dtype = next((value for value in named.values() if isinstance(value, DataType)), None)
    if function is number or name == ".cast":
        return converted(owner or named["value"], dtype)
    if owner and name == ".set_global_buffer":
        if getattr(named["buffer"], "kind", None) is _UNTYPED:
            raise Unportable("pyasc's get_phy_addr gives an address with no element type", "Use the view t[k:].")
        owner.dtype = getattr(named["buffer"], "dtype", None)
    elif owner and owner.kind is GlobalTensor and name in (".get_phy_addr", ".get_size"):
        return Runtime(_UNTYPED) if name == ".get_phy_addr" else Runtime(Scalar, KnownTypes.uint64)
    elif owner and name in (".get_value", ".set_value"):
        key, width = ("offset", KnownTypes.uint64) if "offset" in named else ("index", KnownTypes.uint32)
        converted(named[key], width)
        converted(named.get("value", 0), owner.dtype)
    elif "scalar" in named and name != "axpy":
        converted(named["scalar"], getattr(named["dst"], "dtype", None))
    return _result(name, function, dtype or (owner and owner.dtype) or None)


def _flattened(values: Any) -> Iterator[Any]:
    for value in values:
        yield from value if type(value) in (list, tuple) else [value]


def _match(name: str, args: list[Any], kwargs: dict[str, Any]) -> dict[str, Any]:
    """The arguments by name, in the first of pyasc's forms that takes them."""
    forms = api.forms_of(name)
    for form in forms:
        try:
            named = form.bind(*args, **kwargs).arguments
        except TypeError:
            continue
        if all(_fits(value, form.parameters[key]) for key, value in named.items()):
            for key, value in named.items():
                if form.parameters[key].annotation[1] and is_number(value):
                    summary = f"pyasc takes only a compile-time value for {key} of {_spelt(name)}"
                    raise Unportable(
                        summary, "Use a constant or a ConstExpr. A conditional expression is always runtime."
                    )
            return named
    if forms:
        cure = f"It takes {' or '.join(map(api.shown, forms))}."
        raise Unportable(f"pyasc has no such form of {_spelt(name)}", cure)
    return {}


def _fits(value: Any, parameter: inspect.Parameter) -> bool:
    only = parameter.annotation[0]
    if value is None or value is UNKNOWN:
        return value is UNKNOWN or parameter.default is None
    if only == "number":
        return is_number(value) or isinstance(value, (int, float))
    kind = value.kind if isinstance(value, Runtime) else type(value)
    return any(base.__name__ == only for base in kind.__mro__) if only else kind is not tuple  # it wants lists


def _result(name: str, function: Any, dtype: DataType | None) -> Any:
    if isinstance(kind := _LISTED if function is MrgSortSrcList else function, type):
        return Runtime(kind, dtype)
    if name in ("get_gather_mask_remain_count", "get_sort_len", "get_sort_offset"):
        cure = "gather_mask itself returns its count, and a sorted record takes 8 bytes."
        raise Unportable(f"pyasc cannot use what asc.{name} returns", cure)
    if name in (".get_value", ".ceildiv", "scalar_cast"):
        return Runtime(Scalar, dtype)
    returns = inspect.signature(function).return_annotation
    returns = getattr(returns, "__name__", returns)
    if returns in ("int", "bool"):
        declared = function.call.forms[0].result_type if hasattr(function, "call") else None
        return Runtime(Scalar, _RESULTS.get(name) or (declared and DataType(declared)) or None)
    return Runtime(_CLASSES[returns], dtype) if returns in _CLASSES else UNKNOWN


def harmless(function: Any, args: list[Any], kwargs: dict[str, Any]) -> Any:
    """A builtin, or another function without effects, which pyasc calls while it translates."""
    if is_constant([*args, *kwargs.values()]):
        try:
            return function(*args, **kwargs)
        except Exception:  # the kernel raises it too, if it gets here
            return UNKNOWN
    if function in (len, list, tuple) and args and isinstance(args[0], (list, tuple)):
        return function(args[0])
    if function not in (isinstance, type, str, repr) and any(map(is_number, args)):
        cure = "Convert with asc.number(x, dtype)." if function in (int, float) else ""
        raise Unportable(f"pyasc cannot call {function.__name__} on a runtime value", cure)
    return UNKNOWN
