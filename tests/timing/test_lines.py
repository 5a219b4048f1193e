import re
import subprocess
import sys

import pytest
from timing.timed import MIB, Event, Pipe, local, order, run, stream, streamed

from tilemu import asc


def by_source(estimate):
    return {row.line.source: row for row in estimate.by_line()}


def test_the_lines_add_up_to_the_pipes():
    estimate = streamed(MIB, 4096, 4, calls=3)
    rows = estimate.by_line()
    assert [row.us for row in rows] == sorted((row.us for row in rows), reverse=True)
    for pipe in "V", "MTE2", "MTE3":
        assert sum(row.us for row in rows if row.pipe == pipe) == pytest.approx(estimate.pipe_us[pipe])
    assert sum(row.issue_us for row in rows) == pytest.approx(estimate.pipe_us["S"] - estimate.setup_us)
    exp = by_source(estimate)["asc.exp(b, a, tile)"]
    assert (exp.filename, exp.pipe, exp.calls) == (stream.__code__.co_filename, "V", 3 * 64)


def test_a_stall_is_charged_to_the_line_that_waits():
    def body(core, x, y):
        a = local(0)
        asc.data_copy(a, x, 16384)
        asc.set_flag(Event.MTE2_V, 0)
        asc.wait_flag(Event.MTE2_V, 0)
        asc.exp(a, a, 16384)
        a.get_value(0)

    estimate = run(body).estimate()
    rows, load, vector = by_source(estimate), estimate.pipe_us["MTE2"], estimate.pipe_us["V"]
    wait, read = rows["asc.wait_flag(Event.MTE2_V, 0)"], rows["a.get_value(0)"]
    assert (wait.stall, wait.stall_us) == ("V waits for MTE2", pytest.approx(load, abs=0.02))
    assert (read.pipe, read.calls, read.stall) == ("S", 1, "S waits for V")
    assert read.stall_us == pytest.approx(load + vector, abs=0.03)


def test_the_display_has_the_lines_and_keeps_them_text():
    def body(core, x, y):
        asc.exp(local(0), local(0), 4096)  # <b>

    estimate = run(body).estimate()
    assert re.search(r"test_lines.py:\d+ +V .*# <b>", str(estimate))
    assert "# &lt;b&gt;" in estimate._repr_html_()


def test_tilemu_run_profiles_each_launch_once(tmp_path):
    (tmp_path / "k.py").write_text(
        "import asc\n@asc.jit\ndef fill():\n    t = asc.LocalTensor(asc.float32, asc.TPosition.VECCALC, 0, 64)\n"
        "    asc.duplicate(t, 1.0, 64)\nfill[2]()\nfill[2]()\n"
    )
    plain, profiled = (
        subprocess.run([sys.executable, "-m", "tilemu", "run", *options, "k.py"], cwd=tmp_path, capture_output=True)
        for options in ([], ["--profile"])
    )
    assert re.search(rb"fill on 2 core.*task [\d.]+ us.*\(2 launches\)", plain.stderr)
    assert (plain.stderr.count(b"asc.duplicate"), profiled.stderr.count(b"asc.duplicate")) == (0, 1)


def advice(body, cores=1):
    return run(body, cores).estimate().bottleneck.reason


def arithmetic(core, x, y, turns=200):
    for _ in range(turns):
        asc.sqrt(local(0), local(0), 8192)


@pytest.mark.parametrize(("cores", "cure"), [(8, "use more cores"), (48, None), (50, "launch 48")])
def test_advice_on_cores_follows_the_launch(cores, cure):
    reason = advice(arithmetic, cores)
    assert f"test_lines.py:{arithmetic.__code__.co_firstlineno + 2}" in reason
    assert cure in reason if cure else "cores" not in reason


def test_advice_names_a_core_that_has_more_than_its_share():
    assert "Core 3 takes" in advice(lambda core, x, y: arithmetic(core, x, y, 200 if core == 3 else 20), 8)


@pytest.mark.parametrize(("tile", "cure"), [(4096, "use two buffers"), (16384, "make the tile smaller")])
def test_a_second_buffer_is_advised_only_where_there_is_one_and_room(tile, cure):
    assert re.search(rf"inputs \(timed.py:\d+\).*: {cure}", advice(stream(MIB, tile, buffers=1, calls=4)))
    assert "buffer" not in advice(stream(MIB, 64, buffers=2))


@pytest.mark.parametrize(("stop", "words"), [
    (lambda a: a.get_value(0), "Scalar reads keep the loads from overlapping: at test_lines.py"),
    (lambda a: asc.pipe_barrier(Pipe.PIPE_ALL), "The barrier at test_lines.py"),
])  # fmt: skip
def test_advice_says_what_holds_the_next_load_up(stop, words):
    def body(core, x, y):
        for turn in range(32):
            a = local(turn % 2 * 65536)
            asc.data_copy(a, x[turn * 8192], 8192)
            order(Event.MTE2_V)
            asc.exp(a, a, 8192)
            asc.exp(a, a, 8192)
            stop(a)

    assert words in (reason := advice(body))
    assert "buffer" not in reason


def test_long_reductions_are_named_with_their_cure():
    def body(core, x, y):
        asc.TPipe()
        for _ in range(20):
            asc.exp(local(0), local(0), 8192)
            asc.reduce_sum(local(65536), local(0), local(131072), 8192)

    assert run(body).estimate().by_line()[0].line.source.startswith("asc.reduce_sum")
    assert "fold the data" in advice(body)


def test_cores_that_return_to_one_unit_take_turns():
    def rows(pitch):
        def body(core, x, y):
            for _ in range(50):
                asc.data_copy(local(0), x[core * pitch], 8)
                asc.pipe_barrier(Pipe.PIPE_MTE2)

        return run(body, 16).estimate("warm")

    shared, apart = rows(8), rows(128)
    assert shared.core_us > 3 * apart.core_us
    assert "take turns" in shared.bottleneck.reason
    assert "take turns" not in apart.bottleneck.reason


def test_conflicts_that_hide_behind_copies_are_not_shown():
    def body(core, x, y):
        for turn in range(20):
            asc.data_copy(local(131072), x[turn * 16384], 16384 if loads else 8)
            asc.add(local(65536), local(0), local(16384), 4096)

    for loads in True, False:
        estimate = run(body).estimate()
        assert estimate.bank_conflicts
        assert ("read-read" in str(estimate)) == (not loads)
