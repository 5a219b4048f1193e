import io
import subprocess
import sys
import xml.etree.ElementTree as ET
from dataclasses import replace

import matplotlib
import numpy as np
import pytest
from explore.explored import double
from matplotlib.collections import PolyCollection
from matplotlib.colors import to_hex

import tilemu
from tilemu import asc, plot
from tilemu.kernels.plan import plan
from tilemu.plot.style import BLUE, GREEN, ORANGE, PURPLE, RED


@pytest.fixture(scope="module")
def sweep():
    return tilemu.explore(double, {"tile": [4096, 512, 65536], "cores": [1, 2], "buffers": [1, 2]})


def boxes(axes, colour):
    """The (x, y, width, height) of each rectangle filled with this colour."""
    areas = (c for c in axes.collections if isinstance(c, PolyCollection) and len(c.get_facecolor()))
    return [p.get_extents().bounds for c in areas if to_hex(c.get_facecolor()[0]) == colour for p in c.get_paths()]


def area(axes, *colours):
    return sum(width * height for colour in colours for _, _, width, height in boxes(axes, colour))


def texts(figure):
    """All that the figure says, once it has been drawn as SVG."""
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        figure.savefig(out := io.BytesIO(), format="svg")
    svg = ET.fromstring(out.getvalue())
    assert not [node for node in svg.iter() if node.tag.endswith("script")]
    return "\n".join("".join(node.itertext()) for node in svg.iter() if node.tag.endswith("}text"))


@pytest.mark.parametrize(("layout", "padded_rows", "in_memory"), [("ND", 50, 50 * 70), ("NZ", 64, 50 * 80)])
def test_tiles_tails_and_padding_cover_the_padded_matrix(layout, padded_rows, in_memory):
    matrix, cores, memory = plot.tiles(plan("softmax", (50, 70), "half", cores=3, tile=6, layout=layout)).axes
    assert area(matrix, BLUE, GREEN) == 36 * 70
    assert area(matrix, ORANGE) == 14 * 70
    assert area(matrix, RED) == padded_rows * 80 - 50 * 70
    assert [width for _, _, width, _ in boxes(cores, ORANGE)] == [5, 5, 4]
    assert area(memory, BLUE, GREEN, ORANGE) == in_memory


@pytest.mark.parametrize(("op", "shape"), [("exp", 1), ("exp", 2**31 - 1), ("softmax", (2, 10**6))])
def test_extreme_tensors_are_drawn_with_few_shapes(op, shape):
    figure = plot.tiles(plan(op, shape, "half"))
    assert op in texts(figure)
    assert sum(len(c.get_paths()) for axes in figure.axes for c in axes.collections) < 1000


def test_the_ub_map_has_buffers_scratch_and_free_space():
    (row,) = tilemu.explore("softmax", {"tile": [4], "scratch": 20480}, shape=(64, 1024), dtype="half")
    axes = (figure := plot.ub_map(row)).axes[0]
    placed = {colour: {(x, width) for x, _, width, _ in boxes(axes, colour)} for colour in (BLUE, ORANGE, PURPLE)}
    assert placed == {BLUE: {(0, 8), (8, 8)}, ORANGE: {(16, 8), (24, 8)}, PURPLE: {(32, 20)}}
    assert f"{140 * 1024 - 256:,} free" in texts(figure)


@asc.jit
def add_pair(gap: int):
    first = asc.LocalTensor(asc.float32, asc.TPosition.VECCALC, 0, 4096)
    second = asc.LocalTensor(asc.float32, asc.TPosition.VECCALC, 16384 + gap, 4096)
    total = asc.LocalTensor(asc.float32, asc.TPosition.VECCALC, 65536, 4096)
    asc.add(total, first, second, 4096)


def test_the_ub_map_marks_the_buffers_of_a_bank_conflict():
    figure = plot.ub_map(add_pair[1](0))
    (thread,) = figure.axes[1].lines
    names = [label.get_text() for label in figure.axes[0].get_yticklabels()]
    assert [names[y] for y in thread.get_ydata()] == ["first", "second"]
    assert "read-read" in texts(figure)
    assert "No bank conflicts" in texts(plot.ub_map(add_pair[1](256)))
    with tilemu.capture(soc="310P"):
        assert "not known" in texts(plot.ub_map(add_pair[1](0)))


def test_the_ub_map_has_scratch_taken_from_the_free_ub():
    @asc.jit
    def kernel():
        pipe, buffer = asc.TPipe(), asc.TBuf()
        pipe.init_buffer(buffer, 2048)
        asc.adv.sin(buffer.get(asc.float32)[256:], buffer.get(asc.float32), 256)

    assert {x for x, *_ in boxes(plot.ub_map(kernel[1]()).axes[0], PURPLE)} == {2}


def test_the_ub_map_shows_an_overflow(sweep):
    row = sweep.where(tile=65536, buffers=1)[0]
    assert row.ub_bytes == 2 * 4 * 65536
    assert f"{row.ub_bytes - 192 * 1024:,} too many" in texts(plot.ub_map(row))


@pytest.mark.parametrize("tile", [4096, 8])
def test_the_timeline_keeps_each_pipes_time_however_dense(tile):
    run = double(tile, buffers=1, size=16384)
    figure, spans = plot.timeline(run), run.estimate().timeline().spans
    for pipe, colour in (("MTE2", BLUE), ("V", GREEN), ("MTE3", ORANGE)):
        widths = [width for _, _, width, _ in boxes(figure.axes[0], colour)]
        assert sum(widths) == pytest.approx(sum(span.end_us - span.start_us for span in spans if span.pipe == pipe))
        assert len(widths) <= 1600
    assert "waits for MTE2" in texts(figure)


def test_timelines_share_a_window(sweep):
    figure = plot.timeline({"best": sweep.best, "worst": sweep.legal[-1]}, core=0, window=(1, 3))
    assert [axes.get_xlim() for axes in figure.axes] == [(1, 3)] * 2
    assert f"worst: task {sweep.legal[-1].task_us:.2f}" in texts(figure)


def test_the_heat_map_has_the_best_time_of_each_cell(sweep):
    axes = plot.heat_map(sweep, y="buffers").axes[0]
    assert [label.get_text() for label in axes.get_xticklabels()] == ["512", "4096", "65536"]
    expected = [[*(sweep.where(tile=t, buffers=b).best.task_us for t in (512, 4096)), np.nan] for b in (1, 2)]
    np.testing.assert_array_equal(axes.images[0].get_array().filled(np.nan), expected)


def test_time_against_ub_has_every_legal_row(sweep):
    *groups, star = plot.time_against_ub(sweep).axes[0].collections
    drawn = sorted(tuple(spot) for group in groups for spot in group.get_offsets().tolist())
    assert drawn == sorted((row.ub_bytes / 1024, row.task_us) for row in sweep.legal)
    assert star.get_offsets()[0, 1] == sweep.best.task_us


def test_a_sweep_of_one_row_shows_in_jupyter(sweep):
    assert sweep[:1].plot()._repr_png_().startswith(b"\x89PNG")


def test_users_text_stays_text():
    name = r"$\x$ <script>"

    def launch(**point):
        run = double(8192)
        run.kernel, run.buffers[0] = name, replace(run.buffers[0], variable=name)
        return run

    launch.__name__ = name
    awkward = tilemu.explore(launch, {name: [name, "\x00"]})
    assert texts(awkward.plot()).count(name) == 5
    assert texts(plot.ub_map(awkward.best)).count(name) >= 2
    assert texts(plot.timeline({name: awkward.best})).count(name) == 2


def test_bad_arguments(sweep):
    for draw in (plot.ub_map, plot.timeline, plot.tiles, plot.heat_map, plot.time_against_ub):
        with pytest.raises(TypeError, match="takes"):
            draw(42)
    with pytest.raises(ValueError, match="no parameter 'size'"):
        plot.heat_map(sweep, "size")
    with pytest.raises(ValueError, match="no legal tiling"):
        sweep.illegal.plot()
    with pytest.raises(ValueError, match="start first"):
        plot.timeline(sweep.best, window=(3, 1))


def test_only_a_picture_needs_matplotlib():
    code = """
import sys
sys.modules["matplotlib"] = sys.modules["pandas"] = sys.modules["jax"] = None
import tilemu
sweep = tilemu.explore("exp", {"tile": [256]}, shape=1024, dtype="half")
print(sweep, tilemu.plot)
sweep.plot()
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.stderr.splitlines()[-1] == "ImportError: pictures need matplotlib: pip install matplotlib"
