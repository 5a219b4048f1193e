"""Calls that ask about the core, the pipe and the launch."""

import numpy as np
import pytest
from harness import barrier, launch, local, on_gm

import tilemu
from tilemu import asc

f32 = asc.float32


def test_a_mixed_kernel_has_two_vector_cores_a_block():
    seen = []

    def body():
        seen.append((asc.get_block_idx(), asc.get_sub_block_idx(), asc.get_block_num(), asc.get_task_ratio()))

    launch(body, cores=2, kernel_type=asc.KernelType.MIX_AIC_1_2)
    assert seen == [(0, 0, 2, 2), (1, 1, 2, 2), (2, 0, 2, 2), (3, 1, 2, 2)]


def test_a_released_event_id_is_handed_out_again():
    def body():
        pipe, event = asc.TPipe(), asc.HardEvent.V_MTE2
        assert asc.get_tpipe_ptr() is pipe
        assert [pipe.alloc_event_id(event) for _ in range(3)] == [0, 1, 2]
        pipe.release_event_id(1, event)
        assert pipe.alloc_event_id(event) == 1

    assert not launch(body).faults


def test_the_stack_buffer_lies_above_the_pipes_buffers():
    def body():
        pipe, buffer = asc.TPipe(), asc.TBuf()
        pipe.init_buffer(buffer, 256)
        asc.duplicate(buffer.get(f32), 1.0, 64)
        asc.duplicate(asc.pop_stack_buffer(f32), 2.0, 64)
        assert buffer.get(f32).get_value(0) == 1

    assert not launch(body).faults


def test_cores_take_an_atomic_minimum_in_the_workspace():
    @asc.jit
    def kernel(workspace):
        asc.set_sys_workspace(workspace)
        tile = local(asc.int32, 0, 8)
        asc.duplicate(tile, 5 - asc.get_block_idx(), 8)
        barrier()
        asc.set_atomic_min(asc.int32)
        asc.data_copy(on_gm(asc.get_sys_workspace()), tile, 8)
        asc.set_atomic_none()

    workspace = np.arange(8, dtype=np.int32)
    with tilemu.capture(ignore="portability"):
        assert not kernel[3](workspace).faults
    assert workspace.tolist() == [0, 1, 2, 3, 3, 3, 3, 3]


def test_trap_names_the_core_and_undoes_the_launch():
    def body(y):
        y.set_value(asc.get_block_idx() * 16, 1.0)
        if asc.get_block_idx() == 1:
            asc.trap()

    y = np.zeros(32, np.float32)
    with pytest.raises(RuntimeError, match="core 1 called trap"):
        launch(body, y, cores=2)
    assert not y.any()
