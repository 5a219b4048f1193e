"""What each pipe of a core does over time, and what it waits for."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from tilemu.emulator.run import Run
from tilemu.emulator.timing import Span, Stall, Timeline
from tilemu.explorer import Row
from tilemu.plot.style import BLUE, GREEN, GREY, ORANGE, PURPLE, US, add_key, as_run, dress, literal, new_figure

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_PIPES = {"MTE2": ("load", BLUE), "V": ("vector", GREEN), "MTE3": ("store", ORANGE), "S": ("scalar", PURPLE)}
_STALLS = {f"waits for {pipe}": colour for pipe, (_, colour) in _PIPES.items()}
_PIXELS = 800  # across the time axis


def timeline(
    run: Run | Row | Mapping[str, Run | Row],
    core: int | None = None,
    *,
    l2: str | None = None,
    window: tuple[float, float] | None = None,
) -> Figure:
    """The pipes of one core, by default the slowest. A dict of titles and runs puts them on one time axis.

    `window` is a start and an end in microseconds. `l2` is "cold", or for a row that of its sweep.
    """
    titled = run if isinstance(run, Mapping) else {"": run}
    if not titled:
        raise ValueError("timeline needs at least one run")
    if window and not window[0] < window[1]:
        raise ValueError(f"window must be (start, end) in microseconds, with the start first, not {window}")
    estimates = {
        title: as_run(given).estimate(l2 or (given.subject.l2 if isinstance(given, Row) else "cold"))
        for title, given in titled.items()
    }
    timelines = [estimate.timeline(core) for estimate in estimates.values()]
    shown = window or (0, max(found.end_us for found in timelines) or 1)
    names = dict.fromkeys(f"{estimate.kernel} on {estimate.chip.name}" for estimate in estimates.values())
    figure = new_figure(f"The pipes of {', '.join(names)}", 1 + 1.8 * len(titled))
    panels = figure.subplots(len(titled), sharex=True, squeeze=False)[:, 0]
    causes: set[str] = set()
    for axes, (title, estimate), found in zip(panels, estimates.items(), timelines, strict=True):
        causes |= _draw(axes, found, *shown)
        facts = f"task {estimate.task_us:,.2f} {US}, bottleneck: {estimate.bottleneck.name}"
        where = f"core {found.core} of {estimate.cores}"
        dress(axes, f"{literal(title, 60)}{': ' * bool(title)}{facts} ({where})")
    panels[-1].set_xlabel(f"time from the start of the core ({US})", fontsize=9)
    add_key(figure, {"at work": {"facecolor": GREY}} | {cause: _stall_style(cause) for cause in sorted(causes)})
    return figure


def _stall_style(cause: str) -> dict[str, Any]:
    """A stall has the colour of the pipe that it waits for."""
    return {"facecolor": "white", "edgecolor": _STALLS.get(cause, GREY), "hatch": "/////", "linewidth": 0}


def _draw(axes: Axes, found: Timeline, start: float, end: float) -> set[str]:
    """Returns the causes of the stalls drawn."""
    pixel = (end - start) / _PIXELS
    causes: set[str] = set()
    for lane, (pipe, (_, colour)) in enumerate(_PIPES.items()):
        stalls: dict[str, list[Span | Stall]] = defaultdict(list)
        for stall in found.stalls:
            if stall.pipe == pipe and stall.end_us > start and stall.start_us < end:
                stalls[stall.cause].append(stall)
        for cause, items in stalls.items():
            axes.broken_barh(_bars(items, pixel), (lane - 0.22, 0.44), **_stall_style(cause))
        causes |= stalls.keys()
        spans = [span for span in found.spans if span.pipe == pipe and span.end_us > start and span.start_us < end]
        # Too many to tell apart: without snapping to pixels, the shade shows how busy the pipe is.
        axes.broken_barh(_bars([*spans], pixel), (lane - 0.38, 0.76), facecolor=colour, linewidth=0, snap=False)
        for span in spans:
            left, right = max(start, span.start_us), min(end, span.end_us)
            if right - left > 4 * pixel:
                axes.plot([right, right], [lane - 0.38, lane + 0.38], "white", linewidth=0.6)
            if right - left > (6 * len(span.name) + 6) * pixel:
                axes.text((left + right) / 2, lane, literal(span.name), ha="center", va="center", c="white", size=7.5)
    axes.set(xlim=(start, end), ylim=(len(_PIPES) - 0.5, -0.5))
    axes.set_yticks(range(len(_PIPES)), [f"{pipe} ({job})" for pipe, (job, _) in _PIPES.items()])
    return causes


def _bars(items: list[Span | Stall], pixel: float) -> list[tuple[float, float]]:
    """The start and length of each. Those within one pixel become one bar of their total length."""
    bars: list[tuple[float, float]] = []
    for item in items:
        length = item.end_us - item.start_us
        if bars and item.end_us - bars[-1][0] < pixel:
            bars[-1] = (bars[-1][0], bars[-1][1] + length)
        else:
            bars.append((item.start_us, length))
    return bars
