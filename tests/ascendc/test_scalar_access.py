"""The scalar unit: raw pointers, the copies of memory that the program reads from, and signals between cores."""

from contextlib import suppress

import ml_dtypes
import numpy as np
import pytest

import tilemu

SOURCE = """
#include <cstring>
struct Pair { int a, b, c; };
__global__ __aicore__ void raw(__gm__ int* x, __gm__ half* h, int at) {
    x[0] += x[1]; x[0] *= 2;
    ((__gm__ Pair*)x)[1] = ((__gm__ Pair*)x)[700];
    h[0] = h[3000];
    memcpy(x + 8, x + 2000, 12);
    x[at] = 5;
}
__aicore__ int Last(Pair pair) { return pair.c; }
__aicore__ Pair Made() { return {1, 2, 3}; }
__global__ __aicore__ void through_calls(__gm__ int* x, const __gm__ half* h, __gm__ half* y, __gm__ Pair* pairs) {
    LocalTensor<half> t(TPosition::VECCALC, 0, 16);
    Duplicate(t, h[3000], x[16]);
    t.SetValue(1, h[7]);
    y[0] = t.GetValue(15), y[1] = t.GetValue(1), y[2] = Last(((__gm__ Pair*)x)[20000]);
    if (pairs) *pairs = Made();
}
__global__ __aicore__ void raw_ub(__gm__ float* y, int how) {
    LocalTensor<float> t(TPosition::VECCALC, 64, 8);
    Duplicate(t, 2.0f, 8);
    __ubuf__ float* p = (__ubuf__ float*)t.GetPhyAddr();
    if (how >= 2) PipeBarrier<PIPE_ALL>();
    y[0] = how == 0 ? t(3) : p[how == 3 ? 8 : 3];
    y[1] = (uint32_t)t[2].GetPhyAddr();
}
// Each step is a load, a store, a vector call or a copy, so a copy that outlived its data would show.
__global__ __aicore__ void shuffle(__gm__ int* steps, int count, __gm__ int* x, __gm__ int* y) {
    TPipe pipe; TBuf<> memory; pipe.InitBuffer(memory, 4096 * 4);
    DataCopy(memory.Get<int>(), Gm(x), 4096);
    for (int i = 0; i < count; ++i) {
        const int what = steps[2 * i], at = steps[2 * i + 1];
        LocalTensor<int> t = at % 2 ? memory.Get<int>() : memory.Get<int>(4096);
        PipeBarrier<PIPE_ALL>();
        if (what == 0) y[i] = t.GetValue(at);
        if (what == 1) t.SetValue(at, i);
        if (what == 2) t(at) += 3;
        if (what == 3) Adds(t, t, 1, 4096);
        if (what == 4) y[i] = Gm(x).GetValue(at);
        if (what == 5) Gm(x).SetValue(at, -i);
        if (what == 6) y[i] = x[at]++;
        if (what == 7) {
            DataCacheCleanAndInvalid<int, CacheLine::ENTIRE_DATA_CACHE>(Gm(x));
            DataCopy(Gm(x), t, 4096);
        }
    }
}
__global__ __aicore__ void relay(__gm__ int* flags, __gm__ int* y, int how) {
    const int next = 16 * ((GetBlockIdx() + 1) % GetBlockNum()), own = 16 * GetBlockIdx();
    LocalTensor<int> t(TPosition::VECCALC, 0, 8);
    Duplicate(t, own + 1, 8); PipeBarrier<PIPE_ALL>(); DataCopy(Gm(y)[own], t, 8); PipeBarrier<PIPE_ALL>();
    if (how == 0) {
        WriteGmByPassDCache(flags + own, 1);
        while (!ReadGmByPassDCache(flags + next)) {}
    } else {
        Gm(flags).SetValue(own, how == 1);
        DataCacheCleanAndInvalid<int, CacheLine::SINGLE_CACHE_LINE>(Gm(flags)[own]);
        do {
            DataCacheCleanAndInvalid<int, CacheLine::SINGLE_CACHE_LINE>(Gm(flags)[next]);
        } while (!Gm(flags).GetValue(next));
    }
    DataCopy(t, Gm(y)[next], 8); PipeBarrier<PIPE_ALL>(); DataCopy(Gm(y)[own + 8], t, 8);
}
__global__ __aicore__ void convert(__gm__ float* x, __gm__ half* h, __gm__ bfloat16_t* b, __gm__ float* back, int n) {
    for (int i = 0; i < n; ++i) {
        h[i] = x[i], b[i] = ToBfloat16(x[i]);
        back[2 * i] = h[i], back[2 * i + 1] = ToFloat(b[i]);
    }
}
static_assert(half(65504.0f).bits == 0x7BFF && float(half(0.5) + half(1)) == 1.5f);
"""


@pytest.fixture(scope="module")
def program(compiled):
    return compiled(SOURCE)


def test_raw_accesses_in_gm(program):
    x, h = np.arange(3000, dtype=np.int32), np.arange(3001).astype(np.float16)
    assert program.raw[1](x, h, 2999).faults == []
    assert (x[:11].tolist(), x[-1], h[0]) == ([2, 1, 2, 2100, 2101, 2102, 6, 7, 2000, 2001, 2002], 5, 3000)


def test_device_memory_as_the_argument_or_the_result_of_a_call(program):
    x, h, y = np.arange(70000, dtype=np.int32), np.arange(3001).astype(np.float16), np.zeros(3, np.float16)
    assert program.through_calls[1](x, h, y, None).faults == []
    assert y.tolist() == np.float16([3000, 7, 60002]).tolist()
    pairs = np.zeros(3, np.int32)
    with suppress(tilemu.KernelError):  # g++ gives no hook for it; refusing is fine, but losing the store is not
        program.through_calls[1](x, h, y, pairs)
        assert pairs.tolist() == [1, 2, 3]


@pytest.mark.parametrize("at", [3000, -1, 2**30])
def test_a_stray_pointer_names_its_array(program, at):
    with pytest.raises(
        tilemu.KernelError, match=rf"out-of-bounds: core 0 writes x\[{at}:{at + 1}\].*\n    x\[at\] = 5"
    ):
        program.raw[1](np.zeros(3000, np.int32), np.zeros(3001, np.float16), at)


@pytest.mark.parametrize(("how", "kinds"), [(0, []), (1, ["race"]), (2, []), (3, ["out-of-bounds"])])
def test_auto_sync_covers_tensors_but_not_pointers_into_the_ub(program, how, kinds):
    y = np.zeros(2, np.float32)
    with tilemu.capture(on_fault="collect"):
        assert [fault.kind for fault in program.raw_ub[1](y, how).faults] == kinds
    assert how == 3 or y.tolist() == [2, 72]


def test_auto_sync_can_be_off(compiled):
    with pytest.raises(tilemu.KernelError, match="race"):
        compiled(SOURCE, auto_sync=False).raw_ub[1](np.zeros(2, np.float32), 0)


@pytest.mark.parametrize("seed", range(5))
def test_loads_see_every_earlier_change(program, seed):
    rng = np.random.default_rng(seed)
    steps = np.stack([rng.integers(0, 8, 600), rng.choice([0, 1, 1023, 1024, 4095], 600)], 1).astype(np.int32)
    x, y = np.arange(4096, dtype=np.int32), np.zeros(600, np.int32)
    gm, ub, seen = x.copy(), x.copy(), y.copy()
    for i, (what, at) in enumerate(steps):
        seen[i] = ub[at] if what == 0 else gm[at] if what in (4, 6) else 0
        ub[at] = i if what == 1 else ub[at] + 3 * (what == 2)
        gm[at] = -i if what == 5 else gm[at] + (what == 6)
        ub += what == 3
        gm = ub.copy() if what == 7 else gm
    assert program.shuffle[1](steps, 600, x, y).faults == []
    assert (y.tolist(), x.tolist()) == (seen.tolist(), gm.tolist())


@pytest.mark.parametrize("how", [0, 1], ids=["past the cache", "flush and poll"])
def test_cores_wait_for_flags_in_gm(program, how):
    y = np.zeros((4, 16), np.int32)
    run = program.relay[4](np.zeros(64, np.int32), y, how)
    assert (run.faults, y[:, 8].tolist()) == ([], [17, 33, 49, 1])
    assert run.estimate().task_us > 0


def test_a_flag_that_never_comes_is_a_hang(program):
    with pytest.raises(tilemu.KernelError, match=r"hangs: core 0 is waiting at k.asc:\d+ for another core to change"):
        program.relay[2](np.zeros(32, np.int32), np.zeros(32, np.int32), 2)


def test_half_and_bfloat16_round_as_numpy_does(program):
    rng = np.random.default_rng(0)
    halves = rng.integers(0, 0x7BFF, 1000).astype(np.uint16)
    ties = (halves.view(np.float16).astype(np.float32) + (halves + 1).view(np.float16)) / 2
    edges = [0, -0.0, np.inf, -np.inf, np.nan, 65519.99, 65520, 2**-24, 2**-25, 1.01 * 2**-25, 1e-40, 3.4e38]
    words = rng.integers(0, 2**16, 1000).astype(np.uint32) << 16 | rng.choice([0x8000, 0x8001, 0x7FFF], 1000)
    x = np.concatenate([ties, -ties, np.float32(edges), words.astype(np.uint32).view(np.float32)])
    h, b, back = np.zeros(len(x), np.float16), np.zeros(len(x), ml_dtypes.bfloat16), np.zeros((len(x), 2), np.float32)
    with tilemu.capture(ignore="non-finite"):
        program.convert[1](x, h, b, back, len(x))
    with np.errstate(all="ignore"):
        expected = np.stack([x.astype(narrow.dtype).astype(np.float32) for narrow in (h, b)], 1)
        for found in (back, np.stack([h.astype(np.float32), b.astype(np.float32)], 1)):
            np.testing.assert_array_equal(found, expected)
    assert np.signbit(back[2001]).all()


def test_a_table_in_the_program_is_in_gm(compiled):
    program = compiled("""
        namespace tables { constexpr __gm__ int32_t squares[12] = {0, 1, 4, 9, 16, 25, 36, 49, 64, 81, 100, 121}; }
        __global__ void k(__gm__ int32_t* y, int start) {
            LocalTensor<int32_t> local(TPosition::VECCALC, 0, 8);
            const auto table = Gm((__gm__ int32_t*)tables::squares + start);
            DataCopy(local, table, 8);
            local.SetValue(0, table.GetValue(1));
            DataCopy(Gm(y), local, 8);
        }
    """)
    y = np.zeros(8, np.int32)
    assert program.k[1](y, 4).faults == []
    assert y.tolist() == [25, 25, 36, 49, 64, 81, 100, 121]
    with pytest.raises(tilemu.KernelError, match="the table squares has 48"):
        program.k[1](y, 5)


def test_a_pointer_into_the_popped_stack_buffer(compiled):
    program = compiled("""
        __global__ void k(__gm__ int16_t* y) {
            TPipe pipe;
            LocalTensor<int16_t> stack;
            PopStackBuffer<int16_t, TPosition::LCM>(stack);
            Duplicate<int16_t>(stack, 7, 16);
            PipeBarrier<PIPE_ALL>();
            DataCopyUB2GMImpl(y, (__ubuf__ int16_t*)stack.GetPhyAddr(), {1, 1, 0, 0});
        }
    """)
    y = np.zeros(16, np.int16)
    assert program.k[1](y).faults == []
    assert y.tolist() == [7] * 16
