"""A sweep as a heat map, and as time against UB use."""

from __future__ import annotations

import numbers
from itertools import product
from typing import TYPE_CHECKING, Any

import numpy as np

from tilemu.emulator.chips import KIB
from tilemu.explorer import Row, Sweep
from tilemu.explorer.text import printable
from tilemu.plot.style import BLUE, GREEN, GREY, INK, ORANGE, PALE, PURPLE, RED, US, dress, literal, new_figure

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_MOST_TICKS, _MOST_NUMBERS = 16, (12, 16)  # past these, labels would run into one another
_MOST_LABELS, _MOST_BANDS = 4, 3


def heat_map(sweep: Sweep, x: str | None = None, y: str | None = None) -> Figure:
    """The best time for each pair of values of two parameters; by default, the two with most values."""
    figure = new_figure(_title(sweep), 4.4, 8)
    _heat_map(figure.subplots(), sweep, x, y)
    return figure


def time_against_ub(sweep: Sweep) -> Figure:
    """Every legal tiling, with a line through those that no other beats on both time and UB use."""
    figure = new_figure(_title(sweep), 4.4, 8)
    _time_against_ub(figure.subplots(), sweep)
    return figure


def overview(sweep: Sweep) -> Figure:
    figure = new_figure(_title(sweep), 4.2, 11)
    left, right = figure.subplots(1, 2, width_ratios=[4, 3])
    _heat_map(left, sweep, None, None)
    _time_against_ub(right, sweep)
    return figure


def _title(sweep: Sweep) -> str:
    if not isinstance(sweep, Sweep):
        raise TypeError(f"this picture takes the result of tilemu.explore, not a {type(sweep).__name__}")
    return f"{sweep.title}: best {sweep.best.task_us:.2f} {US}"


def _levels(sweep: Sweep, name: str | None) -> list[str]:
    """A parameter's values as text, which every value has and which can be hashed; numbers in order."""
    values = {_level(row, name): row.point[name] if name else 0 for row in sweep}
    return sorted(values, key=lambda text: (0, values[text]) if isinstance(values[text], numbers.Real) else (1, text))


def _level(row: Row, name: str | None) -> str:
    return printable(row.point[name]) if name else ""


def _three_digits(time: float) -> str:
    return f"{time:,.{max(0, 2 - int(np.log10(time)))}f}"


def _why_illegal(row: Row) -> str:
    assert row.fault
    if row.fault.kind == "ub-overflow" and row.ub_bytes:
        return f"needs\n{-(-row.ub_bytes // KIB):,} KiB"
    return literal(row.fault.kind.replace("Error", "-Error"), 20).replace("-", "\n")


def _heat_map(axes: Axes, sweep: Sweep, x: str | None, y: str | None) -> None:
    sweep.check_parameters(*filter(None, (x, y)))
    counts = {name: len(_levels(sweep, name)) for name in sweep.swept if name not in (x, y)}
    others = sorted((name for name in counts if counts[name] > 1), key=lambda name: -counts[name])
    x, y = (name or (others.pop(0) if others else None) for name in (x, y))
    # The best of one buffer and of two would hide what the second gains, so each count has its own band of rows.
    band = next((name for name in others if name.lower() == "buffers" and counts[name] <= _MOST_BANDS), None)
    others = [name for name in others if name != band]
    bands, heights = _levels(sweep, band), _levels(sweep, y)
    columns = {level: at for at, level in enumerate(_levels(sweep, x))}
    rows = {levels: at for at, levels in enumerate(product(bands, heights))}

    def cell(row: Row) -> tuple[int, int]:
        return rows[_level(row, band), _level(row, y)], columns[_level(row, x)]

    # Of illegal tilings, the one that needs least UB speaks for its cell.
    order = sorted(sweep, key=lambda row: (row.rank or np.inf, row.ub_bytes or np.inf), reverse=True)
    shown = {cell(row): row for row in order}
    best = {at: row.task_us for at, row in shown.items()}
    times = np.full((len(rows), len(columns)), np.nan)
    for at, time in best.items():
        times[at] = time  # None, where every tiling is illegal, is NaN
    low, high = np.nanmin(times), max(np.nanmax(times), 1.1 * np.nanmin(times))
    axes.set_facecolor(PALE)
    image = axes.imshow(times, "viridis_r", "log", vmin=low, vmax=high, aspect="auto", origin="lower")
    bar = axes.figure.colorbar(image, ax=axes, pad=0.02)
    bar.set_ticks(ticks := list(np.geomspace(low, high, 5)), labels=list(map(_three_digits, ticks)))
    bar.ax.minorticks_off()
    bar.ax.tick_params(labelsize=8)
    if len(columns) <= _MOST_NUMBERS[0] and len(rows) <= _MOST_NUMBERS[1]:
        for (row, column), time in best.items():
            colour = INK if time is None or time / low < (high / low) ** 0.45 else "white"
            text = _why_illegal(shown[row, column]) if time is None else _three_digits(time)
            axes.text(column, row, text, ha="center", va="center", fontsize=7.5 if time else 6, color=colour)
    row, column = cell(sweep.best)
    axes.broken_barh([(column - 0.5, 1)], (row - 0.5, 1), facecolor="none", edgecolor=RED, linewidth=2, clip_on=False)
    axes.set(xlim=(-0.5, len(columns) - 0.5), ylim=(-0.5, len(rows) - 0.5))
    for axis, levels in ((axes.xaxis, list(columns)), (axes.yaxis, [height for _, height in rows])):
        every = -(-len(levels) // _MOST_TICKS)
        axis.set_ticks(range(0, len(levels), every), [literal(level, 16) for level in levels[::every]])
    if band:
        axes.hlines(np.arange(1, len(bands)) * len(heights) - 0.5, -0.5, len(columns) - 0.5, "white", linewidth=4)
        side = axes.secondary_yaxis("right")
        labels = [literal(f"{band} = {level}") for level in bands]
        side.set_yticks((np.arange(len(bands)) + 0.5) * len(heights) - 0.5, labels, rotation=90, va="center", size=8)
        side.tick_params(length=0)
    if sum(map(len, list(columns)[:_MOST_TICKS])) > 55:
        axes.tick_params("x", rotation=45)
    over = f", at the best {' and '.join(others)}" if others else ""
    kinds = sorted({row.fault.kind for row in shown.values() if row.fault})
    grey = "\n" + literal(f"Grey is illegal: {', '.join(kinds)}", 70) if kinds else ""
    dress(axes, literal(f"Time ({US}){over}", 70) + grey, literal(x or ""), literal(y or ""))


def _time_against_ub(axes: Axes, sweep: Sweep) -> None:
    legal: Any = sorted(sweep.legal, key=lambda row: (row.ub_bytes, row.task_us))
    used, times = np.array([(row.ub_bytes / KIB, row.task_us) for row in legal]).T
    size = 14 if len(legal) > 50 else 40
    bottlenecks = np.array([row.bottleneck for row in legal])
    for name, colour in zip(np.unique(bottlenecks), (BLUE, ORANGE, GREEN, PURPLE, GREY) * 4, strict=False):
        chosen = bottlenecks == name
        axes.scatter(used[chosen], times[chosen], size, colour, alpha=0.7, linewidths=0, label=f"bound by {name}")
    axes.step(used, np.minimum.accumulate(times), INK, where="post", linewidth=0.8, label="best within this UB")
    best: Any = sweep.best
    axes.scatter(best.ub_bytes / KIB, best.task_us, 130, RED, marker="*", zorder=3, label="best")
    _label_best(axes, sweep, legal)
    axes.set_xlim(0, 1.02 * sweep.subject.chip.ub_bytes / KIB)
    if times.max() > 3 * times.min():
        axes.set_yscale("log")
        axes.set_yticks([float(f"{time:.2g}") for time in np.geomspace(times.min(), times.max(), 6)])
        axes.yaxis.set_major_formatter("{x:,g}")
        axes.minorticks_off()
    axes.figure.legend(loc="outside lower right", ncols=6, frameon=False, fontsize=8, columnspacing=1)
    dress(axes, "Time against UB use", "UB (KiB)", f"time ({US})")


def _label_best(axes: Axes, sweep: Sweep, by_ub: list[Any]) -> None:
    """Label the fastest tiling, and those on the line that take under half the UB of the one before."""
    chosen: list[Any] = [sweep.best]
    while len(chosen) < _MOST_LABELS and (smaller := [row for row in by_ub if 2 * row.ub_bytes < chosen[-1].ub_bytes]):
        chosen.append(min(smaller, key=lambda row: row.task_us))
    varied = [name for name in sweep.swept if len(_levels(sweep, name)) > 1] or sweep.swept
    key = []
    for letter, row in zip("ABCD", chosen, strict=False):
        place = row.ub_bytes / KIB, row.task_us
        axes.annotate(letter, place, (5, 5), textcoords="offset points", color=RED, fontsize=9, weight="bold")
        values = ", ".join(f"{name}={_level(row, name)}" for name in varied)
        key.append(literal(f"{letter}: {values}", 52) + f" ({_three_digits(row.task_us)} {US})")
    box = {"facecolor": "white", "edgecolor": PALE, "alpha": 0.9}
    axes.text(0.98, 0.98, "\n".join(key), transform=axes.transAxes, ha="right", va="top", ma="left", size=7, bbox=box)
