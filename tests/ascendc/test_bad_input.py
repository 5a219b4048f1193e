"""Sources that do not compile, kernels that crash, and files as people save them."""

import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest

import tilemu
from tilemu import ascendc
from tilemu.frontends.ascendc import cache

CRASHES = """
#include <cstdlib>
#include <vector>
__aicore__ int Deeper(int n) { return Deeper(n + 1) + 1; }  // recursion
__aicore__ void Crash(int how, int zero) {
    if (how == 0) *(volatile int*)(long)(16 + zero) = 1;  // segfault
    if (how == 1) zero = 7 / zero;  // division
    if (how == 2) assert(zero > 0);  // assert
    if (how == 3) Deeper(0);
    if (how == 4) while (!zero) {}  // loop
    if (how == 5) Trap();  // trap
    if (how == 6) std::vector<int>().at(zero);  // exception
    if (how == 7) for (;;) PipeBarrier<PIPE_V>();  // calls
    if (how == 8) for (TQue<TPosition::VECIN, 1> queue; !queue.HasTensorInQue();) {}  // questions
    if (how == 9) Abs(LocalTensor<float>(), LocalTensor<float>(), 8);  // tensor
    if (how == 10) { PipeBarrier<PIPE_V>(); exit(3); }  // exit
    if (how == 11) { static int i, *p; int a[4]; for (p = a; i < 40000; ++i) p[i] = 1; }  // smash
}
__global__ __aicore__ void crashes(__gm__ int* y, int how, int zero) {
    y[16 * GetBlockIdx()] = 1;
    SyncAll();
    if (GetBlockIdx() == 1) Crash(how, zero);
}
"""
WRITES = '#include "kernel_operator.h"\n{}\n__global__ __aicore__ void k(__gm__ int* y) {{\n    y[1] = VALUE; {}\n}}\n'


@pytest.fixture(scope="module")
def crashes(compiled):
    return compiled(CRASHES).crashes


@pytest.mark.parametrize(("how", "line", "words"), [
    (0, "segfault", "crash: core 1 touches the address 0x10"),
    (1, "division", "crash: core 1 divides an integer by zero"),
    (2, "assert", "crash: core 1 fails the assertion zero > 0"),
    (3, "recursion", "crash: core 1 runs out of stack"),
    (4, "loop", "sync: core 1 is still in this loop"),
    (5, "trap", r"crash: core 1 calls Trap\(\)"),
    (6, "exception", "crash: core 1 stops with the signal 'Aborted'"),
    (7, "calls", "sync: core 1 is still running after the budget"),
    (8, "questions", "sync: core 1 is still in this loop"),
    (9, "tensor", "lifetime: core 1 uses a LocalTensor that has not been given any memory"),
    (10, "", "crash: core 1 ends its process, with status 3"),
    (11, "smash", "crash: core 1 touches the address"),
])  # fmt: skip
def test_a_crash_names_its_line_and_loses_nothing(crashes, how, line, words):
    y = np.full(48, 9, np.int32)
    with tilemu.capture(budget=10_000), pytest.raises(tilemu.KernelError, match=words) as caught:
        crashes[3](y, how, 0)
    assert caught.value.fault.source.endswith(line)
    assert how in (3, 10, 11) or [lineno for _, lineno in caught.value.fault.stack] == [24]
    assert (y == 9).all()
    assert crashes[3](y, -1, 0).faults == []


def test_an_index_past_an_array(compiled):
    program = compiled("__global__ __aicore__ void k(__gm__ int* y, int i) { int a[4] = {};\n*y = a[i]; }")
    (fault,) = program.k[1](np.zeros(1, np.int32), -1).faults
    assert (fault.kind, fault.lineno) == ("out-of-bounds", 5)
    assert "index -1 in an array of type int[4]" in fault.summary


def test_a_crash_is_collected_like_any_fault(crashes):
    with tilemu.capture(on_fault="collect"):
        assert [fault.kind for fault in crashes[3](np.zeros(48, np.int32), 0, 0).faults] == ["crash"]


@pytest.mark.parametrize(("line", "words"), [
    ("int x = ;", "expected"),
    ("Add(t, t, LocalTensor<half>(), 8);", "no matching function.*Add.*conflicting types"),
    ("TPipe p; TQue<TPosition::VECIN, 1> q; p.InitBuffer(q, 32);", "a queue takes InitBuffer"),
    ("Mmad(t, t, t, {});", "does not support Mmad: it belongs to the cube core"),
    ("AscendC::Subs(t, t, 1.0f, 8);", "does not support Subs: the Atlas A2 has no such call"),
    ("KERNEL_TASK_TYPE_DEFAULT(KERNEL_TYPE_MIX_AIC_1_2);", "runs on the cube core"),
    ("} __global__ __cube__ void cube() {", "runs on the cube core"),
    ("DTYPE_X x;", "-D DTYPE_X="),
    ('#include "absent.h"', "absent.h"),
    ("void Elsewhere(); Elsewhere();", "undefined.*Elsewhere"),
    ("k<<<1>(3);", "a launch is written"),
])  # fmt: skip
def test_a_compile_error_is_short_and_at_the_users_line(compiled, line, words):
    with pytest.raises(ascendc.CompileError, match=f"(?s)^k.asc:5: error: .*{words}") as caught:
        compiled(f"__global__ __aicore__ void k() {{ LocalTensor<float> t;\n{line}\n}}")
    assert str(caught.value).splitlines()[1].strip() == line
    assert len(str(caught.value).splitlines()) <= 6


def test_the_cubes_memory_is_refused_at_the_users_line(compiled):
    program = compiled("__global__ __aicore__ void k() {\nTPipe p; TQue<TPosition::A1, 1> q; p.InitBuffer(q, 1, 32); }")
    with pytest.raises(NotImplementedError, match=r"k.asc:5: .* TPosition.A1"):
        program.k[1]()


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8-sig", "\r\n"), ("gbk", "\r\n"), ("utf-8", "\n")])
def test_files_as_people_save_them(tmp_path, encoding, newline):
    folder = tmp_path / "算子 开发"
    (folder / "头 文件").mkdir(parents=True)
    (folder / "头 文件" / "value.h").write_text("#define VALUE 6 // 常量\n", encoding, newline=newline)
    source = folder / "加法 1.asc"
    source.write_text(WRITES.format('#include "value.h" // 注释', "// 越界"), encoding, newline=newline)
    kernel, y = ascendc.load(source, include=folder / "头 文件").k, np.zeros(2, np.int32)
    kernel[1](y)
    assert y[1] == 6
    with pytest.raises(tilemu.KernelError, match=r"加法 1.asc:4: out-of-bounds.*\n    y\[1\] = VALUE; //") as caught:
        kernel[1](y[:1])
    assert caught.value.fault.filename == str(source)


def test_bad_arguments_of_load(tmp_path):
    source = tmp_path / "k.asc"
    source.write_text(WRITES.format("", ""), "utf-16")
    for arguments, options, error, words in [
        ([], {}, TypeError, "at least one"),
        ([tmp_path / "absent.asc"], {}, ValueError, "no file"),
        ([source], {"include": ["absent"]}, ValueError, "no folder absent"),
        ([source], {"defines": ["A"]}, TypeError, "must be a dict"),
        ([source], {"defines": {"-o x": 1}}, ValueError, "name of a macro"),
        ([source], {}, ascendc.CompileError, "UTF-16"),
    ]:
        with pytest.raises(error, match=words):
            ascendc.load(*arguments, **options)


def test_without_a_compiler_there_is_one_line(write, monkeypatch):
    monkeypatch.delenv("CXX", raising=False)
    monkeypatch.setenv("PATH", "")
    monkeypatch.setitem(sys.modules, "ziglang", None)
    with pytest.raises(ascendc.CompileError, match=r"^[^\n]*pip install 'tilemu\[cpp\]'$"):
        ascendc.load(write(""))


@pytest.mark.skipif(not find_spec("ziglang"), reason="needs tilemu[cpp]")
def test_ziglang_stands_in_for_a_compiler(compiled, monkeypatch):
    monkeypatch.delenv("CXX", raising=False)
    monkeypatch.setenv("PATH", "")
    program = compiled("struct T { int at; }; __global__ __aicore__ void k(__gm__ int* y, T t) {\ny[t.at] += 2; }")
    y = np.ones(2, np.int32)
    program.k[1](y, {"at": 1})
    assert y.tolist() == [1, 3]
    with pytest.raises(tilemu.KernelError, match=r"k.asc:5: out-of-bounds: core 0 reads"):
        program.k[1](y, {"at": 2})


def test_the_cache_follows_contents_and_stays_bounded(tmp_path, monkeypatch):
    def value(**options):
        y = np.zeros(2, np.int32)
        ascendc.load(tmp_path / "k.asc", **options).k[1](y)
        return y[1]

    def builds():
        return set(cache.root().glob("*/program"))

    monkeypatch.setenv("TILEMU_CACHE", str(tmp_path / "cache"))
    (tmp_path / "k.asc").write_text(WRITES.format('#include "value.h"', ""))
    (tmp_path / "value.h").write_text("#define VALUE (1 + MORE)")
    with ThreadPoolExecutor(2) as threads:  # both build at once
        assert list(threads.map(lambda _: value(defines={"MORE": 0}), range(2))) == [1, 1]
    (first,) = builds()
    made = first.stat().st_mtime_ns
    assert (value(defines={"MORE": 0}), first.stat().st_mtime_ns) == (1, made)
    first.unlink()
    assert (value(defines={"MORE": 0}), builds()) == (1, {first})

    os.utime(first.parent, (0, 0))
    monkeypatch.setattr(cache, "LIMIT", 0)
    (tmp_path / "value.h").write_text("#define VALUE (2 + MORE)")
    assert value(defines={"MORE": 0}) == 2
    assert len(builds()) == 1
    assert first not in builds()


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_no_process_is_left_behind(write, stop):
    source = write("""
        extern "C" int getpid();
        __global__ __aicore__ void spin() { printf("%d\\n", getpid()); for (;;) {} }""")
    script = f"import tilemu\nwith tilemu.capture(budget=10**10): tilemu.ascendc.load({str(source)!r}).spin[1]()"
    start = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler); "
    with subprocess.Popen(
        [sys.executable, "-uc", start + script], stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as job:
        status = Path(f"/proc/{int(job.stdout.readline())}/cmdline")
        assert status.read_bytes()
        job.send_signal(stop)
        started = time.monotonic()
        job.communicate()  # until the child has let go of the pipes too
    assert time.monotonic() - started < 30  # left alone, it would spin for 500 s
    assert not (status.exists() and status.read_bytes())
