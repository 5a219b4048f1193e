"""`tilemu run` on whole programs: the host runtime, launches, and the exit status."""

from pathlib import Path

import pytest

from tilemu import cli

EXAMPLES = Path(__file__).parents[2] / "examples"
HOST = """
#include <cassert>
#include <cstdlib>
#include "acl/acl.h"
#include "launch.h"
__global__ __aicore__ void count(__gm__ int* total, __gm__ int* unused, int at) { total[at] += STEP; }
void Elsewhere(int* total);
int main(int, char** argv) {
    const int how = atoi(argv[1]), zero = 0;
    int host[8] = {}, *total, *other;
    aclrtMalloc((void**)&total, 12, ACL_MEM_MALLOC_HUGE_FIRST);
    aclrtMalloc((void**)&other, 12, ACL_MEM_MALLOC_HUGE_FIRST);
    aclrtMemset(total, 12, 0, 12);
    if (how == 0) {
        aclrtEvent start, end; float milliseconds; aclmdlRI graph;
        aclrtCreateEvent(&start), aclrtCreateEvent(&end), aclrtRecordEvent(start, nullptr);
        aclmdlRICaptureBegin(nullptr, ACL_MODEL_RI_CAPTURE_MODE_GLOBAL);
        ::count
            <<<(4 >> 2), nullptr>>>(total, NULL, zero);
        aclmdlRICaptureEnd(nullptr, &graph);
        for (int i = 0; i < 3; ++i) aclmdlRIExecuteAsync(graph, nullptr);
        Elsewhere(total);
        aclrtRecordEvent(end, nullptr), aclrtEventElapsedTime(&milliseconds, start, end);
        aclrtMemcpy(other, 12, total, 12, ACL_MEMCPY_DEVICE_TO_DEVICE);
        aclrtMemcpy(host, 32, other, 12, ACL_MEMCPY_DEVICE_TO_HOST);
        printf("<<<%d %d %d>>> %s\\n", host[0], host[1], milliseconds > 0.002, argv[2]);
        return 7;
    }
    if (how == 1) count<<<1, 0, nullptr>>>(total, other, 100);
    if (how == 2) count<<<1, 0, nullptr>>>(other, total, 0);
    if (how == 3) aclrtFree(total), count<<<1, 0, nullptr>>>(total, other, 0);
    if (how == 4) aclrtMemcpy(host, 32, other, 12, ACL_MEMCPY_DEVICE_TO_HOST);
    if (how == 5) aclrtMemcpy(total, 12, host, 32, ACL_MEMCPY_HOST_TO_DEVICE);
    if (how == 6) aclrtMemcpy(total + 16, 32, host, 32, ACL_MEMCPY_HOST_TO_DEVICE);
    if (how == 7) return total[0];
    if (how == 8) assert(host[0] == 1);
    if (how == 9) aclrtMemcpy((void*)64, 32, total, 12, ACL_MEMCPY_DEVICE_TO_HOST);
    if (how == 10) TPipe pipe;
    if (how == 11) aclrtFree(other), aclrtFree(other);
    if (how == 12) count<<<0, 0, nullptr>>>(total, other, 0);
    if (how == 13) count<<<1, 0, nullptr>>>(host, other, 0);
}
"""
ELSEWHERE = """
#include "launch.h"
template <class T> __global__ __aicore__ void assign(__gm__ T* place, T value) { *place = value; }
void Elsewhere(int* total) { LAUNCH(assign, total + 1, 42); }
"""


@pytest.fixture(scope="module")
def run(write, tmp_path_factory):
    folder = tmp_path_factory.mktemp("include")
    (folder / "launch.h").write_text("#define LAUNCH(kernel, ...) kernel<<<1, nullptr, nullptr>>>(__VA_ARGS__)\n")
    sources = str(write(HOST, "main.asc")), str(write(ELSEWHERE, "more.cpp"))
    return lambda *more: cli.main(["run", "-DSTEP=5", *sources, "-I", str(folder), *more])


def test_a_program_runs_with_its_arguments_and_keeps_its_status(run, capfd):
    assert run("--soc", "910b4", "--", "0", "--help") == 7
    out, err = capfd.readouterr()
    assert out == "<<<15 42 1>>> --help\n"
    assert "assign on 1 core(s) of Ascend910B4" in err
    assert "4 launch(es), no faults" in err


@pytest.mark.parametrize(("how", "status", "words"), [
    (1, 1, "out-of-bounds: core 0 reads total[100:101], but total has 3 elements"),
    (2, 1, "uninitialized: core 0 reads total[0:1]"),
    (3, 1, "lifetime: core 0 uses total after main.asc:33 freed it"),
    (4, 0, "main.asc:34: unwritten: the host copies back what nothing has written, other[0:12]"),
    (5, 1, "main.asc:35: out-of-bounds: the host copies 32 bytes to a destination of 12"),
    (6, 1, "main.asc:36: out-of-bounds: the host writes bytes 64 to 96 of total, which has 12"),
    (7, 1, "main.asc:37: crash: the host reaches device memory through a pointer"),
    (8, 1, "main.asc:38: crash: the host fails the assertion host[0] == 1"),
    (9, 1, "main.asc:39: crash: the host touches the address 0x40"),
    (10, 1, "main.asc:40: crash: the host makes a call that only a kernel can"),
    (11, 0, "main.asc:41: lifetime: the host frees other again"),
    (12, 1, "main.asc:42: a kernel runs on 1 to 65,535 cores, not 0"),
    (13, 0, "main.asc:43: out-of-bounds: the host passes its own memory as total"),
])  # fmt: skip
def test_faults_of_a_program(run, capfd, how, status, words):
    assert run("--", str(how)) == status
    assert words in capfd.readouterr().err


def test_strict_and_ignore_apply_to_the_host(run):
    assert (run("--strict", "--", "4"), run("--strict", "--ignore", "unwritten", "--", "4")) == (1, 0)


def test_what_cannot_run(write, capfd):
    assert cli.main(["run", str(write("int main() { return nothing; }"))]) == 1
    assert capfd.readouterr().err.startswith("k.asc:4: error: ")
    assert cli.main(["run", str(EXAMPLES / "softmax.asc")]) == 1
    assert "have no main" in capfd.readouterr().err
    with pytest.raises(SystemExit, match="2"):
        cli.main(["run", str(EXAMPLES / "add.asc"), "100"])
    assert "arguments go after --" in capfd.readouterr().err


@pytest.mark.parametrize("command", ["add.asc -D TILE=1000 -- 12345", "log_softmax.asc"])
def test_examples(command, monkeypatch, capfd):
    monkeypatch.chdir(EXAMPLES)
    assert cli.main(["run", "--strict", *command.split()]) == 0
    assert "no faults" in capfd.readouterr().err


def test_a_launch_by_name(write, capfd):
    shape = "struct Extent { int rows, columns; };\n"
    kernel = write(
        shape + 'extern "C" __global__ __aicore__ void area(GM_ADDR y, Extent s, uint8_t more, float scale) {\n'
        "((__gm__ float*)y)[more] = s.rows * s.columns * scale; }"
    )
    main = write(
        shape + '#include "aclrtlaunch_area.h"\nint main() { void* y; float found; Extent s{2, 3};'
        "aclrtMalloc(&y, 8, ACL_MEM_MALLOC_HUGE_FIRST); ACLRT_LAUNCH_KERNEL(area)(1, nullptr, y, &s, 1, 1.5);"
        "aclrtMemcpy(&found, 4, (float*)y + 1, 4, ACL_MEMCPY_DEVICE_TO_HOST); return found; }"
    )
    assert cli.main(["run", str(main), str(kernel)]) == 9
    assert "no faults" in capfd.readouterr().err
