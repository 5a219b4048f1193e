"""The elementwise functions: their value, and the library's way to it.

Values are exact to the rounding of the result. The library's approximations are not imitated, but their
instructions, as read from its float routines for architecture 2201, give the cost.
"""

from collections.abc import Callable
from enum import Enum, auto
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from tilemu.emulator.dtypes import Array
from tilemu.emulator.isa.arithmetic import maximum, minimum
from tilemu.emulator.reporting import report
from tilemu.kernels.adv.operands import has_usual_library


class Layout(Enum):
    """Where a function's buffers lie in the scratch that it is given."""

    SPREAD = auto()  # it is divided equally, and each buffer is used from its start
    PACKED = auto()  # one after another, from the start
    ANYWHERE = auto()  # they differ in size, so all of it counts as overwritten


class Function(NamedTuple):
    value: Callable[..., Array]
    steps: str
    breaks_in_place: tuple[str, ...] = ()  # dtypes for which the library writes dst before it has read src
    allows_in_place: bool = False  # by the manual
    widens: bool = True  # 16-bit data goes through float32
    types: str = "f16 f32"
    buffers: tuple[int, int] | None = None  # (half, float), of the data's size, if not what `tmp_size` counts
    idle: int = 0  # of those for float, how many at the end it never touches
    layout: Layout = Layout.SPREAD
    grain: int = 32  # a piece is a multiple of this many elements


def _exact(value: Callable[..., Any], steps: str, *breaks_in_place: str, **options: Any) -> Function:
    def in_float64(*operands: Array) -> Array:
        return np.asarray(value(*(np.asarray(operand, np.float64) for operand in operands)))

    return Function(in_float64, steps, breaks_in_place, **options)


def _special(name: str) -> Callable[[Array], Array]:
    def value(x: Array) -> Array:
        import scipy.special  # slow to load, and few kernels need it

        return np.asarray(getattr(scipy.special, name)(x))

    return value


def _whole(rounding: Callable[[Array], Array]) -> Callable[[Array], Array]:
    return lambda x: rounding(x) + 0.0  # the chip's cast gives +0 for -0


def _up_to_half_range(name: str, value: Callable[[Array], Array]) -> Callable[[Array], Array]:
    """The manual promises nothing beyond the largest half, also for float data."""

    def checked(x: Array) -> Array:
        if (beyond := x[(np.abs(x) > _HALF_MAX) & np.isfinite(x)]).size and has_usual_library():
            summary = f"runs `adv.{name}` on {beyond[0]:g}, but the library is valid only within {_HALF_MAX}"
            report("range", summary, "Bring the data into that range first.", severity="warning")
        return value(x)

    return checked


def _gate(x: Array, scaled: Array) -> Array:
    """x * sigmoid(scaled)."""
    return np.asarray(x / (1 + np.exp(-scaled)))


def _gelu(x: Array) -> Array:
    return _gate(x, 1.5957691216057308 * (x + 0.044715 * x**3))


def _gelu_by_parabola(x: Array) -> Array:
    curve = 0.5 - 0.1444 * (np.minimum(np.abs(0.7071 * x), 1.769) - 1.769) ** 2
    return np.asarray(x * (np.sign(x) * curve + 0.5))


def _series(terms: int) -> str:
    return "muls " + "adds mul " * terms


_HALF_MAX = 65504
_BOTH = ("float16", "float32")
_SIGN = "muls abs adds div "
_ASIN = f"mul muls adds sqrt mul mul {_series(7)} muls adds mul muls sqrt {_series(7)} "
_ASIN += f"mins adds cast cast muls mul muls adds mul add {_SIGN} mul "
_ATAN_PIECE = f"muls adds adds div abs mul mul {_series(4)} adds min "
_SIN = f"muls cast cast {'muls sub ' * 4} mul muls cast cast muls muls add adds {_series(4)} mul "
_TAN = f"adds muls cast {'muls sub sub adds ' * 5} mul {_series(2)} adds mul mul div "
_PICK = "duplicate compare select add "
_DIGAMMA = f"ln duplicate div muls sub mul {'duplicate mul sub ' * 7} {'adds div add ' * 10} "

FUNCTIONS = {
    "acos": _exact(np.arccos, _ASIN + "adds muls", *_BOTH, buffers=(6, 4), layout=Layout.ANYWHERE),
    "acosh": _exact(
        _up_to_half_range("acosh", np.arccosh), "mul adds sqrt add div mul ln", buffers=(4, 1), layout=Layout.PACKED
    ),
    "asin": _exact(np.arcsin, _ASIN, *_BOTH, buffers=(6, 4), layout=Layout.ANYWHERE),
    "asinh": _exact(
        _up_to_half_range("asinh", np.arcsinh),
        f"abs mul adds sqrt add ln {_SIGN} mul",
        buffers=(6, 3),
        layout=Layout.PACKED,
    ),
    "atan": _exact(np.arctan, f"mins maxs abs mul mul {_series(4)} {_ATAN_PIECE * 3} {_SIGN} mul"),
    "atanh": _exact(np.arctanh, "adds muls adds div ln muls", layout=Layout.PACKED),
    "ceil": _exact(_whole(np.ceil), "cast", idle=1),
    "cos": _exact(_up_to_half_range("cos", np.cos), _SIN + "adds adds muls sub adds mins maxs"),
    "cosh": _exact(np.cosh, "adds exp duplicate div add"),
    "digamma": _exact(
        _special("digamma"), f"{_DIGAMMA * 2} cast sub {_series(6)} div {_PICK * 7}", "float32", layout=Layout.ANYWHERE
    ),
    "erf": _exact(_special("erf"), f"mins maxs mul {_series(5)} {'adds mul ' * 4} adds div"),
    "erfc": _exact(
        _special("erfc"),
        f"mins maxs abs adds div mins {_series(12)} div mul muls exp mul muls adds mul add",
        buffers=(12, 5),
    ),
    "floor": _exact(_whole(np.floor), "cast"),
    "frac": _exact(lambda x: x - np.trunc(x), "cast sub", "float32"),
    "lgamma": _exact(
        _special("gammaln"), f"abs {_series(7) * 8} ln ln ln div cast cast cast {_PICK * 14}", layout=Layout.ANYWHERE
    ),
    "log": _exact(np.log, "ln", widens=False),
    "log10": _exact(np.log10, "ln muls", widens=False),
    "log2": _exact(np.log2, "ln muls"),
    "round": _exact(_whole(np.rint), "cast", allows_in_place=True),
    "sigmoid": _exact(lambda x: _gate(np.ones(()), x), "muls exp adds duplicate div", widens=False, grain=8),
    "sign": _exact(
        lambda x: (x > 0).astype(x.dtype) - (x < 0),  # 0 for NaN
        "duplicate compare compare duplicate select duplicate select add",
        *_BOTH,
        widens=False,
        layout=Layout.ANYWHERE,
    ),
    "silu": _exact(lambda x: _gate(x, x), "muls exp adds div", *_BOTH, widens=False),
    "sin": _exact(_up_to_half_range("sin", np.sin), _SIN),
    "sinh": _exact(np.sinh, "muls adds exp adds exp sub"),
    "tan": _exact(_up_to_half_range("tan", np.tan), _TAN, layout=Layout.PACKED),
    "tanh": _exact(np.tanh, "mins maxs muls exp adds adds div"),
    "trunc": _exact(_whole(np.trunc), "cast", allows_in_place=True, idle=1),
}


def exp_by_series(level: int) -> Function:
    """e to the whole part, times `level` Taylor terms of the fraction. A low level shows in the result."""

    def value(x: Array) -> Array:
        whole = np.floor(x)
        fraction = np.where(np.isfinite(x), x - whole, 0)
        series = np.ones_like(x)
        for term in range(min(level, 20), 0, -1):  # later terms are below float64's last bit
            series = 1 + series * fraction / term
        return np.asarray(np.exp(whole) * series)

    return _exact(value, f"adds cast sub exp adds adds adds {'mul muls add ' * (level - 1)} mul")


def _power(base: Array, exponent: Array) -> Array:
    if base.dtype.kind == "f":
        return np.asarray(np.power(base, exponent, dtype=np.float64))
    whole = np.power(base, np.abs(exponent.astype(np.int64))).astype(np.int32)
    return np.where((exponent < 0) & (np.abs(base) != 1), 0, whole)  # the reciprocal is truncated


def _axpy(x: Array, y: Array, scalar: Array) -> Array:
    return np.asarray(np.multiply(x, scalar, dtype=np.float32) + y)


def _fmod(x: Array, y: Array) -> Array:
    """The library's formula in float32, which loses digits as the quotient grows."""
    return np.asarray(x - np.trunc(np.divide(x, y, dtype=np.float32)) * y)


_POWER_STEPS = f"abs ln mul exp {'cast muls ' * 3} mul {'abs compare compare bitwise_and select ' * 4}"

EXP = _exact(np.exp, "exp", widens=False, buffers=(0, 0))
POWER = Function(_power, _POWER_STEPS, ("float32", "int32"), types="f16 f32 i32", layout=Layout.ANYWHERE)
XOR = Function(
    np.bitwise_xor,
    "bitwise_and bitwise_or bitwise_not bitwise_and",
    ("int16", "uint16"),
    widens=False,
    types="i16 u16",
)
AXPY = Function(_axpy, "axpy", types="f16 f32 f16>f32")
SWISH = _exact(lambda x, beta: _gate(x, beta * x), "muls exp adds div", *_BOTH, widens=False)
SWIGLU = _exact(
    lambda a, b, beta: a * _gate(b, beta * b), "muls exp adds div mul", "float32", grain=16, layout=Layout.PACKED
)

BINARY = {
    "fmod": Function(_fmod, "div cast mul sub", ("float32",), idle=1),
    "geglu": _exact(
        lambda a, b: a * _gelu(b), "mul adds mul muls exp adds div mul", "float32", grain=16, layout=Layout.PACKED
    ),
    "reglu": _exact(lambda a, b: a * np.maximum(b, 0), "maxs mul", "float32", types="f16 bf16 f32", buffers=(6, 0)),
    "xor": XOR,
}

_in_own_type = partial(_exact, allows_in_place=True, widens=False)
GELUS = {
    "gelu": _in_own_type(_gelu, "mul mul muls add muls mins exp abs muls exp adds div mul", buffers=(2, 2)),
    "faster_gelu": _in_own_type(lambda x: _gate(x, 1.702 * x), "muls exp adds div", buffers=(1, 1)),
    "faster_gelu_v2": _in_own_type(
        _gelu_by_parabola, "muls abs mins adds mul muls adds adds abs div mul adds mul", buffers=(3, 3)
    ),
}
CLAMPS = {
    "clamp_max": Function(minimum, "mins", widens=False, buffers=(0, 0)),
    "clamp_min": Function(maximum, "maxs", widens=False, buffers=(0, 0)),
}
