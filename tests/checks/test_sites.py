"""What a front end hands over: sites with their callers, and arguments whose type and bits count."""

import ast
import sys
from pathlib import Path

import numpy as np
import pytest
from harness import barrier, launch, local

import tilemu
from tilemu import asc

F32 = asc.float32


def test_two_calls_through_one_function_are_two_faults():
    lines = []

    def forward(call, *args):
        lines.append(sys._getframe(1).f_lineno)
        call(*args)

    @asc.jit
    def kernel():
        t = local(F32, 0, 64)
        for _ in range(3):
            forward(asc.duplicate, t[1:], 0.0, 8)
            forward(asc.duplicate, t[1:], 0.0, 8)

    with tilemu.capture(on_fault="collect", ignore="portability"):
        first, second = kernel[2]().faults
    assert (first.line, first.count) == (second.line, 6)
    assert [first.stack, second.stack] == [((__file__, line),) for line in lines[:2]]
    assert f"called from test_sites.py:{lines[0]}" in first.message


@pytest.mark.parametrize("make", [lambda n: n, lambda n: asc.DataCopyParams(1, n // 8)])
def test_a_float_does_not_pass_for_the_int_before_it(make):
    def body(x):
        for count in (64, 64.0):
            asc.data_copy(local(F32, 0, 64), x, make(count))
            barrier()

    with pytest.raises(TypeError):
        launch(body, np.ones(64, np.float32))


def test_each_zero_keeps_its_sign():
    def body(x, y):
        for index, zero in enumerate([0.0, -0.0, 0.0]):
            tile = local(F32, 0, 8)
            asc.data_copy_pad(tile, x, asc.DataCopyExtParams(1, 4), asc.DataCopyPadExtParams(F32, True, 0, 7, zero))
            barrier()
            asc.data_copy(y[8 * index :], tile, 8)
            barrier()

    y = np.ones(24, np.float32)
    launch(body, np.ones(1, np.float32), y)
    assert np.signbit(y[7::8]).tolist() == [False, True, False]


def test_a_kernel_tells_autograd_of_its_writes():
    torch = pytest.importorskip("torch")
    weight, saved = torch.ones(4, requires_grad=True), torch.ones(4)
    loss = (weight * saved).sum()
    launch(lambda y: y.set_value(0, 2.0), saved)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_the_emulator_reads_no_frame_and_names_no_front_end():
    paths = list((Path(__file__).parents[2] / "emulator").rglob("*.py"))
    assert paths
    for path in paths:
        source = path.read_text("utf-8")
        names = {getattr(node, "attr", getattr(node, "id", "")) for node in ast.walk(ast.parse(source))}
        assert not names & {"_getframe", "currentframe", "f_back", "extract_stack"}, path
        assert "pyasc" not in source.lower(), path
