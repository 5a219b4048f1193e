"""Arguments as people bring them, rollback, threads and limits."""

import pickle
import signal
import tracemalloc
import warnings
from concurrent.futures import ThreadPoolExecutor

import jax
import numpy as np
import pytest
from harness import barrier, launch, local, on_gm, sync, verdict

import tilemu
from tilemu import asc
from tilemu.emulator.chips import find_chip
from tilemu.emulator.machine import sequencer
from tilemu.frontends.pyasc import watchdog


@asc.jit
def reverse_rows(x, y, rows: int, width: asc.ConstExpr[int], fail: asc.ConstExpr = None):  # tilemu: ignore[portability]
    x_gm, y_gm = asc.GlobalTensor(), asc.GlobalTensor()
    x_gm.set_global_buffer(x)
    y_gm.set_global_buffer(y)
    tile = asc.LocalTensor(x.dtype, asc.TPosition.VECCALC, 0, 64)
    span = asc.DataCopyExtParams(1, width * x.dtype.sizeof())
    for row in range(rows):
        asc.data_copy_pad(tile, x_gm[row * width :], span, asc.DataCopyPadExtParams(x.dtype))
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)
        asc.data_copy_pad(y_gm[(rows - 1 - row) * width :], tile, span)
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)
    if fail:
        fail()


X = np.arange(24, dtype=np.float32).reshape(4, 6)


def read_only(array):
    array.flags.writeable = False
    return array


@pytest.mark.parametrize("x", [
    np.asfortranarray(X), X[::-1, ::-1], np.broadcast_to(X[0], (4, 6)), read_only(X.copy()), X.astype(">f4"),
    np.repeat(X, 2, axis=1)[:, ::2], X.tolist(), jax.numpy.asarray(X),
])  # fmt: skip
def test_inputs_in_any_form(x):
    y = np.zeros_like(X)
    assert not reverse_rows[np.int64(1)](x, y, np.int64(4), np.int32(6)).faults
    np.testing.assert_array_equal(y, np.asarray(x)[::-1])


def test_outputs_in_any_form(tmp_path):
    wide = np.zeros((4, 12), np.float32)
    mapped = np.memmap(tmp_path / "y", np.float32, "w+", shape=(4, 6))
    for y in (wide[:, ::2], np.zeros((6, 4), np.float32).T, np.zeros((4, 6), ">f4"), mapped):
        reverse_rows[1](X, y, 4, 6)
        np.testing.assert_array_equal(y, X[::-1])
    assert not wide[:, 1::2].any()


def test_one_array_passed_twice():
    both = X.copy()
    assert not reverse_rows[1](both, both, 4, 6).faults
    np.testing.assert_array_equal(both, X[::-1])


def test_scalar_and_empty_arrays():
    y = np.zeros((), np.float32)
    reverse_rows[1](np.array(3, np.float32), y, 1, 1)
    assert y == 3
    assert not reverse_rows[1](X[:0], X[:0], 0, 6).faults


def test_torch_bfloat16():
    torch = pytest.importorskip("torch")
    x = torch.arange(24.0, requires_grad=True).reshape(4, 6).bfloat16()
    y = torch.zeros(6, 4, dtype=torch.bfloat16).T
    reverse_rows[1](x, y, 4, 6)
    assert torch.equal(y, x.flip(0))


@pytest.mark.parametrize("y", [read_only(X.copy()), X.tolist(), jax.numpy.asarray(X)])
def test_an_output_that_cannot_take_results(y):
    with pytest.raises(ValueError, match="writes y, which is read-only"):
        reverse_rows[1](X, y, 4, 6)


def interrupt():
    raise KeyboardInterrupt


@pytest.mark.parametrize(("fail", "error"), [
    (lambda: local(asc.half, 0, 8).get_value(99), tilemu.KernelError),
    (lambda: 1 / 0, ZeroDivisionError),
    (interrupt, KeyboardInterrupt),
    (lambda: asc.sync_all() if asc.get_block_idx() == 0 else interrupt(), KeyboardInterrupt),
])  # fmt: skip
def test_a_failed_launch_changes_nothing(fail, error):
    for y in (np.zeros_like(X), np.zeros((6, 4), np.float32).T):
        with pytest.raises(error), tilemu.capture(on_fault="raise" if error is tilemu.KernelError else "collect"):
            reverse_rows[2](X, y, 4, 6, fail)
        assert not y.any()
        reverse_rows[1](X, y, 4, 6)
        np.testing.assert_array_equal(y, X[::-1])


def test_an_error_points_at_the_kernel():
    with pytest.raises(tilemu.KernelError) as caught, tilemu.capture() as runs:
        reverse_rows[1](X, np.zeros(20, np.float32), 4, 6)
    fault = caught.value.fault
    assert (fault.kind, fault.core, fault.filename) == ("out-of-bounds", 0, __file__)
    assert caught.traceback[-1].lineno + 1 == fault.lineno
    assert "writes y[18:24], but y has 20 elements" in str(caught.value)
    assert runs[0].faults == [fault] == [pickle.loads(pickle.dumps(caught.value)).fault]


def test_a_warning_is_given_once_for_its_line():
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("default")
        for _ in range(2):
            launch(lambda x: [asc.data_copy(local(asc.half, 0, 32), x, 4) for _ in range(5)], X.astype("f2"), cores=3)
    assert [(warning.category, warning.filename) for warning in caught] == [(tilemu.KernelWarning, __file__)]


def test_repeats_of_a_fault_are_counted():
    def body():
        tile = local(asc.float32, 0, 16)
        for _ in range(5000):
            asc.duplicate(tile[1:], 1.0, 8)

    (fault,) = launch(body, cores=2).faults
    assert fault.count == 10_000
    assert "10,000 times" in fault.message


def test_threads_do_not_disturb_one_another():
    def work(seed):
        x, y = np.random.default_rng(seed).random((2, 200, 6), np.float32)
        with tilemu.capture(soc=("950", "910B4")[seed % 2]) as runs:
            reverse_rows[1](x, y, 200, 6)
        return [run.chip.name for run in runs], np.array_equal(y, x[::-1])

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, range(8))) == [(["Ascend950"], True), (["Ascend910B4"], True)] * 4


def test_captures_nest():
    with tilemu.capture(soc="ascend910b4", on_fault="collect") as outer, tilemu.capture(compute=False) as inner:
        reverse_rows[1](X, X[:1], 4, 6)
    assert outer == inner
    assert (inner[0].chip.name, verdict(inner[0])) == ("Ascend910B4", {"out-of-bounds"})


def test_without_data_values_flow_but_cannot_be_looked_at():
    huge = jax.ShapeDtypeStruct((2**30,), np.float32)
    assert not launch(lambda x: asc.duplicate(local("f4", 0, 8), x.get_value(0) * 2.0, 8), huge, compute=False).faults
    for look in (lambda x: x.get_value(0) > 0, lambda x: x[asc.number(x.get_value(0), asc.int32) :]):
        with pytest.raises(ValueError, match="compute=False"):
            launch(look, huge, compute=False)


def test_a_0d_array_is_a_number_only_where_the_kernel_asks_for_one():
    @asc.jit
    def kernel(y, factor: int, scale: float, shift: asc.ConstExpr[float]):
        on_gm(y).set_value(0, scale * factor + shift)

    y = np.zeros((), np.float32)
    kernel[1](y, np.array(3), jax.numpy.asarray(0.5), np.array(2.0))
    assert y == 3.5


@pytest.mark.parametrize(
    "turn",
    [
        barrier,
        asc.sync_all,
        lambda: asc.get_block_idx() + 1,
        lambda: asc.get_block_idx() == 1,
        lambda: bool(asc.get_block_idx()),
    ],
)
def test_an_endless_kernel_meets_its_budget(turn):
    def endless():
        while True:
            turn()

    with tilemu.capture(budget=2000), pytest.raises(tilemu.KernelError, match="budget of 2,000 steps"):
        launch(endless, cores=2, on_fault="raise")


@pytest.mark.parametrize(("call", "error", "words"), [
    (lambda: reverse_rows[10**9](X, X, 4, 6), ValueError, "65,535"),
    (lambda: reverse_rows[0](X, X, 4, 6), ValueError, "not 0"),
    (lambda: reverse_rows[1.5], TypeError, "integer"),
    (lambda: reverse_rows[1](np.broadcast_to(X[0, 0], (2**40,)), X, 4, 6), ValueError, "64 GiB"),
    (lambda: reverse_rows[1](X, X, 4, 6.0), TypeError, "width must be int"),
    (lambda: reverse_rows[1](X, "y", 4, 6), TypeError, "y is a str"),
    (lambda: reverse_rows[1](X), TypeError, "missing"),
    (lambda: reverse_rows(X, X, 4, 6), RuntimeError, r"kernel\[cores\]"),
    (lambda: asc.jit(speed=3)(interrupt), TypeError, "speed"),
    (lambda: find_chip("911"), ValueError, "Ascend910B1"),
    (lambda: tilemu.capture(on_fault="ignore").__enter__(), ValueError, "collect"),
])  # fmt: skip
def test_bad_launches_name_the_cause(call, error, words):
    with pytest.raises(error, match=words):
        call()


def test_a_kernel_typed_at_a_prompt():
    scope = {"asc": asc}
    exec("@asc.jit\ndef kernel():\n    asc.wait_flag(asc.HardEvent.V_S, 0)", scope)
    with pytest.raises(tilemu.KernelError, match="<string>:3: sync"):
        scope["kernel"][1]()


def test_mixed_kernels_have_two_vector_cores_a_block():
    seen = []
    launch(
        lambda: seen.append((int(asc.get_block_idx()), int(asc.get_block_num()))),
        cores=2,
        kernel_type=asc.KernelType.MIX_AIC_1_2,
    )
    assert seen == [(core, 2) for core in range(4)]


def test_checker_state_does_not_grow_with_the_loop_count(monkeypatch):
    monkeypatch.setattr(sequencer, "Trace", lambda *_: sequencer._NO_TRACE)

    def peak(turns):
        def body(x, y):
            tile = local(asc.float32, 0, 8)
            for turn in range(turns):
                asc.data_copy(tile, x[8 * turn :], 8)
                sync("MTE2_MTE3")
                asc.data_copy(y[8 * turn :], tile, 8)
                sync("MTE3_MTE2")

        tracemalloc.start()
        run = launch(body, *[jax.ShapeDtypeStruct((8 * turns,), np.float32)] * 2, compute=False)
        size = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert not run.faults
        return size

    assert peak(3000) + 100_000 > peak(15_000)  # Python's free lists fill up in the first few thousand


def test_old_gathers_keep_little_memory_and_still_race():
    offsets = 4 * np.random.default_rng(0).integers(1, 4096, 1024, np.int32)
    offsets[0] = 0  # only the first gather reads element 0

    def peak(gathers):
        def body(table_gm, x):
            source, out, table = (
                local(asc.float32, 0, 8192),
                local(asc.float32, 32768, 1024),
                local(asc.int32, 40960, 1024),
            )
            asc.duplicate(source, 1.0, 8192)
            asc.data_copy(table, table_gm, 1024)
            barrier()
            for _ in range(gathers):
                asc.gather(out, source, table.reinterpret_cast(asc.uint32), 0, 1024)
                asc.adds(table, table, 4, 1024)
            asc.data_copy(source, x, 8)

        tracemalloc.start()
        run = launch(body, offsets, np.ones(8, np.float32))
        size = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert verdict(run) == {"race"}
        return size

    assert peak(1500) - peak(500) < 1000 * 4096  # whole tables would take 8 KiB each


def test_names_stay_text_in_html():
    run = launch(lambda: None)
    run.kernel = "<script>"
    assert "&lt;script&gt;" in run._repr_html_()


@pytest.mark.skipif(not hasattr(signal, "SIGVTALRM"), reason="it needs a timer signal")
def test_a_loop_of_plain_python_uses_up_the_budget(monkeypatch):
    def spin():
        while True:
            sum(range(100))

    monkeypatch.setattr(watchdog, "_PATIENCE", 0.25)
    with tilemu.capture(budget=1000):
        (fault,) = launch(spin).faults
    assert (fault.kind, fault.filename) == ("sync", __file__)
    assert "plain Python" in fault.summary
    assert signal.getitimer(signal.ITIMER_VIRTUAL) == (0, 0)
