"""Runtime scalars, structs, printing and portability warnings."""

import numpy as np
import pytest
from harness import launch, local, verdict

import tilemu
from tilemu import asc


def evaluate(function, *args):
    results = []
    run = launch(lambda *values: results.append(function(*values)), *args)
    return results[0], verdict(run)


@pytest.mark.parametrize(("function", "args", "expected", "faults"), [
    (lambda a, b: a // b, (-7, 2), -3, set()),
    (lambda a, b: a / b, (7, -2), -3, set()),
    (lambda a, b: a % b, (-7, 2), -1, set()),
    (lambda a: a >> 1, (-7,), -4, set()),
    (lambda a: a + 1, (2**31 - 1,), -(2**31), set()),
    (lambda a: a * a, (np.int64(2**20),), 2**40, set()),
    (lambda a: a - 1, (np.uint8(0),), 255, set()),
    (lambda a: a + 1.0, (16777216.0,), 16777216, set()),
    (lambda a, b: a * b, (2.5, 3), 7.5, set()),
    (lambda a: a.ceildiv(4), (9,), 3, set()),
    (lambda a: a * 2.5, (3,), 6, {"portability?"}),
    (lambda a: 1.0 / a, (4,), 0, set()),
    (lambda a, b: a * b, (3, 2.5), 6, {"portability?"}),
    (lambda a: a // 2, (5.0,), 2.5, {"portability?"}),
    (lambda a: a**2, (5,), 25, {"portability?"}),
    (lambda a: ~a, (5,), -6, {"portability?"}),
    (lambda a: -a, (5.0,), -5, {"portability?"}),
    (lambda a: asc.number(a, asc.int16), (5.9,), 5, {"portability?"}),
    (lambda a: len(list(asc.range(a, 0, -1))), (5,), 0, {"portability?"}),
    (lambda a: 1 // a, (0,), 0, {"range"}),
    (lambda a: asc.scalar_cast(a, asc.int32, asc.RoundMode.CAST_ROUND), (-2.5,), -3, set()),
    (lambda a: asc.scalar_get_sff_value(a, 1), (40,), 3, set()),
    (lambda a: asc.scalar_get_count_of_value(a, 0), (7,), 61, set()),
    (asc.scalar_count_leading_zero, (255,), 56, set()),
    (asc.count_bits_cnt_same_as_sign_bit, (-256,), 55, set()),
])  # fmt: skip
def test_runtime_scalars_follow_the_device(function, args, expected, faults):
    result, found = evaluate(function, *args)
    assert (float(result), found) == (expected, faults)


def test_an_address_that_overflows_int32():
    x = np.zeros(8, np.float32)
    assert evaluate(lambda x, n: x[n * n + 1 :], x, 65536)[1] == {"range"}
    assert evaluate(lambda x, n: x[n * n & 7 :], x, 65536)[1] == set()
    assert evaluate(lambda n: n, 2**31)[1] == {"range"}


def test_a_negative_offset_points_far_away():
    @asc.jit
    def kernel(x):
        gm = asc.GlobalTensor()
        gm.set_global_buffer(x + 4 + -2)
        gm.get_value(0)

    with pytest.raises(tilemu.KernelError, match="out-of-bounds"):
        kernel[1](np.zeros(8, np.float32))


class Inner(asc.Struct):
    scale = asc.Field(asc.float32, default=0.5)


class Outer(asc.Struct):
    length = asc.Field(asc.int32)
    inner = asc.StructField(Inner)


def test_each_core_gets_its_own_copy_of_a_struct():
    seen = []

    @asc.jit
    def kernel(data):
        data.length = data.length // -2
        seen.append((int(data.length), float(data.inner.scale)))

    data = Outer(length=7)
    kernel[2](data)
    assert (seen, data.length) == ([(-3, 0.5)] * 2, 7)
    with pytest.raises(TypeError, match="length"):
        Outer()


def test_tensor_views_and_sizes():
    def body():
        tensor = local(asc.float32, 64, 16)
        tensor.set_value(8, 1.0)
        halves = tensor[8:].reinterpret_cast(asc.uint16)
        assert (halves.get_value(1), halves.get_size(), halves.get_phy_addr()) == (0x3F80, 16, 96)
        tensor.set_size(4)
        tensor.set_shape_info(asc.ShapeInfo(asc.array(asc.int32, (2, 8)), asc.array(asc.int32, (2, 5))))
        assert (tensor.get_length(), tensor.get_shape_info().original_shape(1), halves.get_length()) == (16, 5, 32)

    assert not launch(body).faults


def test_printing(capsys):
    def body():
        tile = local(asc.half, 0, 16)
        asc.duplicate(tile, 1.5, 3)
        asc.printf("core %d: %5.2f%% %s %llx\n", asc.get_block_idx(), tile.get_value(0), "of", 255)
        asc.dump_tensor(tile, 7, 4, asc.ShapeInfo([2, 2]))

    assert not launch(body).faults
    first, heading, *rows = capsys.readouterr().out.splitlines()
    assert (first, rows) == ("core 0:  1.50% of ff", ["[1.5, 1.5]", "[1.5, --]"])
    assert "desc=7" in heading


@pytest.mark.parametrize("use", [
    lambda: asc.mmad(),
    lambda: asc.adv.Matmul(),
    lambda: asc.set_aipp_functions(),
    lambda: asc.get_hccl_context(0),
    lambda: asc.TQue(asc.TPosition.A1, 1),
    lambda: asc.set_flag(asc.HardEvent.M_V, 0),
])  # fmt: skip
def test_out_of_scope_names_give_one_clear_error(use):
    with pytest.raises(NotImplementedError, match="emulates the vector core"):
        launch(use)


def test_a_call_that_fits_no_form_lists_the_forms():
    with pytest.raises(TypeError, match=r"(?s)no form of exp takes \(LocalTensor, int\).*repeat_times"):
        launch(lambda: asc.exp(local(asc.half, 0, 16), 16))


def test_a_scalar_nan_differs_from_everything():
    assert evaluate(lambda a: (a != a, a != 0.0, a == a), float("nan"))[0] == (True, True, False)


def test_gather_mask_returns_how_many_it_kept():
    def keep_every_fourth():
        t = local(asc.float32, 0, 128)
        asc.duplicate(t, 1.0, 64)
        return asc.gather_mask(t[64:], t, 3, False, 0, asc.GatherMaskParams(1, 1, 8, 0))

    assert evaluate(keep_every_fourth) == (16, set())


def test_arrays_on_the_scalar_stack():
    def use(index, fill):
        values = asc.array(asc.int16, 3, fill_value=fill)
        values[0] = 70000
        return values[0] + values[index]

    assert evaluate(lambda index: use(index, 5), 2) == (4464 + 5, set())
    assert evaluate(lambda index: use(index, None), 2)[1] == {"uninitialized"}
    assert evaluate(lambda index: use(index, 5), 3)[1] == {"out-of-bounds"}


def test_each_unrolled_automatic_tensor_has_its_own_buffer():
    def addresses(loop):
        return len({int(asc.LocalTensorAuto(asc.half, 16).get_phy_addr()) for _ in loop(3)})

    assert (evaluate(lambda: addresses(asc.static_range))[0], evaluate(lambda: addresses(asc.range))[0]) == (3, 1)


def test_a_pad_value_comes_from_the_register_or_is_undefined():
    def padding(value):
        def body(x):
            tile = local(asc.float32, 0, 8)
            if value:
                asc.set_pad_value(value)
            asc.data_copy_pad(tile, x, asc.DataCopyExtParams(1, 12), asc.DataCopyPadExtParams(asc.float32, False, 0, 2))
            return tile.get_value(4)

        return evaluate(body, np.zeros(3, np.float32))

    assert (padding(2.5), padding(None)[1]) == ((2.5, set()), {"uninitialized"})


def test_a_global_tensor_needs_its_buffer():
    with pytest.raises(ValueError, match="set_global_buffer"):
        launch(lambda: asc.data_copy(local(asc.half, 0, 16), asc.GlobalTensor(), 16))
