"""Converters for argparse's `type=`, which take values as people type them in a shell."""

import re
from argparse import ArgumentTypeError

from tilemu.emulator.chips import KIB, find_chip

_BYTE_SIZE = re.compile(r"(\d{1,20}(?:\.\d{1,20})?)\s*(?:([kmg])i?)?b?")
_UNITS = {None: 1, "k": KIB, "m": KIB**2, "g": KIB**3}


def shape(text: str) -> tuple[int, ...]:
    """`128x1000`, `128X1000`, `128,1000`, `(128, 1000)` or `4096`."""
    axes = re.split(r"\s*[x,*\N{MULTIPLICATION SIGN}]\s*|\s+", text.lower().strip("()[] ").removesuffix(","))
    if not all(re.fullmatch(r"\d{1,20}", axis) for axis in axes):
        raise ArgumentTypeError(f"{text!r} is not a shape; write it as 128x1000 or 128,1000")
    return tuple(map(int, axes))


def byte_size(text: str) -> int:
    """`32768`, `32K`, `32KiB`, `32kb` or `1.5M`. On-chip sizes are binary, so K is always 1024."""
    match = _BYTE_SIZE.fullmatch(text.strip().lower())
    if not match:
        raise ArgumentTypeError(f"{text!r} is not a size in bytes; write it as 32768, 32K or 32KiB")
    whole, _, decimals = match[1].partition(".")
    size, rest = divmod(int(whole + decimals) * _UNITS[match[2]], 10 ** len(decimals))
    if rest:
        raise ArgumentTypeError(f"{text!r} is not a whole number of bytes")
    return int(size)


def dtype(text: str) -> str:
    """NumPy's name for a dtype such as `FP16`, `half` or `bf16`."""
    from tilemu.emulator.dtypes import as_dtype  # loads NumPy, which --help should not wait for

    try:
        return as_dtype(text).name
    except ValueError as error:
        raise ArgumentTypeError(str(error)) from None


def soc(text: str) -> str:
    """The vendor's name for a SoC such as `910b1`."""
    try:
        return find_chip(text).name
    except ValueError as error:
        raise ArgumentTypeError(str(error)) from None


def layout(text: str) -> str:
    """`ND` or `NZ`, in any letter case."""
    from tilemu.tiling.sizes import layout_name  # loads NumPy too

    try:
        return layout_name(text)
    except ValueError as error:
        raise ArgumentTypeError(str(error)) from None
