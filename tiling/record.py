"""The vendor's SoftMaxTiling struct, and the ways to show it."""

import copy
import struct
from collections.abc import Iterable
from dataclasses import dataclass, fields
from html import escape
from typing import Self

from tilemu.tiling.sizes import FIELD_MAX, whole, within_32_bits

_STRUCT = struct.Struct("<16I")
_BASE_10 = "The library's LogSoftMax is base 10. Multiply by ln 10 = 2.302585 for the natural one, as in torch."


@dataclass(frozen=True)
class SoftMaxTiling:
    """How a softmax walks an [m, k] matrix: `range_m` chunks of `split_m` rows, then `tail_m` rows.

    All zero, the default, asks the kernel to work out its own tiling.
    """

    src_m: int = 0
    src_k: int = 0
    src_size: int = 0
    out_max_m: int = 0
    out_max_k: int = 0
    out_max_size: int = 0
    split_m: int = 0
    split_k: int = 0
    split_size: int = 0
    reduce_m: int = 0
    reduce_k: int = 0
    reduce_size: int = 0
    range_m: int = 0
    tail_m: int = 0
    tail_split_size: int = 0
    tail_reduce_size: int = 0

    # No annotation, so no field: these take no part in equality, hashing or asdict. Each text is whole lines.
    _reasons = ""
    _notes = ""
    _type_name = "SoftMaxTiling"

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if type(value) is not int or not 0 <= value <= FIELD_MAX:  # kernels make these in loops
                object.__setattr__(self, name, within_32_bits(name, whole(name, value)))

    @classmethod
    def from_rows(cls, m: int, k: int, e: int, rows: int, covered: int, reasons: Iterable[str] = ()) -> Self:
        """Chunks of `rows` rows over the first `covered`, with `e` elements in a block of sum or max."""
        chunks, tail = divmod(covered, rows)
        tiling = cls(
            *(m, k, m * k),
            *(m, e, m * e),
            *(rows, k, rows * k),
            *(rows, e, rows * e),
            *(chunks, tail, tail * k, tail * e),
        )
        object.__setattr__(tiling, "_reasons", "".join(f"{reason}\n" for reason in reasons))
        return tiling

    @classmethod
    def from_bytes(cls, data: bytes | bytearray | memoryview) -> Self:
        """Read the vendor's struct: 16 little-endian uint32."""
        raw = memoryview(data).tobytes()
        if len(raw) != _STRUCT.size:
            raise ValueError(f"a SoftMaxTiling struct has {_STRUCT.size} bytes, not {len(raw)}")
        return cls(*_STRUCT.unpack(raw))

    def with_notes(self, *notes: str) -> Self:
        """An equal tiling that shows these lines wherever it is printed, and as comments in its code."""
        noted = copy.copy(self)
        object.__setattr__(noted, "_notes", "".join(f"{note}\n" for note in dict.fromkeys([*self.notes, *notes])))
        return noted

    def for_log_softmax(self) -> Self:
        """An equal tiling that prints as a `LogSoftMaxTiling`, and says that the library's result is base 10."""
        noted = self.with_notes(_BASE_10)
        object.__setattr__(noted, "_type_name", "LogSoftMaxTiling")
        return noted

    @property
    def notes(self) -> list[str]:
        return self._notes.splitlines()

    def to_bytes(self) -> bytes:
        """The vendor's 64-byte struct."""
        return _STRUCT.pack(*(value for _, value in self._items()))

    def to_cpp(self, name: str = "tiling", type_name: str | None = None) -> str:
        """A C++ definition to paste into an Ascend C kernel. LogSoftMax takes a `LogSoftMaxTiling`."""
        noted = self.for_log_softmax() if type_name and type_name.endswith("LogSoftMaxTiling") else self
        body = self._lines(f"/*{_camel_case(field)}=*/{value}" for field, value in self._items())
        return f"{type_name or self._type_name} {name} = {{\n{body}}};{noted._comments('//')}"

    def to_pyasc(self, name: str = "tiling") -> str:
        """An assignment to paste into a pyasc kernel."""
        body = self._lines(f"{field}={value}" for field, value in self._items())
        return f"{name} = asc.adv.SoftmaxTiling(\n{body}){self._comments('#')}"

    def explain(self) -> str:
        """Why the tiling came out as it did, a step a line. One made from bare fields has only the result."""
        return f"{self._reasons}Result: {self.summary}."

    def __str__(self) -> str:
        cells = [f"{name:<16} {value:>8}" for name, value in self._items()]
        lines = ("  " + "   ".join(group) for group in _groups(cells))
        return "\n".join([f"{self._type_name}: {self.summary}", *lines, *self.notes])

    def _repr_html_(self) -> str:
        cells = [f"<th>{name}</th><td>{value}</td>" for name, value in self._items()]
        rows = "".join(f"<tr>{''.join(group)}</tr>" for group in _groups(cells))
        steps = "".join(f"<li>{escape(line)}</li>" for line in self.explain().splitlines())
        notes = "".join(f"<p>{escape(note)}</p>" for note in self.notes)
        return (
            f"<table><caption><b>{self._type_name}</b>: {escape(self.summary)}</caption>{rows}</table>{notes}"
            f"<details><summary>Why</summary><ol>{steps}</ol></details>"
        )

    def _items(self) -> list[tuple[str, int]]:
        return [(field.name, getattr(self, field.name)) for field in fields(self)]

    @property
    def summary(self) -> str:
        if not self.split_m:
            return "no rows covered, so the kernel works out its own tiling"
        tail = f"a tail of {counted(self.tail_m, 'row')}" if self.tail_m else "no tail"
        chunks = f"{counted(self.range_m, 'chunk')} of {counted(self.split_m, 'row')}"
        return f"{self.src_m} x {self.src_k} in {chunks} and {tail}"

    def _comments(self, mark: str) -> str:
        """A sentence a line, which keeps the lines of code short."""
        return "".join(f"\n{mark} " + note.replace(". ", f".\n{mark}   ") for note in self.notes)

    @staticmethod
    def _lines(cells: Iterable[str]) -> str:
        return "".join(f"    {', '.join(group)},\n" for group in _groups(list(cells)))


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def _groups(cells: list[str]) -> list[list[str]]:
    """The 16 fields by subject: source, statistics, chunk, chunk statistics, loop, tail."""
    return [cells[0:3], cells[3:6], cells[6:9], cells[9:12], cells[12:14], cells[14:16]]


def _camel_case(name: str) -> str:
    first, *rest = name.split("_")
    return first + "".join(word.title() for word in rest)
