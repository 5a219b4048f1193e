"""torch's "npu" device. test_existing_code.py runs these under `pytest --tilemu=collect`."""

import asc
import pytest
import torch
import torch_npu  # noqa: F401

import tilemu


@asc.jit
def double(x, y, count: int):
    x_gm, y_gm = asc.GlobalTensor(), asc.GlobalTensor()
    x_gm.set_global_buffer(x + asc.get_block_idx() * count)
    y_gm.set_global_buffer(y + asc.get_block_idx() * count)
    source, result = asc.LocalTensorAuto(asc.float32, 64), asc.LocalTensorAuto(asc.float32, 64)
    asc.data_copy(source, x_gm, count)
    asc.muls(result, source, 2.0, count)
    asc.data_copy(y_gm, result, count)


def faults(x, y, count=8, cores=1):
    return {(fault.kind, fault.severity) for fault in double[cores](x, y, count).faults}


def ones(*shape):
    return torch.ones(*shape, device="npu")


def test_every_way_to_name_the_device():
    x = ones(8)
    made = [x.cpu().npu(), torch.ones(8).to(torch.device("npu", 0)), torch.ones(8, device=x.device), x + 1, x.half()]
    made += [torch.ones_like(x), x.new_ones(3), torch.ones(8).to(x), torch.as_tensor([1], device="npu:0")]
    assert all(tensor.is_npu and tensor.device.type == "npu" for tensor in made)
    assert isinstance(x.device, torch.device)
    hosts = [x.cpu(), x.to("cpu"), x.to(torch.ones(1)), torch.ones_like(x, device="cpu"), torch.ones(8).copy_(x)]
    assert all(type(tensor) is torch.Tensor and not tensor.is_npu for tensor in hosts)


def test_data_is_copied_exactly_when_it_changes_device():
    host, x = torch.ones(8), ones(8)
    assert x.npu() is x.to("npu") is x.to(torch.float32) is torch.as_tensor(x, device="npu") is x
    assert host.cpu() is host
    moved = [
        host.npu(),
        host.to("npu"),
        torch.as_tensor(host, device="npu"),
        torch.as_tensor(host.numpy(), device="npu"),
    ]
    snapshot = x.cpu()
    for tensor in (x, *moved):
        assert not faults(tensor, tensor)
        assert tensor.tolist() == [2] * 8
    assert host.tolist() == snapshot.tolist() == [1] * 8


def test_gradients_pass_between_the_devices():
    host, leaf = torch.ones(3, requires_grad=True), torch.ones(3, device="npu", requires_grad=True)
    (host.npu() * 2 + leaf * 3).cpu().sum().backward()
    assert (host.grad.tolist(), leaf.grad.tolist()) == ([2] * 3, [3] * 3)


def test_views_that_overlap_are_one_memory_and_others_keep_their_bounds():
    x = ones(40)
    assert ("core-race", "error") in faults(x[:32], x[8:], cores=4)
    assert faults(x[24:], x[:8], count=16) == {("out-of-bounds", "error")}
    x = torch.arange(16.0, device="npu")
    assert not faults(x[8:], x[:8])
    assert x[:8].tolist() == list(range(16, 32, 2))


def test_a_kernel_sees_storage_order():
    y = ones(8)
    assert not faults(torch.arange(8.0, device="npu").reshape(4, 2).t(), y)
    assert y.tolist() == list(range(0, 16, 2))


def test_an_empty_tensor_is_defined_by_launches_and_by_torch():
    undefined, x = {("uninitialized", "error")}, torch.empty_like(ones(24))
    assert not faults(ones(8), x[8:16])
    assert not faults(x[8:16], ones(8))
    assert faults(x[16:], ones(8)) == faults(x, ones(8)) == undefined
    for fill in (torch.Tensor.zero_, torch.nn.init.uniform_, lambda t: torch.add(ones(8), 1, out=t), fill_by_index):
        fill(x := torch.empty(8, device="npu"))
        assert not faults(x, ones(8))


def fill_by_index(tensor):
    tensor[:] = 1


def test_a_dropped_tail_warns_when_the_host_reads_it():
    y = torch.empty(20, device="npu")
    faults(ones(16), y, count=16)
    with tilemu.capture() as runs:
        y[:16].cpu()
        assert not runs
        with pytest.warns(tilemu.KernelWarning, match="4 of the tensor's 20 elements, between 16 and 19"):
            y.cpu()
    assert runs[0].faults[0].source == "y.cpu()"
    assert faults(ones(16), tilemu.output(y), count=16) == {("unwritten", "error")}


def test_the_slack_of_an_allocation():
    assert faults(ones(8), ones(7)) == {("out-of-bounds", "warning")}
    assert faults(ones(24), ones(7), count=24) == {("out-of-bounds", "error")}


def test_operators_and_modules_take_them():
    assert torch.allclose(tilemu.exp(ones(8), engine="emulator"), ones(8).exp().cpu())
    assert torch.nn.Linear(8, 2).to("npu")(ones(8)).is_npu
    torch.testing.assert_close(ones(8) * 2, ones(8) + 1)
    assert torch.rand(2, device="npu", generator=torch.Generator("npu")).is_npu
