"""The vector instructions and the scratch that a tile function stands for, found by tracing it on NumPy."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from tilemu.emulator.chips import BLOCK, REPEAT
from tilemu.emulator.dtypes import Array, DType
from tilemu.kernels.definitions import Port, as_tuple

_WORD = 4  # the vector unit has nothing wider, so float64 in a tile function only adds accuracy

_SERIES = "mul " + "muls adds " * 8  # any other function, at the typical length of the vendor's expansions
_BY_INSTRUCTIONS = {
    "": "broadcast_to reshape transpose getitem view",
    "add": "add",
    "sub": "subtract",
    "mul": "multiply square",
    "div": "divide reciprocal",
    "muls": "negative",
    "max": "maximum",
    "min": "minimum",
    "abs": "absolute",
    "sqrt": "sqrt cbrt",
    "exp": "exp",
    "ln": "log",
    "muls exp": "exp2",
    "ln muls": "log2 log10",
    "exp adds": "expm1",
    "adds ln": "log1p",
    "ln mul exp": "power",
    "div cast mul sub": "fmod",
    "muls exp adds adds div": "tanh",
    "exp div add muls": "sinh cosh",
    "cast": "astype floor ceil rint trunc",
    "select": "where",
    "compare": "equal not_equal less less_equal greater greater_equal isfinite",
    "compare select compare select": "sign",
    "bitwise_and": "bitwise_and",
    "bitwise_or": "bitwise_or bitwise_xor",
    "bitwise_not": "invert",
    "bitwise_and bitwise_or": "copysign",
    "shift_left": "left_shift",
    "shift_right": "right_shift",
    "copy": "concatenate flip stack",
    "add " * 6: "cumsum cumprod",
}
_INSTRUCTIONS = {name: key.split() for key, names in _BY_INSTRUCTIONS.items() for name in names.split()}
_REDUCTIONS = {"max": "max", "min": "min", "sum": "add", "prod": "mul", "any": "max", "all": "min"}
_REDUCTIONS |= {"argmax": "max", "argmin": "min"}
_WITH_SCALAR = {"add": "adds", "sub": "adds", "mul": "muls", "max": "maxs", "min": "mins"}


class VectorCall(NamedTuple):
    instruction: str
    elements: int
    itemsize: int
    calls: int = 1  # that share the elements


@dataclass(frozen=True)
class Workload:
    vector_calls: tuple[VectorCall, ...]
    scratch: int  # bytes


def trace(function: Callable[..., Any], inputs: Sequence[Port], items: int) -> Workload:
    """The workload of `function` on a tile of this many items."""
    tape = _Tape(items if any(port.shape and not port.shared for port in inputs) else 0)
    samples = [np.ones(port.tile_shape(items), port.dtype) for port in inputs]
    with np.errstate(all="ignore"):
        results = function(*(_Value(tape, sample) if sample.ndim else sample for sample in samples))
    return tape.workload(as_tuple(results))


def dispatched(function: Callable[..., Any], *operands: Any, **options: Any) -> Any:
    """Call a function of arrays that is not NumPy's, such that a trace sees it too."""
    tape = next((x.tape for x in operands if isinstance(x, _Value)), None)
    if tape is None:
        return function(*operands, **options)
    results = function(*_each(operands, lambda value: value.sample), **options)
    return tuple(tape.call(lambda *_, result=result: result, operands, {}) for result in results)


class _Value(NDArrayOperatorsMixin):
    """Stands for an array, and tells the tape of every NumPy call that takes it."""

    def __init__(self, tape: "_Tape", sample: Array) -> None:
        self.tape, self.sample = tape, sample
        self.shape, self.dtype = sample.shape, sample.dtype

    def __array_ufunc__(self, ufunc: Any, method: str, *args: Any, **options: Any) -> "_Value":
        return self.tape.call(ufunc, args, options)

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> "_Value":
        return self.tape.call(function, args, options)

    def __getitem__(self, index: Any) -> "_Value":
        return self.tape.call(_getitem, (self, index), {})

    def view(self, dtype: Any) -> "_Value":
        return self.tape.call(np.ndarray.view, (self, dtype), {})


def _getitem(x: Array, index: Any) -> Any:
    return x[index]


class _Tape:
    def __init__(self, rows: int) -> None:
        self.rows = rows  # 0 if the items are elements
        self.vector_calls: list[VectorCall] = []
        self.known: dict[object, _Value] = {}  # a repeated expression is computed once
        self.homes: dict[int, int] = {}  # a view lives in the buffer of the value that it views
        self.buffers: dict[int, list[int]] = {}  # bytes, the step that writes it, the last that reads it
        self.work = 0

    def call(self, function: Any, args: Sequence[Any], options: dict[str, Any]) -> _Value:
        key = (function, repr(_each(args, id)), repr(options))
        if key not in self.known:
            sample = np.asarray(function(*_each(args, lambda value: value.sample), **options))
            operands: list[_Value] = []
            _each(args, operands.append)
            self.known[key] = result = _Value(self, sample)
            self._record(function.__name__.lstrip("_"), operands, len(operands) < len(args), result)
        return self.known[key]

    def _record(self, name: str, operands: list[_Value], with_scalar: bool, result: _Value) -> None:
        width = max(min(value.dtype.itemsize, _WORD) for value in (*operands, result))
        width, first, before = max(width, 2), operands[0], len(self.vector_calls)
        lanes = REPEAT // width
        if name in _REDUCTIONS:
            # Repeats are folded lane by lane, then the lanes are reduced, then the result fills a block.
            rows, fold = result.sample.size, _REDUCTIONS[name]
            if folds := (first.sample.size // rows - 1) // lanes:
                self.vector_calls.append(VectorCall(fold, rows * folds * lanes, width, folds))
            self.vector_calls.append(
                VectorCall(f"whole_reduce_{fold if fold in ('max', 'min') else 'sum'}", rows * lanes, width)
            )
            self.vector_calls.append(VectorCall("brcb", self._count(result), width))
            self.work = max(self.work, rows * REPEAT)
        elif not (name == "astype" and _same_on_chip(first.dtype, result.dtype)):
            count, calls = self._count(result), 1
            if self.rows and any(self._count(value) < count for value in operands):
                # Spreading a row's value over the row takes a call for each row, or for each strip of lanes.
                calls = min(self.rows, -(-count // (self.rows * lanes)))
            for instruction in _INSTRUCTIONS.get(name, _SERIES.split()):
                instruction = _WITH_SCALAR.get(instruction, instruction) if with_scalar else instruction
                self.vector_calls.append(VectorCall(instruction, count, width, calls))
        if len(self.vector_calls) == before:
            self.homes[id(result)] = self._home(first)
            return
        for home in map(self._home, operands):
            if home in self.buffers:
                self.buffers[home][2] = before
        bits = 1 if result.dtype == bool else 8 * min(result.dtype.itemsize, _WORD)
        self.buffers[id(result)] = [-(-self._count(result) * bits // 8), before, before + 1]

    def _home(self, value: _Value) -> int:
        return self.homes.get(id(value), id(value))

    def _count(self, value: _Value) -> int:
        """A value with one number a row fills a block a row."""
        size = value.sample.size
        return size * (BLOCK // _WORD) if size == self.rows and value.shape[:1] == (size,) else size

    def workload(self, results: Sequence[Any]) -> Workload:
        # A result may overwrite an operand that it is the last to read, and a temporary may use the
        # output buffer before the output does.
        outputs = [self.buffers.pop(self._home(x))[0] for x in results if self._home(x) in self.buffers]
        peak = 0
        for _, now, _ in self.buffers.values():
            live = [size for size, written, read in self.buffers.values() if written <= now < read]
            housed = max((size for size in live if size <= max(outputs, default=0)), default=0)
            peak = max(peak, sum(live) - housed)
        return Workload(tuple(self.vector_calls), peak + self.work)


def _same_on_chip(a: DType, b: DType) -> bool:
    return a == b or (a.kind == b.kind and min(a.itemsize, b.itemsize) >= _WORD)


def _each(args: Any, change: Callable[[_Value], Any]) -> Any:
    """`args` with `change` applied to each traced value, also within lists."""
    if isinstance(args, list | tuple):
        return type(args)(_each(arg, change) for arg in args)
    return change(args) if isinstance(args, _Value) else args
