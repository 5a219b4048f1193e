"""The generated and the hand-written headers: spellings, argument orders and template flags, against NumPy."""

import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
from scipy.special import softmax

import tilemu
from tilemu.emulator.chips import find_chip
from tilemu.emulator.table import CALLS
from tilemu.frontends.ascendc import header, signatures
from tilemu.frontends.ascendc.compiler import find_compiler

A, B = np.random.default_rng(0).integers(1, 100, (2, 256)).astype(np.float32)
LANE = np.arange(256)
ROWS, BLOCKS = A.reshape(4, 64), A.reshape(32, 8)
HALF_SET = "SetVectorMask<float>(32);"
AS_SET = "MASK_PLACEHOLDER"
UNARY, BINARY = "{1, 1, 8, 8}", "{1, 1, 1, 8, 8, 8}"

# A statement on the float tensors a, b, z (zeros) and t (scratch), and how z then starts.
CASES = [
    (f"uint64_t m[2] = {{0x5555555555555555, 0}}; Sub(z, a, b, m, 4, {BINARY});", np.where(LANE % 2, 0, A - B)),
    (f"{HALF_SET} Mul<float, false>(z, a, b, {AS_SET}, 4, {BINARY});", np.where(LANE % 64 < 32, A * B, 0)),
    ("void (*f)(const LocalTensor<float>&, const LocalTensor<float>&, const float&, const int32_t&) = Muls;"
     "f(z, a, 3, 256);", 3 * A),
    ("z = a + b; z = z * a;", (A + B) * A),
    ("Adds(z, b, 0, 256); MulAddRelu(z, a, b, 256);", A * B + B),
    ("UnaryRepeatParams p; p.srcRepStride = 0; Abs(z, a, 64, 4, p);", np.tile(A[:64], 4)),
    ("CopyRepeatParams p; p.dstStride = 1; Copy(z, a, 64, 4, p);", np.tile(ROWS[:, :8], 8)),
    ("DataCopyParams p(2, 1, 0, 0); p.srcGap = 3; DataCopy(z, a, p);", [*A[:8], *A[32:40]]),
    ("Muls(t, a, 0.25f, 256); Cast(z, t, RoundMode::CAST_FLOOR, 256);", A // 4),
    (f"Cast(as<int>(t), a, RoundMode::CAST_RINT, 256); ShiftRight(as<int>(t), as<int>(t), 1, 64, 4, {UNARY}, true);"
     "Cast(z, as<int>(t), RoundMode::CAST_NONE, 256);", (A + 1) // 2),
    ("Compares(as<uint8_t>(t), a, 50.0f, CMPMODE::LT, 256);"
     "Select(z, as<uint8_t>(t), a, -1.0f, SELMODE::VSEL_TENSOR_SCALAR_MODE, 256);", np.where(A < 50, A, -1)),
    (f"Compare(a, b, CMPMODE::GT, 64, {BINARY}); Select<float, SELMODE::VSEL_CMPMASK_SPR>(z, a, b, 1, {BINARY});",
     np.maximum(A, B)[:64]),
    (f"{HALF_SET} BlockReduceMax<float, false>(z, a, 1, {AS_SET}, 1, 1, 8);", [*BLOCKS[:4].max(1), 0]),
    ("ReduceDataBlock<ReduceType::MIN, float>(z, a, 64, 4, 1, 1, 8);", BLOCKS.min(1)),
    ("ReduceRepeat<ReduceType::MAX, float>(z, a, 64, 4, 1, 1, 8, ReduceOrder::ORDER_ONLY_VALUE);", ROWS.max(1)),
    ("ReducePairElem<ReduceType::SUM, float>(z, a, 64, 4, 1, 1, 8);", A[::2] + A[1::2]),
    ("ReduceSum(z, a, t, 200); z.SetValue(1, GetAccVal<float>());", [A[:200].sum()] * 2),
    ("WholeReduceMax(t, a, 64, 4, 1, 1, 8); float v, i; GetReduceMaxMinCount(v, i);"
     "z.SetValue(0, v); z.SetValue(1, GetScalarBitcodeValue(i));", [A.max(), A.argmax()]),
    ("Brcb(z, a, 4, {1, 8});", A[:32].repeat(8)),
    ("uint64_t n; GatherMask(z, a, 2, false, 0, {1, 4, 8, 0}, n); z.SetValue(128, n);", [*A[1::2], 128]),
    ("CreateVecIndex(as<int>(t), 0, 32); Muls(as<int>(t), as<int>(t), 8, 32); Gather(z, a, as<uint32_t>(t), 4, 32);",
     A[1:64:2]),
    ("uint64_t d[16], s[16]; for (int i = 0; i < 16; ++i) d[i] = z[8 * i].GetPhyAddr(), s[i] = a[8 * i].GetPhyAddr();"
     "TransDataTo5HD<float>(d, s, {false, false, 1, 0, 0});", BLOCKS[:16].T),
    ("auto i = as<uint32_t>(b); LocalTensor<float> c; Concat(c, a, t, 2); Sort<float, true>(t, c, i, t[128], 2);"
     "Extract(z, i, t, 2);", -np.sort(-A[:64])),
    ("Sort32(t, a, as<uint32_t>(b), 2); uint16_t n[4] = {32, 32}; uint32_t taken[4];"
     "MrgSort<float, false>(t[128], {t, t[64], t, t}, n, taken, 3, 1); Extract(z, as<uint32_t>(b), t[128], 2);",
     -np.sort(-A[:64])),
    ("z.SetValue(0, ScalarCast<float, int, RoundMode::CAST_CEIL>(2.1f)); z.SetValue(1, ScalarCountLeadingZero(1));"
     "z.SetValue(2, ScalarGetSFFValue<1>(8)); z.SetValue(3, a[56].GetSize()); z.SetValue(4, GetSortLen<half>(3));",
     [3, 63, 3, 200, 12]),
    ("uint32_t s[] = {4, 64}; a.SetShapeInfo(ShapeInfo(2, s)); SoftMax(z, a, SoftMaxTiling{});"
     "z.SetValue(0, a.GetShapeInfo().shape[1]);", [64, *softmax(ROWS, 1).flat[1:]]),
    ("InitOutput(Gm(y), 256, 2.5f); PipeBarrier<PIPE_ALL>(); DataCopy(z, Gm(y), 256);", [2.5] * 256),
    ("SliceInfo to[] = {{0, 7, 0, 1}, {0, 1, 0, 1}}, from[] = {{8, 15, 0, 1}, {0, 2, 1, 1}};"
     "uint32_t s[] = {16, 16}, d[] = {8, 2}; auto g = Gm(x); g.SetShapeInfo({2, s}); z.SetShapeInfo({2, d});"
     "DataCopy(z, g, to, from, 2);", [*A[8:16], *A[40:48]]),
    ("set_mask_count(); set_vector_mask(0, 100); vadd(at(t), at(a), at(b), 1, 1, 1, 1, 8, 8, 8); pipe_barrier(PIPE_V);"
     "vmuls(at(z), at(t), 2, 1, 1, 1, 8, 8); set_mask_norm();", [*2 * (A + B)[:100], 0]),
    ("vcadd(at(z), at(a), 4, 1, 1, 8, false); copy_ubuf_to_ubuf(at(z[8]), at(b), 0, 1, 1, 0, 0);",
     [*ROWS.sum(1), 0, 0, 0, 0, *B[:8]]),
    ("TQue<TPosition::VECOUT, 1> q; pipe.InitBuffer(q, 2, 32); auto r = q.AllocTensor<float>(); q.EnQue(r);"
     "z(0) = q.HasTensorInQue(), z(1) = q.VacantInQue(), z(2) = q.HasIdleBuffer(); q.DeQue(r); q.FreeTensor(r);"
     "pipe.AllocEventID<HardEvent::V_S>(); z(3) = pipe.FetchEventID(HardEvent::V_S);"
     "pipe.ReleaseEventID<HardEvent::V_S>(0); z(4) = pipe.FetchEventID(HardEvent::V_S);", [1, 0, 1, 1, 0]),
]  # fmt: skip
FRAME = """
template <class T> LocalTensor<T> as(LocalTensor<float> tensor) { return tensor.ReinterpretCast<T>(); }
float* at(LocalTensor<float> tensor) { return (float*)tensor.GetPhyAddr(); }
__global__ __aicore__ void run(__gm__ float* x, __gm__ float* y, int which) {
    TPipe pipe; TBuf<> memory; pipe.InitBuffer(memory, 8192);
    auto a = memory.GetWithOffset<float>(256, 0), b = memory.GetWithOffset<float>(256, 1024);
    auto z = memory.GetWithOffset<float>(256, 2048), t = memory.GetWithOffset<float>(1024, 4096);
    DataCopy(a, Gm(x), 256); DataCopy(b, Gm(x)[256], 256); Duplicate(z, 0.0f, 256); PipeBarrier<PIPE_ALL>();
    %s
    PipeBarrier<PIPE_ALL>(); DataCopy(Gm(y), z, 256);
}
"""


@pytest.fixture(scope="module")
def kernel(compiled):
    return compiled(FRAME % "\n".join(f"if (which == {i}) {{ {text} }}" for i, (text, _) in enumerate(CASES))).run


@pytest.mark.parametrize("which", range(len(CASES)))
def test_call(kernel, which):
    y, expected = np.zeros(256, np.float32), np.ravel(CASES[which][1])
    with tilemu.capture(strict=True):
        kernel[1](np.concatenate([A, B]), y, which)
    np.testing.assert_allclose(y[: len(expected)], expected, rtol=1e-5, atol=1e-30)


def test_every_call_of_the_table_has_a_name_in_cpp():
    by_hand = "".join(path.read_text() for path in header.INCLUDE.glob("tilemu/*.h"))
    words = set(re.findall(r"\w+", by_hand))
    generated = {function.call for function in signatures.BASIC}
    assert [name for name in CALLS.keys() - generated if not {name, signatures.camel_case(name)} & words] == []


def test_our_cpp_has_no_warnings(tmp_path):
    """With the headers as the project's own, and every template that these sources use."""
    compiler, root = find_compiler().command, Path(__file__).parents[2]
    options = ["-I" if option == "-isystem" else option for option in header.flags(find_chip("910B1"))]
    strict = [*compiler, "-std=c++17", "-Wall", "-Wextra", "-Werror", "-c", "-o", tmp_path / "out.o"]
    subprocess.run([*strict, "-I", header.INCLUDE, header.INCLUDE.parent / "runtime" / "runtime.cpp"], check=True)
    for source in [*(root / "examples").glob("*.asc"), *(root / "benchmarks").glob("*.asc")]:
        (tmp_path / "unit.cpp").write_text(re.sub("<<<.*>>>|__global__", "", source.read_text()))
        subprocess.run([*strict, *options, tmp_path / "unit.cpp"], check=True)


def test_a_kernels_own_names_do_not_collide_with_ours(compiled):
    program = compiled("""
        #include <algorithm>
        #include <cmath>
        #include <cstring>
        using namespace std;
        enum { DT_UNDEFINED = -1, FLOAT, HALF };
        template <class T, class U> T min(T a, U b) { return 100; }
        template <class T> void Enqueue(T&) {}
        template <class T> T Call(T value) { return value; }
        __global__ __aicore__ void index(__gm__ float* y) {
            TPipe pipe; Enqueue(pipe);
            y[0] = min(1, 2u), y[1] = max(1, 2u), y[2] = max(3, 4), y[3] = sqrt(25), y[4] = Call(half(abs(-6.0f)));
        }
        namespace other { __global__ __aicore__ __attribute__((noinline)) void max(__gm__ float* y) { *y = 7; } }""")
    y = np.zeros(6, np.float32)
    program.index[1](y)
    program.max[1](y[5:])
    assert y.tolist() == [100, 2, 4, 5, 6, 7]
