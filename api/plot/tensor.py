"""A tensor cut into cores, tiles, tails and padding."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from tilemu.explorer import Row
from tilemu.kernels.plan import Plan
from tilemu.plot.style import BLUE, GREEN, INK, ORANGE, RED, add_key, dress, new_figure
from tilemu.tiling import FRACTAL, round_up

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_STYLES: dict[str, dict[str, Any]] = {
    "tiles of an even core": {"facecolor": BLUE},
    "tiles of an odd core": {"facecolor": GREEN},
    "tail": {"facecolor": ORANGE},
    "padding": {"facecolor": RED, "edgecolor": RED, "linewidth": 1},  # the edge keeps a sliver in sight
    "first tile": {"facecolor": "none", "edgecolor": INK, "linewidth": 1.2, "zorder": 3, "clip_on": False},
}
_EVEN, _ODD, _TAIL, _PADDING, _FIRST = _STYLES.values()
_MOST_LINES = 70  # more would hide what they divide


def tiles(tiling: Row | Plan) -> Figure:
    """How an operator's plan, or a row of its sweep, cuts the tensor."""
    plan = tiling.plan if isinstance(tiling, Row) else tiling
    if not isinstance(plan, Plan):
        raise TypeError("tiles takes the Plan of a built-in operator, or a row of its sweep")
    title = f"{plan.op.name} of {' x '.join(map(str, plan.shape))} {plan.dtypes[0]} in {plan.layout}"
    figure = new_figure(f"{title}: {plan.split}".replace(" item", f" {_item(plan)}"), 5.2)
    top = ["matrix", "cores"] if plan.op.rows else ["cores", "cores"]
    mosaic: Any = [top, ["memory", "memory"]]
    panels = figure.subplot_mosaic(mosaic, height_ratios=[9, 1])
    if plan.op.rows:
        _matrix(panels["matrix"], plan)
    _cores(panels["cores"], plan)
    _memory(panels["memory"], plan)
    add_key(figure, _STYLES)
    return figure


def _item(plan: Plan) -> str:
    return "row" if plan.op.rows else "element"


def _parts(plan: Plan, core: int) -> Iterator[tuple[int, int, dict[str, Any]]]:
    """The start, length and style of a core's full tiles, taken together, and of its tail."""
    span = plan.split.span(core)
    tail = len(span) % plan.tile
    yield span.start, len(span) - tail, _ODD if core % 2 else _EVEN
    yield span.stop - tail, tail, _TAIL


def _box(axes: Axes, x: float, width: float, y: float, height: float, style: dict[str, Any]) -> None:
    if width and height:
        axes.broken_barh([(x, width)], (y, height), **style)


def _first_tile(plan: Plan) -> int:
    return next(plan.split.tiles(0))[1]


def _matrix(axes: Axes, plan: Plan) -> None:
    (rows, columns), nz = plan.shape, plan.layout == "NZ"
    height, width = round_up(rows, FRACTAL if nz else 1), round_up(columns, plan.grid)
    for core in range(plan.cores):
        for start, length, style in _parts(plan, core):
            _box(axes, 0, columns, start, length, style)
        if plan.split.tile_count <= _MOST_LINES:
            axes.hlines(plan.split.span(core)[:: plan.tile], 0, columns, "white", linewidth=0.8)
    _box(axes, columns, width - columns, 0, height, _PADDING)
    _box(axes, 0, columns, rows, height - rows, _PADDING)
    _box(axes, 0, plan.piece, 0, _first_tile(plan), _FIRST)
    for step, shown, dashes in ((FRACTAL, nz, "dotted"), (plan.piece, plan.splits_rows, "solid")):
        if shown and columns // step <= _MOST_LINES:
            axes.vlines(range(step, columns, step), 0, height, "white", dashes, linewidth=0.8)  # type: ignore[arg-type]
    axes.set(xlim=(0, width), ylim=(height, 0))
    axes.locator_params(integer=True)
    padded = f"padded to {height} x {width}" if (height, width) != plan.shape else "with no padding"
    pieces = f", rows in pieces of {plan.piece}" * plan.splits_rows
    dress(axes, f"The matrix, {padded}{pieces}", "column" + " (dotted: blocks of 16)" * nz, "row")


def _cores(axes: Axes, plan: Plan) -> None:
    longest = len(plan.split.span(0))
    for core in range(plan.cores):
        span = plan.split.span(core)
        for start, length, style in _parts(plan, core):
            _box(axes, start - span.start, length, core - 0.4, 0.8, style)
        if not plan.op.rows:
            _box(axes, len(span), -len(span) % plan.grid, core - 0.4, 0.8, _PADDING)
    if longest // plan.tile <= _MOST_LINES:
        axes.vlines(range(plan.tile, longest, plan.tile), -0.5, plan.cores - 0.5, "white", linewidth=1)
    _box(axes, 0, _first_tile(plan), -0.4, 0.8, _FIRST)
    axes.set(xlim=(0, round_up(longest, plan.split.unit)), ylim=(plan.cores - 0.5, -0.5))
    axes.locator_params(integer=True, min_n_ticks=1)
    dress(axes, "The work of each core", f"{_item(plan)}s", "core")


def _memory(axes: Axes, plan: Plan) -> None:
    """ND holds each core's rows together. NZ holds 16 columns of every row, and then the next 16."""
    items, title = plan.shape[0], "Global memory, in address order"
    blocks, width, height = 1, plan.columns, items
    if plan.layout == "NZ":
        in_all = -(-plan.columns // FRACTAL)
        blocks, width, height = min(in_all, max(3, _MOST_LINES // plan.cores)), FRACTAL, round_up(items, FRACTAL)
        title += f": {blocks} of {in_all} column blocks"
    for block in range(blocks):
        base = block * height * width
        for core in range(plan.cores):
            for start, length, style in _parts(plan, core):
                _box(axes, base + start * width, length * width, 0, 1, style)
        _box(axes, base + items * width, (height - items) * width, 0, 1, _PADDING)
        _box(axes, base, (_first_tile(plan) - 1) * width + min(width, plan.piece), 0, 1, _FIRST)
        if plan.layout == "NZ":  # the last block has padding in every row, drawn as its share of the height
            _box(axes, base, items * width, 0, max(0, block + 1 - plan.columns / FRACTAL), _PADDING)
    axes.set(xlim=(0, blocks * height * width), ylim=(0, 1), yticks=[])
    axes.xaxis.set_major_formatter("{x:,.0f}")
    axes.locator_params("x", integer=True)
    dress(axes, title, "element")
