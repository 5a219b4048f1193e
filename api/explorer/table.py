"""The result of a sweep: its rows in order of predicted time, and the ways to show and save them."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from importlib import import_module
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, overload

from tilemu.emulator.faults import Fault
from tilemu.emulator.run import Run
from tilemu.explorer import text
from tilemu.explorer.space import Space
from tilemu.explorer.struct_advice import struct_with_notes
from tilemu.explorer.subject import Outcome, Subject
from tilemu.tiling import SoftMaxTiling
from tilemu.tiling.record import counted

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_RESULTS = ("task_us", "ub_bytes", "padding_waste", "bottleneck", "fault", "warnings")
_LANGUAGES = {"cpp": "cpp", "c++": "cpp", "ascendc": "cpp", "pyasc": "pyasc", "python": "pyasc"}
_SHOWN = 10  # legal rows that a display starts with


@dataclass(frozen=True, kw_only=True, repr=False)
class Row(Outcome):
    """One point of the space. An illegal one has a `fault`, and no rank or time."""

    rank: int | None
    subject: Subject

    def __getitem__(self, column: str) -> Any:
        return self.to_dict()[column]

    def to_dict(self) -> dict[str, Any]:
        results = {name: getattr(self, name) for name in _RESULTS}
        results["fault"] = self.fault and f"{self.fault.kind}: {self.fault.summary}"
        results["warnings"] = ", ".join(dict.fromkeys(fault.kind for fault in self.warnings)) or None
        return {"rank": self.rank} | {_column(name): value for name, value in self.point.items()} | results

    def run(self, launch: int = 0) -> Run:
        """Launch this point again, in full, for pictures and details. `launch` picks one of several."""
        runs = self.subject.runs(self)
        if not -len(runs) <= launch < len(runs):
            raise ValueError(f"this point starts {counted(len(runs), 'kernel')}, so it has no launch {launch}")
        return runs[launch]

    @property
    def tiling(self) -> SoftMaxTiling | None:
        """The struct for one tile of a softmax operator, with its notes, if the point is legal."""
        if self.fault or not (self.plan and self.plan.tiling):
            return None
        return struct_with_notes(self.plan, self.plan.tiling)

    def code(self, language: str = "cpp") -> str:
        """The tiling struct to paste into a kernel, in "cpp" or "pyasc". Its notes follow as comments."""
        language = _language(language)
        if not (struct := self.tiling):
            raise ValueError("only a legal row of the softmax or log_softmax operator has a tiling struct")
        return struct.to_cpp() if language == "cpp" else struct.to_pyasc()

    def program(self, language: str = "cpp") -> str:
        """A whole program in "cpp" or "pyasc": the kernel that was timed, and a host that checks its result."""
        if not (self.kernel and self.task_us):
            raise ValueError("only a legal row of the softmax or log_softmax of floats has a program")
        return self.kernel.program(_language(language), self.task_us, self.subject.l2)

    @property
    def label(self) -> str:
        return text.printable(", ".join(f"{name}={text.printable(value)}" for name, value in self.point.items()))

    def __repr__(self) -> str:
        if self.fault:
            return f"{self.label}: illegal\n{self.fault}"
        figures = (
            f"{self.label}: {self.task_us:.2f} us, {self.ub_bytes:,} UB bytes, "
            f"{self.padding_waste:.1%} padding, bottleneck {self.bottleneck}"
        )
        return "\n".join([figures, *map(_sentence, self.warnings)])

    def _cells(self) -> list[str]:
        used, record = self.ub_bytes, self.to_dict()
        cells = [
            str(self.rank or "-"),
            *map(text.printable, self.point.values()),
            "" if self.task_us is None else f"{self.task_us:.2f}",
            "" if used is None else f"{used:,} ({used / self.subject.chip.ub_bytes:.0%})",
            "" if self.padding_waste is None else f"{self.padding_waste:.1%}",
            self.bottleneck or "",
        ]
        remark = record["fault"] or (f"warning: {record['warnings']}" if self.warnings else "")
        return [*cells, text.printable(remark.partition("; ")[0])]


@dataclass(frozen=True, repr=False)
class Sweep(Sequence[Row]):
    """Legal rows, fastest first, and then the illegal ones. Of two equally fast rows, less UB wins."""

    subject: Subject
    parameters: tuple[str, ...]
    swept: tuple[str, ...]  # those that the space names; an operator chooses the rest
    rows: tuple[Row, ...]
    untried: int = 0  # the points that Ctrl-C left

    @classmethod
    def ranked(cls, subject: Subject, parameters: Iterable[str], space: Space, outcomes: list[Outcome]) -> Sweep:
        order = sorted(outcomes, key=lambda o: (1,) if o.task_us is None else (0, round(o.task_us, 6), o.ub_bytes))
        rows = (Row(**vars(o), rank=None if o.fault else rank, subject=subject) for rank, o in enumerate(order, 1))
        return cls(subject, tuple(parameters), tuple(space.axes), tuple(rows), len(space) - len(outcomes))

    def __len__(self) -> int:
        return len(self.rows)

    @overload
    def __getitem__(self, index: int) -> Row: ...
    @overload
    def __getitem__(self, index: slice) -> Sweep: ...
    def __getitem__(self, index: int | slice) -> Row | Sweep:
        return replace(self, rows=self.rows[index]) if isinstance(index, slice) else self.rows[index]

    @property
    def interrupted(self) -> bool:
        return self.untried > 0

    @property
    def legal(self) -> Sweep:
        return replace(self, rows=tuple(row for row in self.rows if not row.fault))

    @property
    def illegal(self) -> Sweep:
        return replace(self, rows=tuple(row for row in self.rows if row.fault))

    @property
    def best(self) -> Row:
        if not (legal := self.legal):
            raise ValueError("the sweep has no legal tiling" + (f"; the first is {self[0]}" if self else ""))
        return min(legal, key=lambda row: row.rank or 0)

    def where(self, /, **values: Any) -> Sweep:
        """The rows with these parameter values. They keep their ranks."""
        self.check_parameters(*values)
        return replace(self, rows=tuple(row for row in self.rows if values.items() <= row.point.items()))

    def check_parameters(self, *names: str) -> None:
        for name in names:
            if name not in self.parameters:
                raise ValueError(f"the sweep has no parameter {name!r}; it has {', '.join(self.parameters)}")

    @property
    def columns(self) -> list[str]:
        return ["rank", *map(_column, self.parameters), *_RESULTS]

    def to_pandas(self) -> Any:
        try:
            pandas = import_module("pandas")
        except ImportError as error:
            raise ImportError("to_pandas needs pandas: pip install pandas") from error
        frame = pandas.DataFrame([row.to_dict() for row in self], columns=self.columns)
        return frame.astype({"rank": "Int64", "ub_bytes": "Int64", "task_us": float, "padding_waste": float})

    def to_csv(self, path: str | PathLike[str] | None = None) -> str:
        """The text, which is also written to `path` if one is given."""
        return _saved(text.as_csv(self.columns, (row.to_dict().values() for row in self)), path)

    def to_json(self, path: str | PathLike[str] | None = None) -> str:
        """A list with an object for each row; also written to `path` if one is given."""
        return _saved(text.as_json([row.to_dict() for row in self]), path)

    def plot(self) -> Figure:
        """The heat map beside time against UB use."""
        from tilemu import plot  # matplotlib is optional

        return plot.overview(self)

    @property
    def title(self) -> str:
        return text.printable(f"{self.subject.name} on {self.subject.chip.name}, {self.subject.l2} L2")

    def table(self, top: int | None = _SHOWN) -> str:
        """The `top` fastest rows and some illegal ones, or with None every row."""
        caption, header, rows, footer = self._display(top)
        return "\n".join([caption, text.as_columns(header, rows), *footer])

    def __repr__(self) -> str:
        return self.table()

    def _repr_html_(self) -> str:
        return text.as_html(*self._display(_SHOWN))

    def _display(self, top: int | None) -> tuple[str, list[str], list[list[str]], list[str]]:
        legal, illegal = self.legal.rows, self.illegal.rows
        caption = f"{self.title}: {len(legal):,} legal of {counted(len(self), 'tiling')}"
        caption += f"; interrupted, with {self.untried:,} untried" * self.interrupted
        shown = self.rows if top is None else legal[:top] + illegal[: max(3, top - len(legal))]
        header = ["rank", *map(text.printable, self.parameters), "time (us)", "UB bytes", "padding", "bottleneck"]
        footer = [f"... and {len(self) - len(shown):,} more"] * (len(shown) < len(self))
        explained = set()
        for row in filter(lambda row: row.rank, shown):
            for warning in row.warnings:
                if (cause := (warning.kind, warning.lineno, warning.cure)) not in explained:
                    explained.add(cause)
                    footer.append(f"Rank {row.rank}: {_sentence(warning)}")
        return caption, [*header, "fault"], [row._cells() for row in shown], footer


def _language(name: str) -> str:
    if (language := _LANGUAGES.get(str(name).lower())) is None:
        raise ValueError(f"language must be 'cpp' or 'pyasc', not {name!r}")
    return language


def _sentence(warning: Fault) -> str:
    line = f"{warning.line}: " if warning.lineno else ""
    return text.printable(f"{line}{warning.kind}: {warning.summary}. {warning.cure}")


def _column(parameter: str) -> str:
    return f"point.{parameter}" if parameter in ("rank", *_RESULTS) else parameter


def _saved(content: str, path: str | PathLike[str] | None) -> str:
    if path is not None:
        Path(path).write_text(content, encoding="utf-8", newline="")
    return content
