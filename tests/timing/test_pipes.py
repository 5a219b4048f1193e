import numpy as np
import pytest
from timing.timed import MIB, Event, K, Pipe, cycles, local, order, run, streamed

import tilemu
from tilemu import asc, tiling


@pytest.mark.parametrize(
    ("name", "dtype", "per_repeat", "latency"),
    [
        ("abs", asc.float16, 1, 20),
        ("exp", asc.float16, 4, 28),
        ("exp", asc.float32, 2, 28),
        ("sqrt", asc.float32, 2, 29),
    ],
)
def test_a_vector_call_costs_its_repeats_and_its_latency(name, dtype, per_repeat, latency):
    def body(core, x, y):
        a, count = local(0, dtype=dtype), 10 * 256 // dtype.sizeof()
        for _ in range(100):
            getattr(asc, name)(a, a, count)

    estimate = run(body).estimate()
    call = 10 * per_repeat + latency
    assert cycles(estimate.pipe_us["V"]) == pytest.approx(100 * call)
    # The count form also sets the mask, and only the first issue is not hidden.
    assert cycles(estimate.core_us) == pytest.approx(100 * (call + 4) + 13)


def test_time_follows_the_clock():
    def body(core, x, y):
        asc.duplicate(local(0), 0.0, 4096)

    assert run(body, soc="910B4").estimate().core_us == pytest.approx(run(body).estimate().core_us * 1850 / 1650)


def load_then_compute(between):
    def body(core, x, y):
        a = local(0)
        asc.data_copy(a, x, 16384)
        between()
        asc.exp(a, a, 16384)

    estimate = run(body).estimate()
    return estimate.core_us - estimate.setup_us, estimate.pipe_us["MTE2"], estimate.pipe_us["V"]


@pytest.mark.parametrize(
    "between", [lambda: None, lambda: asc.pipe_barrier(Pipe.PIPE_MTE2), lambda: order(Event.MTE2_MTE3)]
)
def test_pipes_overlap_unless_ordered(between):
    span, load, vector = load_then_compute(between)
    assert span == pytest.approx(max(load, vector), abs=0.02)


@pytest.mark.parametrize(
    "between", [lambda: order(Event.MTE2_V), lambda: order(Event.MTE2_S), lambda: asc.pipe_barrier(Pipe.PIPE_ALL)]
)
def test_flags_and_full_barriers_put_pipes_in_sequence(between):
    span, load, vector = load_then_compute(between)
    assert span == pytest.approx(load + vector, abs=0.03)


def test_the_compilers_flags_count():
    def body(core, x, y):
        a = asc.LocalTensorAuto(asc.float32, 16384)
        b = asc.LocalTensorAuto(asc.float32, 16384)
        asc.data_copy(a, x, 16384)
        asc.exp(b, a, 16384)
        asc.data_copy(y, b, 16384)

    estimate = run(body, insert_sync=True).estimate()
    assert estimate.core_us == pytest.approx(sum(estimate.pipe_us.values()), rel=0.02)


def test_queued_copies_overlap_their_latency_and_a_barrier_pays_it_again():
    def loads(barrier):
        def body(core, x, y):
            for i in range(10):
                asc.data_copy(local(0), x[i * 4096], 4096)
                if barrier:
                    asc.pipe_barrier(Pipe.PIPE_MTE2)

        return run(body).estimate().pipe_us["MTE2"] * 1e3

    assert loads(False) == pytest.approx(K.miss_ns + 10 * 16384 / K.miss_gbps)
    assert loads(True) == pytest.approx(10 * (K.miss_ns + 16384 / K.miss_gbps))


def test_a_second_buffer_hides_the_copies():
    single, double = (streamed(MIB, 4096, buffers=buffers, calls=6) for buffers in (1, 2))
    assert double.core_us - double.setup_us == pytest.approx(double.pipe_us["V"], rel=0.04)
    assert single.core_us > 1.6 * double.core_us
    assert (single.bottleneck.name, double.bottleneck.name) == ("synchronisation", "vector")


def test_scalar_work_delays_what_is_issued_after_it():
    def body(core, x, y):
        a = local(0)
        for i in range(1000):
            a.set_value(i, a.get_value(i) * 2.0)
        asc.abs(a, a, 64)

    estimate = run(body).estimate()
    assert cycles(estimate.core_us) == pytest.approx(1000 * (K.scalar_load + K.scalar_store) + 13 + 25, abs=5)
    assert estimate.bottleneck.name == "scalar"


def test_only_a_long_run_of_scalar_arithmetic_costs_time_of_its_own():
    def chain(steps):
        def body(core, x, y):
            value = local(0).get_value(0)
            for _ in range(steps):
                value = value * 2.0

        return cycles(run(body).estimate().core_us)

    assert chain(8) == chain(0)
    assert chain(108) == pytest.approx(chain(0) + 100 * K.scalar_float)


def test_under_auto_sync_a_scalar_read_waits_for_all_vector_work():
    def body(core, x, y):
        for row in range(100):
            asc.muls(local(0), local(0), local(65536).get_value(row), 4096)

    automatic, by_hand = (run(body, auto_sync=auto_sync).estimate() for auto_sync in (True, False))
    assert by_hand.core_us == pytest.approx(by_hand.pipe_us["V"], rel=0.1)
    assert automatic.core_us > 1.3 * by_hand.core_us


def test_scalar_reads_of_gm_miss_once_in_a_line():
    def reads(step):
        return run(lambda core, x, y: [x.get_value(step * i) for i in range(16)]).estimate().core_us

    assert reads(16) - reads(1) == pytest.approx(15 * K.miss_ns / 1e3)


def test_a_library_call_costs_its_sequence():
    def softmax_us(rows):
        def body(core, x, y):
            tiles = tiling.softmax_tiling((rows, 512), "float", 32768)
            a, statistics = local(0, rows * 512), [local(at, rows * 8) for at in (65536, 66560)]
            a.set_shape_info(asc.ShapeInfo((rows, 512)))
            asc.adv.softmax(a, *statistics, a, tiles, local(131072, 32768, asc.uint8))

        return run(body).estimate().pipe_us["V"]

    # At least a pass each for the maximum, subtraction and sum, and two each for exp and division.
    assert 7 * 8 * 8 < cycles(softmax_us(8)) < 100 * 8 * 8
    assert softmax_us(32) > 2.5 * softmax_us(8)


def work(calls):
    a = local(0)
    for _ in range(calls):
        asc.exp(a, a, 16384)


def test_the_slowest_core_ends_the_task():
    one = run(lambda core, x, y: work(30)).estimate().core_us
    estimate = run(lambda core, x, y: work(30 if core == 1 else 10), 4).estimate()
    assert estimate.slowest_core == 1
    assert estimate.task_us == pytest.approx(estimate.launch_us + one)
    assert estimate.core_us == pytest.approx(one / 2, rel=0.01)


def test_sync_all_waits_for_the_slowest_core():
    def body(core, x, y):
        work(100 if core == 2 else 1)
        asc.sync_all()
        work(100 if core == 0 else 1)

    one = run(lambda core, x, y: work(100)).estimate().core_us
    estimate = run(body, 3).estimate()
    assert estimate.task_us - estimate.launch_us == pytest.approx(2 * one + K.signal_ns / 1e3, rel=0.002)
    assert "waits for other cores" in {stall.cause for stall in estimate.timeline(0).stalls}


@pytest.mark.parametrize("cores", [4, 60])
def test_a_chain_of_cores_runs_one_after_another(cores):
    def body(core, x, y):
        asc.wait_pre_block(y, local(65536))
        work(100)
        asc.notify_next_block(y, local(65536))

    one = run(lambda core, x, y: work(100)).estimate().core_us
    assert run(body, cores).estimate().task_us == pytest.approx(cores * one, rel=0.02)


@pytest.mark.parametrize(("cores", "waves"), [(48, 1), (49, 2), (96, 2), (97, 3)])
def test_more_cores_than_the_chip_has_run_in_waves(cores, waves):
    estimate = run(lambda core, x, y: work(40), cores).estimate()
    assert estimate.task_us - estimate.launch_us == pytest.approx(waves * estimate.core_us, rel=0.01)


def test_launch_cost_grows_with_the_cores():
    estimates = [run(lambda core, x, y: None, cores).estimate() for cores in (1, 8, 24, 48, 200)]
    assert np.all(np.diff([estimate.task_us for estimate in estimates]) > 0.1)
    assert {estimate.bottleneck.name for estimate in estimates} == {"launch"}
    assert estimates[0].ratios == dict.fromkeys(["S", "V", "MTE2", "MTE3"], 0)


def test_data_makes_no_difference():
    x = np.ones((64, 256), np.float16)
    with tilemu.capture() as runs:
        tilemu.softmax(x, engine="emulator")
        with tilemu.capture(compute=False):
            tilemu.softmax(x, engine="emulator")
    assert runs[0].estimate().profile == runs[1].estimate().profile
