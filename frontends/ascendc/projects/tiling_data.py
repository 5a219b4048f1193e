"""Tiling structs, from their layouts in the host's debug information: their values, and their twins for a kernel."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from tilemu.emulator.dtypes import as_dtype
from tilemu.frontends.ascendc.arguments import size_of
from tilemu.frontends.ascendc.debug_info import Type
from tilemu.frontends.ascendc.graph import BY_NUMPY, DATA_TYPES
from tilemu.frontends.ascendc.structs import TILINGS


def find(structs: Sequence[Type], name: str | None, size: int | None = None) -> Type:
    """The struct of this name, or else the only one of this size, or None."""
    found = [kind for kind in structs if kind["struct"] == name] or [kind for kind in structs if kind["size"] == size]
    found = [kind for kind in found if kind["size"] == size] or found
    return found[0] if found and (len(found) == 1 or found[0]["struct"] == name) else None


def values(kind: Type, data: bytes, at: int = 0) -> Any:
    if isinstance(kind, str) or "pointer" in kind:
        return np.frombuffer(data, as_dtype(kind if isinstance(kind, str) else "uint64"), 1, at)[0].item()
    if "array" in kind:
        return [values(kind["array"], data, at + index * size_of(kind["array"])) for index in range(kind["count"])]
    return {name: values(inner, data, at + offset) for name, offset, inner in kind["fields"]}


def declarations(kinds: Sequence[Type]) -> str:
    """Plain structs, as the vendor's build makes them from BEGIN_TILING_DATA_DEF."""
    return "\n".join(dict.fromkeys(line for kind in kinds for line in _declarations(kind)))


def _declarations(kind: Type) -> Iterator[str]:
    members = []
    for name, offset, inner in kind["fields"]:
        lengths = ""
        while not isinstance(inner, str) and "array" in inner:
            lengths, inner = f"{lengths}[{inner['count']}]", inner["array"]
        if isinstance(inner, str):
            members.append(f"{DATA_TYPES[BY_NUMPY[inner]].cpp} {name}{lengths} = {{}};")
        else:
            yield from () if inner["struct"] in TILINGS else _declarations(inner)
            members.append(f"alignas({math.gcd(8, offset)}) {inner['struct']} {name}{lengths};")
    yield f"struct alignas(8) {kind['struct']} {{ {' '.join(members)} }};"
