"""Kernels from `load`: their arguments, their memory, and the tools that work on any kernel."""

import pickle
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import jax.numpy as jnp
import ml_dtypes
import numpy as np
import pytest

import tilemu
from tilemu import ascendc, tiling

EXAMPLES = Path(__file__).parents[2] / "examples"
SOURCE = """
struct Base { int8_t small; };
namespace op { struct Tiling : Base {
    uint64_t totalLength; float scales[3]; half h; bfloat16_t b; bool flag; SoftMaxTiling softmax; static int unused;
}; }
__aicore__ void Spill(const op::Tiling& t, __gm__ float* y) {
    const float values[] = {float(t.small), float(t.totalLength), t.scales[1], t.scales[2], t.h, t.b, float(t.flag),
                            float(t.softmax.splitM)};
    for (int i = 0; i < 8; ++i) y[i] = values[i];
}
__global__ __aicore__ void by_value(__gm__ float* y, op::Tiling t) { Spill(t, y); }
extern "C" __global__ __aicore__ void behind_pointer(GM_ADDR y, GM_ADDR tiling) {
    REGISTER_TILING_DEFAULT(op::Tiling);
    GET_TILING_DATA(t, tiling);
    Spill(t, (__gm__ float*)y);
}
namespace inner { template <class T, int N>
__global__ __aicore__ void fill(__gm__ T* y, T value) { for (int i = 0; i < N; ++i) Gm(y).SetValue(i, value); } }
extern "C" __global__ __aicore__ void sqrt(__gm__ float* x, __gm__ float* y) {
    LocalTensor<float> t(TPosition::VECIN, 0, 8);
    DataCopy(t, Gm(x), 8); PipeBarrier<PIPE_ALL>(); Sqrt(t, t, 8); PipeBarrier<PIPE_ALL>(); DataCopy(Gm(y), t, 8);
}
__global__ __aicore__ void untyped(GM_ADDR x, GM_ADDR y) { sqrt((float*)x, (float*)y); }
__global__ __aicore__ void reread(__gm__ int* a, __gm__ int* b, __gm__ int* y, bool fails) {
    a[1] = 7; y[0] = b[1]; b[0] = 8; assert(!fails);
}
__global__ __aicore__ void lists(GM_ADDR list, __gm__ int* y) {
    ListTensorDesc tensors(list);
    for (uint32_t i = 0; i < tensors.GetSize(); ++i) {
        uint64_t shape[8]; TensorDesc<int> desc; desc.SetShapeAddr(shape); tensors.GetDesc(desc, i);
        y[i] = desc.GetDataObj().GetValue(desc.GetShape(0) * desc.GetShape(1) - 1);
    }
}
int visits = 10;
__global__ __aicore__ void own_globals(__gm__ int* y) {
    static int once = 100 * block_idx;
    visits += GetBlockIdx() + 1;
    SyncAll();
    y[16 * block_idx] = y[16 * block_idx] + visits + once;
}
__global__ __aicore__ void talks(__gm__ half* x) {
    printf("core %ld: %.1f\\n", GetBlockIdx(), Gm(x).GetValue(GetBlockIdx()));
    SyncAll();
    AscendC::printf("done\\n");
}
__global__ __aicore__ void arch(__gm__ int* y) { *y = __NPU_ARCH__; }
"""
FIELDS = {
    "small": -3,
    "totalLength": 2**33,
    "scales": [1, 2.5],
    "h": 0.5,
    "b": 3,
    "flag": True,
    "softmax": tiling.SoftMaxTiling(split_m=9),
}


@pytest.fixture(scope="module")
def program(compiled):
    return compiled(SOURCE)


@pytest.mark.parametrize("name", ["by_value", "behind_pointer"])
def test_a_dict_fills_a_struct(program, name):
    y = np.zeros(8, np.float32)
    assert program[name][1](y, FIELDS).faults == []
    assert y.tolist() == [-3, 2**33, 2.5, 0, 0.5, 3, 1, 9]
    with tilemu.capture(compute=False):  # the tiling is known all the same
        assert program[name][1](y, FIELDS).steps >= 8


@pytest.mark.parametrize("name", ["by_value", "behind_pointer"])
@pytest.mark.parametrize(("fields", "error", "words"), [
    (FIELDS | {"smal": 1}, TypeError, "no field 'smal'; it has small, totalLength"),
    ({"totalLength": 1}, TypeError, "also needs small, scales"),
    (FIELDS | {"small": 200}, ValueError, "small is int8"),
    (FIELDS | {"totalLength": 1.5}, ValueError, "totalLength is uint64"),
    (FIELDS | {"scales": [1] * 4}, ValueError, "holds 3 values"),
    (FIELDS | {"flag": "yes"}, TypeError, "flag takes a number"),
])  # fmt: skip
def test_a_dict_that_does_not_fit(program, name, fields, error, words):
    with pytest.raises(error, match=words):
        program[name][1](np.zeros(8, np.float32), fields)


@pytest.mark.parametrize(("name", "dtype"), [("half", np.float16), ("bfloat16_t", ml_dtypes.bfloat16)])
def test_a_template_is_instantiated_on_demand(program, name, dtype):
    y = np.zeros(4, dtype)
    program[f"fill<{name}, 3>"][1](value=1.5, y=y)
    assert y.tolist() == [1.5, 1.5, 1.5, 0]


def test_a_dtype_as_a_macro(compiled):
    program = compiled(
        "__global__ __aicore__ void k(__gm__ A* a, B b) { *a = b; }", defines={"A": np.float16, "B": np.dtype("int16")}
    )
    program.k[1](a := np.zeros(1, np.float16), -3)
    assert a[0] == -3


def test_mistakes_in_naming_and_launching(program):
    x = np.ones(8, np.float32)
    for attempt, error, words in [
        (lambda: program.nothing, AttributeError, r"the kernels are by_value, behind_pointer, inner::fill<\.\.\.>"),
        (lambda: program.fill[1], TypeError, "is a template"),
        (lambda: program["fill<Nothing, 1>"], ascendc.CompileError, "k.asc:20: error: .*Nothing"),
        (lambda: program.sqrt(x, x), TypeError, r"sqrt\[8\]"),
        (lambda: program.sqrt[0](x, x), ValueError, "1 to 65,535 cores"),
        (lambda: program.sqrt[1](x), TypeError, r"takes \(x, y\)"),
        (lambda: program.sqrt[1](x, 3), TypeError, "y is a pointer"),
        (lambda: program.sqrt[1](x.astype(np.float16), x), TypeError, "points to float32, but the array holds float16"),
        (lambda: program.untyped[1](np.ones(8), x), tilemu.KernelError, "uses x, an array of float64, as float32"),
        (lambda: program.sqrt[1](None, x), tilemu.KernelError, "null pointer"),
        (lambda: program.sqrt[1](x, jnp.ones(8)), ValueError, "k.asc:23: the kernel writes y, which is read-only"),
    ]:
        with pytest.raises(error, match=words):
            attempt()


def test_arrays_as_people_bring_them(program):
    torch = pytest.importorskip("torch")
    squares = np.arange(8, dtype=np.float32) ** 2
    for x in (
        squares.tolist(),
        jnp.asarray(squares),
        torch.from_numpy(squares),
        np.repeat(squares, 2)[::2],
        squares.astype(">f4"),
    ):
        for y in (torch.zeros(8), np.zeros((4, 2), np.float32).T):
            program.sqrt[1](x, y)
            assert np.asarray(y).reshape(-1).tolist() == list(range(8))


def test_one_array_passed_twice_is_one_memory(program):
    x, y = np.zeros(32, np.int32), np.zeros(1, np.int32)
    program.reread[1](x, x[:], y, False)
    assert (y[0], *x[:2]) == (7, 8, 7)


def test_a_failed_launch_restores_overlapping_arrays(program):
    x = np.arange(32, dtype=np.int32)
    with pytest.raises(tilemu.KernelError, match="assertion"):
        program.reread[1](x, x[:16], np.zeros(1, np.int32), True)
    assert x.tolist() == list(range(32))


def test_a_list_of_arrays_is_a_tensor_list(program):
    y = np.zeros(3, np.int32)
    program.lists[1](
        [np.arange(n, dtype=np.int32).reshape(shape) for n, shape in ((6, (2, 3)), (5, 5), (8, (4, 2)))], y
    )
    assert y.tolist() == [5, 4, 7]


def test_each_core_has_its_own_globals_in_each_launch(program):
    for _ in range(2):
        y = np.zeros((3, 16), np.int32)
        program.own_globals[3](y)
        assert y[:, 0].tolist() == [11, 112, 213]


def test_printing_keeps_the_order_of_the_cores(program, capsys):
    program.talks[2](np.array([1.5, 2.5], np.float16))
    assert capsys.readouterr().out == "core 0: 1.5\ncore 1: 2.5\ndone\ndone\n"


def test_a_launch_is_compiled_for_its_chip(program):
    y = np.zeros(1, np.int32)
    with tilemu.capture(soc="310P") as runs:
        program.arch[1](y)
    assert (y[0], runs[0].chip.arch) == (2002, 2002)


def test_threads_and_pickles(program):
    def root(value):
        y = np.zeros(8, np.float32)
        pickle.loads(pickle.dumps(program.sqrt))[1](np.full(8, value**2, np.float32), y)
        return y[0]

    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(root, range(12))) == list(range(12))


def test_explore_and_the_plots():
    softmax = ascendc.load(EXAMPLES / "softmax.asc").softmax
    x, y = np.ones((256, 512), np.float32), np.zeros((256, 512), np.float32)
    sweep = tilemu.explore(
        lambda cores, rows: softmax[cores](x, y, 256, 512, rows), {"cores": [1, 16], "rows": [16, 128]}, progress=False
    )
    assert sweep.best.point == {"cores": 16, "rows": 16}
    assert {row.fault.kind for row in sweep if row.fault} == {"ub-overflow"}
    assert not y.any()
    run = softmax[4](x, y, 256, 512, 16)
    assert {Path(row.filename).name for row in run.estimate().by_line()} == {"softmax.asc"}
    assert "perRow" in " ".join(
        text.get_text() for text in tilemu.plot.ub_map(run).findobj(lambda a: hasattr(a, "get_text"))
    )
    assert tilemu.plot.timeline(run).axes


def test_a_value_that_cpp_reads_needs_data(program):
    x = np.ones(2, np.float16)
    with tilemu.capture(compute=False), pytest.raises(ValueError, match=r"k.asc:\d+: .* compute=True"):
        program.talks[2](x)


def test_the_notebook_magic():
    from IPython.core.interactiveshell import InteractiveShell

    shell = InteractiveShell()
    shell.run_line_magic("load_ext", "tilemu")
    cell = '#include "kernel_operator.h"\n__global__ __aicore__ void k(__gm__ int* y) {\n    y[AT] = 5;\n}\n'
    shell.run_cell_magic("ascendc", "mine -D AT=2", cell)
    y = np.zeros(3, np.int32)
    shell.user_ns["mine"].k[1](y)
    assert y[2] == 5
    with pytest.raises(tilemu.KernelError, match=r"mine.asc:4: out-of-bounds.*\n    y\[AT\] = 5;"):
        shell.user_ns["mine"].k[1](y[:2])
