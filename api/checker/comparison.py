"""Comparing an output with the reference's, and finding the store that went wrong."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np

from tilemu.emulator.dtypes import Array
from tilemu.emulator.faults import Fault
from tilemu.emulator.memory.gm import Store
from tilemu.emulator.sites import NOWHERE

# A few roundings of the narrow types; for float, the error of the vendor's own series.
TOLERANCES = {"float16": 2.0**-8, "bfloat16": 2.0**-6, "float32": 1e-4, "complex64": 1e-4}
_TIGHTEST = 1e-9
_FEW = 16  # elements, of which one that cancels to nearly 0 says nothing of the usual size
_SAMPLE = 4096


class Tolerance(NamedTuple):
    """None stands for the default."""

    relative: float | None = None
    absolute: float | None = None


@dataclass(frozen=True, kw_only=True)
class Mismatch:
    """The first wrong element of an output. Where its whole shape is wrong, `index` is None."""

    output: int
    index: tuple[int, ...] | None
    actual: Any
    expected: Any
    count: int
    """How many of its elements are wrong."""
    core: int | None
    """The one that stored it last. None if no store of it is known."""
    filename: str
    lineno: int
    stack: tuple[tuple[str, int], ...]
    summary: str
    source: str

    def as_fault(self) -> Fault:
        place: dict[str, Any] = {name: getattr(self, name) for name in ("filename", "lineno", "stack", "source")}
        return Fault(kind="mismatch", severity="error", core=self.core or 0, summary=self.summary, cure="", **place)

    def __str__(self) -> str:
        return str(self.as_fault())


def compare(
    outputs: Sequence[Array], references: Sequence[Array], tolerance: Tolerance, stores: Sequence[Store]
) -> Mismatch | None:
    for number, (actual, expected) in enumerate(zip(outputs, references, strict=True)):
        name = "result" if len(outputs) == 1 else f"result {number}"
        if np.squeeze(actual).shape != np.squeeze(expected).shape:  # operators differ on keeping a reduced axis
            summary = f"the {name} has shape {actual.shape}, and the reference gives {expected.shape}"
            return _mismatch(None, summary, output=number, index=None, actual=actual.shape, expected=expected.shape)
        expected = expected.reshape(actual.shape)
        wrong = _differences(actual, expected, tolerance)
        if count := int(np.count_nonzero(wrong)):
            index = tuple(map(int, np.unravel_index(np.argmax(wrong), wrong.shape)))
            got, wanted = actual[index].item(), expected[index].item()
            store, has_stores = _last_store(actual, index, stores)
            element = f"{store.name if store else name}[{', '.join(map(str, index))}]"
            did = f"core {store.core} stores {_number(got)} in {element}" if store else f"{element} is {_number(got)}"
            summary = f"{did}, where the reference has {_number(wanted)}; {count:,} of {wrong.size:,} are wrong"
            summary += ", and no core stores this one" * (has_stores and not store)
            return _mismatch(store, summary, count, output=number, index=index, actual=got, expected=wanted)
    return None


def _mismatch(store: Store | None, summary: str, count: int = 0, **fields: Any) -> Mismatch:
    site = store.site if store else NOWHERE
    fields |= {"filename": site.line.filename, "lineno": site.line.lineno, "source": site.line.source}
    return Mismatch(core=store.core if store else None, stack=site.callers, summary=summary, count=count, **fields)


def _number(value: Any) -> str:
    return str(value) if isinstance(value, int) else f"{value:.7g}"


def widened(array: Array) -> Array:
    """Floats in double precision, and anything else as it is."""
    if array.dtype.kind in "biu":
        return array.copy()
    return array.astype(np.complex128 if array.dtype.kind == "c" else np.float64)


def _differences(actual: Array, expected: Array, tolerance: Tolerance) -> Array:
    is_exact = actual.dtype.kind in "biu"
    if is_exact and tolerance == Tolerance():
        return np.asarray(actual != expected)
    wide = np.complex128 if "c" in (actual.dtype.kind, expected.dtype.kind) else np.float64
    got, wanted = actual.astype(wide), expected.astype(wide, copy=False)
    relative, absolute = tolerance
    if relative is None:
        relative = 0 if is_exact else TOLERANCES.get(actual.dtype.name, _TIGHTEST)
    if absolute is None:
        least = 0 if is_exact else float(ml_dtypes.finfo(actual.dtype).smallest_subnormal)
        absolute = relative * _usual_size(wanted) + least
    wrong = np.asarray(~(np.abs(got - wanted) <= absolute + relative * np.abs(wanted)) | np.isinf(wanted))
    if wrong.any() and not is_exact:  # a result beyond the dtype's range is rightly infinite
        got, rounded = got[wrong], wanted[wrong].astype(actual.dtype).astype(wide)
        wrong[wrong] = ~((got == rounded) | (np.isnan(got) & np.isnan(rounded)))
    return wrong


def _usual_size(values: Array) -> float:
    """Rounding errors go with the size of the terms, which a result near 0 does not show. The upper quartile does."""
    sizes = np.abs(values.reshape(-1)[:: max(1, values.size // _SAMPLE) | 1])
    sizes = sizes[np.isfinite(sizes) & (sizes > 0)]
    return max(float(np.quantile(sizes, 0.75)) if sizes.size else 0.0, float(values.size < _FEW))


def _last_store(output: Array, index: tuple[int, ...], stores: Sequence[Store]) -> tuple[Store | None, bool]:
    """The store of an element, and whether the output is an array that the kernels wrote at all."""
    arrays = {id(store.array): store.array for store in stores}
    bytes_in = {key: byte for key, array in arrays.items() if (byte := _byte_in(array, output, index)) is not None}
    found = (store for store in reversed(stores) if id(store.array) in bytes_in)
    return next((store for store in found if store.covers(bytes_in[id(store.array)])), None), bool(bytes_in)


def _byte_in(array: Array, output: Array, index: tuple[int, ...]) -> int | None:
    """Where an element lies in a kernel's argument, of which the output may be a view or a copy."""
    if array.flags.c_contiguous and np.may_share_memory(array, output):
        address = output.ctypes.data + sum(at * stride for at, stride in zip(index, output.strides, strict=True))
        return int(address - array.ctypes.data)
    if array.size == output.size and array.astype(output.dtype).tobytes() == output.tobytes():
        return int(np.ravel_multi_index(index, output.shape)) * array.itemsize if index else 0
    return None
