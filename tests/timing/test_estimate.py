import json
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from harness import launch
from timing.timed import MIB, Event, Pipe, local, run, stream, streamed

from tilemu import asc
from tilemu.emulator.machine import sequencer
from tilemu.emulator.trace import Trace


@pytest.mark.parametrize("soc", ["910", "310P", "950"])
def test_other_chips_say_that_they_have_no_model(soc):
    with pytest.raises(ValueError, match=rf"Ascend{soc} has no timing model.*Ascend910B1"):
        run(stream(64, 64), soc=soc).estimate()


def test_only_a_launch_with_data_has_a_cap_and_cores_that_do_the_same_count_once(monkeypatch):
    monkeypatch.setattr(sequencer, "TRACE_LIMIT", 100)
    assert run(stream(6400, 64)).estimate().task_us > 10

    def barriers(count):
        for _ in range(count):
            asc.pipe_barrier(Pipe.PIPE_ALL)

    assert launch(barriers, 40, cores=48).estimate().cores == 48
    with pytest.raises(ValueError, match="compute=False"):
        launch(barriers, 200).estimate()


def test_bad_arguments():
    finished = run(stream(64, 64))
    with pytest.raises(ValueError, match="'cold' or 'warm', not 'hot'"):
        finished.estimate("hot")
    with pytest.raises(ValueError, match="core must be 0 to 0, not 1"):
        finished.estimate().timeline(1)
    with pytest.raises(TypeError):
        finished.estimate().timeline("0")


def test_a_faulty_run_is_timed_and_says_so():
    def body(core, x, y):
        asc.wait_flag(Event.MTE2_V, 0)
        asc.data_copy(local(0), x[-4096], 8192)
        asc.data_copy(y[512 * MIB], local(0), 8192)
        if core:
            asc.sync_all()

    estimate = run(body, 2).estimate()
    assert estimate.pipe_us["MTE2"] > 0 < estimate.pipe_us["MTE3"]
    assert "error(s)" in str(estimate)


def test_one_trace_can_stand_for_many_cores():
    whole, first = run(stream(MIB, 2048, 8), 8), run(stream(MIB, 2048, 8))
    (trace,) = first.traces
    traces = [Trace(trace.records, np.add(trace.offsets, core * MIB // 2)) for core in range(8)]
    assert replace(first, cores=8, traces=traces).estimate().profile == whole.estimate().profile


def test_the_profilers_terms():
    estimate = streamed(MIB, 4096, 4)
    assert estimate.profile["Task Duration(us)"] == pytest.approx(estimate.launch_us + estimate.core_us)
    assert estimate.profile["aiv_mte2_ratio"] == estimate.pipe_us["MTE2"] / estimate.profile["aiv_time(us)"]
    for text in (str(estimate), estimate._repr_html_()):
        assert f"{estimate.task_us:.2f} us" in text
        assert f"{estimate.ratios['V']:.1%}" in text
        assert estimate.bottleneck.reason in text


def test_names_stay_text(tmp_path):
    estimate = replace(run(stream(64, 64)), kernel='<script>"').estimate()
    assert "<script>" not in estimate._repr_html_()
    estimate.timeline().save(tmp_path / "trace.json")
    assert json.loads((tmp_path / "trace.json").read_text())["traceEvents"][0]["args"]["name"] == '<script>", core 0'


@pytest.mark.parametrize(("cores", "core"), [(1, 0), (48, 5), (64, 63)])
@pytest.mark.parametrize("buffers", [1, 2])
def test_the_timeline_adds_up_to_the_estimate(cores, core, buffers):
    estimate = streamed(cores * 16384, 2048, cores, buffers=buffers)
    timeline = estimate.timeline(core)
    for pipe in ("V", "MTE2", "MTE3"):
        spans = [span for span in timeline.spans if span.pipe == pipe]
        assert len(spans) == 8
        assert sum(span.end_us - span.start_us for span in spans) == pytest.approx(estimate.pipe_us[pipe], rel=0.05)
    assert max(span.end_us for span in timeline.spans) == pytest.approx(timeline.end_us, abs=0.02)
    events = [event for event in timeline.chrome_trace()["traceEvents"] if event["ph"] == "X"]
    assert len(events) == len(timeline.spans) + len(timeline.stalls)
    for before, after in pairwise(sorted(events, key=lambda event: (event["tid"], event["ts"], event["dur"]))):
        assert before["tid"] != after["tid"] or round(before["ts"] + before["dur"], 3) <= after["ts"]


def test_a_stall_names_its_cause_and_the_line_that_it_holds_up():
    def body(core, x, y):
        a = local(0)
        asc.data_copy(a, x, 4096)
        asc.set_flag(Event.MTE2_V, 0)
        asc.set_flag(Event.MTE2_V, 1)
        asc.wait_flag(Event.MTE2_V, 0)
        asc.exp(a, a, 4096)
        asc.wait_flag(Event.MTE2_V, 1)  # long since set, so no stall
        asc.pipe_barrier(Pipe.PIPE_ALL)
        asc.data_copy(y, a, 4096)

    timeline = run(body).estimate().timeline()
    assert [(stall.pipe, stall.cause, stall.line.source) for stall in timeline.stalls] == [
        ("V", "waits for MTE2", "asc.exp(a, a, 4096)"),
        ("S", "barrier", "asc.data_copy(y, a, 4096)"),
    ]
    (exp,) = (span for span in timeline.spans if span.name == "exp")
    assert exp.start_us == pytest.approx(timeline.stalls[0].end_us)
