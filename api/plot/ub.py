"""Where a kernel's buffers lie in the Unified Buffer, and which of them meet in its banks."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Hashable
from typing import TYPE_CHECKING, Any

from tilemu.emulator.chips import KIB
from tilemu.emulator.memory.ub import Buffer, Use
from tilemu.emulator.records import Instruction
from tilemu.emulator.run import Run, bytes_covered
from tilemu.emulator.timing import BankConflict
from tilemu.explorer import Row
from tilemu.plot.style import BLUE, GREEN, INK, ORANGE, PALE, PURPLE, RED, add_key, as_run, dress, literal, new_figure

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_COLOURS = {"input": BLUE, "output": ORANGE, "other buffer": GREEN, "scratch": PURPLE, "free": PALE}
_OVERFLOW: dict[str, Any] = {"facecolor": "none", "edgecolor": RED, "hatch": "///", "linewidth": 0}
_MOST_LINES, _MOST_CONFLICTS = 40, 6


def ub_map(run: Run | Row) -> Figure:
    """The UB of the core that uses most of it, with a line for each declaration. A failed run shows how far it got."""
    run = as_run(run)
    scratch = _scratch(run)
    buffers = [buffer for buffer in run.buffers if buffer.size]
    buffers += [buffer for buffer in scratch.values() if buffer.use in (Use.STACK, Use.LIBRARY)]
    groups: dict[Hashable, list[Buffer]] = defaultdict(list)
    queues: Counter[Hashable] = Counter()
    for buffer in sorted(buffers, key=lambda buffer: buffer.start):
        # One line, as in a loop or a helper, may make several queues. Each starts at its buffer 0.
        queues[_declaration(buffer)] += buffer.use is Use.QUEUE and not buffer.slot
        groups[_declaration(buffer), queues[_declaration(buffer)]].append(buffer)
    lines = list(groups.values())[:_MOST_LINES]
    conflicts = run.estimate().costly_conflicts[:_MOST_CONFLICTS] if run.chip.clock_mhz and run.traces else None

    size, used = run.chip.ub_bytes, bytes_covered(buffers)
    room = f"{size - used:,} free" if used <= size else f"{used - size:,} too many"
    title = f"The UB of {run.kernel} on {run.chip.name}: {used:,} of {size:,} bytes used, {room}"
    notes = _notes(run, conflicts)
    figure = new_figure(title, 1.7 + 0.27 * len(lines) + 0.17 * len(notes))
    axes, margin = figure.subplots(1, 2, sharey=True, width_ratios=[32, 0.01 + len(conflicts or ())])
    axes.broken_barh([(0, size / KIB)], (-0.45, 0.9), facecolor=PALE)
    kinds = {"free"}
    for at, line in enumerate(groups.values(), 1):
        first = line[0]
        kinds.add(kind := "scratch" if _declaration(first) in scratch else _kind(first))
        bars = [(buffer.start / KIB, buffer.size / KIB) for buffer in line]
        for y, height in [(-0.45, 0.9), (at - 0.35, 0.7)][: 1 + (at <= len(lines))]:
            axes.broken_barh(bars, (y, height), facecolor=_COLOURS[kind], edgecolor=INK, linewidth=0.5)
    reach = max([size, *(buffer.end for buffer in buffers)])
    key = {kind: {"facecolor": colour} for kind, colour in _COLOURS.items() if kind in kinds}
    if reach > size:
        axes.axvspan(size / KIB, reach / KIB, **_OVERFLOW)
        key["past the end"] = _OVERFLOW

    axes.set(xlim=(0, reach / KIB), ylim=(len(lines) + 0.6, -0.6))
    axes.locator_params("x", steps=[1, 1.6, 3.2, 6.4, 10])
    hidden = len(groups) - len(lines)
    names = [f"all, with {hidden} not listed" if hidden else "all", *(literal(line[0].name) for line in lines)]
    axes.set_yticks(range(len(names)), names)
    sizes = axes.secondary_yaxis("right")
    sizes.set_yticks(range(1, len(names)), list(map(_sizes, lines)), fontsize=8)
    axes.grid(axis="y", color=PALE, linewidth=0.6)
    axes.set_axisbelow(True)
    dress(axes, xlabel="address (KiB)")
    alarm = RED if conflicts or run.errors else INK
    axes.set_title("\n".join(literal(note, 120) for note in notes), loc="left", fontsize=9, color=alarm)
    _mark_conflicts(margin, conflicts or [], lines)
    add_key(figure, key)
    return figure


def _declaration(buffer: Buffer) -> Hashable:
    """What the buffers of one queue, or of one line in a loop, have in common, also between cores."""
    return buffer.line, buffer.variable, buffer.label


def _scratch(run: Run) -> dict[Hashable, Buffer]:
    """The most of each buffer that a library call overwrites; the free UB and the library's own count too."""
    records = {record for trace in run.traces or () for record in trace.records if isinstance(record, Instruction)}
    operands = sorted((operand for record in records for operand in record.scratch), key=lambda o: o.footprint.hi)
    return {
        _declaration(o.buffer): Buffer(o.address, o.footprint.hi, o.buffer.use, o.buffer.label)
        for o in operands
        if o.footprint.hi
    }


def _kind(buffer: Buffer) -> str:
    return {"VECIN": "input", "VECOUT": "output"}.get(buffer.label, "other buffer")


def _sizes(line: list[Buffer]) -> str:
    sizes = {buffer.size for buffer in line}
    each = f"{len(line)} x {'up to ' * (len(sizes) > 1)}" * (len(line) > 1)
    return f"{each}{max(sizes):,} bytes at {line[0].start:,}"


def _mark_conflicts(axes: Axes, conflicts: list[BankConflict], lines: list[list[Buffer]]) -> None:
    """A column for each conflict, with its number on the lines of its buffers."""
    place = {(_declaration(buffer), buffer.start): at for at, line in enumerate(lines, 1) for buffer in line}
    for number, conflict in enumerate(conflicts, 1):
        keys = ((_declaration(buffer), buffer.start) for buffer in conflict.buffers)
        rows = sorted({place[key] for key in keys if key in place})
        axes.plot([number] * len(rows), rows, "o-", color=RED, markersize=11)
        for row in rows:
            axes.text(number, row, str(number), ha="center", va="center", color="white", size=8, weight="bold")
    axes.set_xlim(0.3, len(conflicts) + 0.7)
    axes.set_axis_off()


def _notes(run: Run, conflicts: list[BankConflict] | None) -> list[str]:
    notes = [f"{fault.line}: {fault.kind}: {fault.summary.partition('; ')[0]}" for fault in run.errors[:1]]
    notes += [f"{number}.  {conflict}" for number, conflict in enumerate(conflicts or (), 1)]
    return notes or [
        "Bank conflicts are not known for this run" if conflicts is None else "No bank conflicts that cost time"
    ]
