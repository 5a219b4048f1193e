"""What the pictures share: their arguments, the figure, the colours, and the escaping of users' text."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from tilemu.emulator.run import Run
from tilemu.explorer import Row
from tilemu.explorer.text import printable

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

BLUE, GREEN, ORANGE, PURPLE, RED = "#4c86c6", "#54a868", "#f0a03c", "#9a7cc4", "#d6403a"
GREY, PALE, INK = "#a0a4a8", "#e9ebed", "#222222"
US = "\N{MICRO SIGN}s"


def new_figure(title: str, height: float, width: float = 10) -> Figure:
    from tilemu.plot.figure import Picture

    figure = Picture(figsize=(width, height), dpi=90, layout="constrained")
    figure.suptitle(literal(title, 125), fontsize=11, fontweight="bold")
    return figure


def literal(value: object, longest: int = 40) -> str:
    """Text as it is. Between two dollar signs, matplotlib would read mathematics."""
    text = printable(value)
    text = text if len(text) <= longest else text[: longest - 1] + "\N{HORIZONTAL ELLIPSIS}"
    return text.replace("$", r"\$")


def dress(axes: Axes, title: str = "", xlabel: str = "", ylabel: str = "") -> None:
    axes.set_title(title, fontsize=10, loc="left")
    axes.set_xlabel(xlabel, fontsize=9)
    axes.set_ylabel(ylabel, fontsize=9)
    axes.tick_params(labelsize=8)
    axes.spines[["top", "right"]].set_visible(False)


def add_key(figure: Figure, entries: Mapping[str, Mapping[str, Any]]) -> None:
    """A legend under the figure, from the name and the style of each kind of area."""
    patches = [figure.axes[0].fill([], [], **style)[0] for style in entries.values()]
    figure.legend(patches, list(entries), loc="outside lower center", ncols=len(entries), frameon=False, fontsize=9)


def as_run(given: Run | Row) -> Run:
    run = given.run() if isinstance(given, Row) else given
    if not isinstance(run, Run):
        raise TypeError(f"this picture takes what a launch returns, or a row of a sweep, not a {type(given).__name__}")
    return run
