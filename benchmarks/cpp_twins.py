"""C++ kernels against their Python twins, and the time to build one."""

import os
import runpy
import tempfile
import time
from pathlib import Path

import numpy as np
from measure import print_table

from tilemu import asc, ascendc

HERE = Path(__file__).parent
F32, VECIN, VECOUT = asc.float32, asc.TPosition.VECIN, asc.TPosition.VECOUT


@asc.jit
def at(address):
    tensor = asc.GlobalTensor()
    tensor.set_global_buffer(address)
    return tensor


@asc.jit
def stream(x, y, tiles: int, tile: int):
    x_gm, y_gm = at(x), at(y)
    pipe = asc.TPipe()
    loaded = asc.TQue(VECIN, 1)
    done = asc.TQue(VECOUT, 1)
    pipe.init_buffer(loaded, 2, tile * 4)
    pipe.init_buffer(done, 2, tile * 4)
    for index in range(asc.get_block_idx(), tiles, asc.get_block_num()):
        a = loaded.alloc_tensor(F32)
        asc.data_copy(a, x_gm[index * tile :], tile)
        loaded.enque(a)
        a = loaded.deque(F32)
        b = done.alloc_tensor(F32)
        asc.muls(b, a, -1.0, tile)
        asc.exp(b, b, tile)
        asc.adds(b, b, 1.0, tile)
        asc.div(b, a, b, tile)
        asc.abs(b, b, tile)
        done.enque(b)
        loaded.free_tensor(a)
        b = done.deque(F32)
        asc.data_copy(y_gm[index * tile :], b, tile)
        done.free_tensor(b)


@asc.jit
def scalars(x, y, tiles: int, tile: int):
    x_gm, y_gm = at(x), at(y)
    a, b = asc.LocalTensor(F32, VECIN, 0, tile), asc.LocalTensor(F32, VECOUT, tile * 4, tile)
    for index in range(asc.get_block_idx(), tiles, asc.get_block_num()):
        asc.data_copy(a, x_gm[index * tile :], tile)
        for i in range(tile):
            b.set_value(i, a.get_value(tile - 1 - i))
        asc.data_copy(y_gm[index * tile :], b, tile)


@asc.jit
def alternating(x, y, tiles: int, tile: int):
    x_gm, y_gm = at(x), at(y)
    a = asc.LocalTensor(F32, VECIN, 0, tile)
    for index in range(asc.get_block_idx(), tiles, asc.get_block_num()):
        asc.data_copy(a, x_gm[index * tile :], tile)
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)
        for i in range(tile):
            asc.maxs(a, a, a.get_value(i), tile)
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)
        asc.data_copy(y_gm[index * tile :], a, tile)
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)


def pairs():
    """Each row's Python kernel, its C++ twin, the shape of its arrays, and its other arguments."""
    cpp = ascendc.load(HERE / "cpp_twins.asc", HERE.parent / "examples" / "softmax.asc")
    softmax = runpy.run_path(str(HERE.parent / "examples" / "softmax.py"))["softmax_kernel"]
    return {
        "Queues and five vector calls, 2,048 tiles of 256": (stream, cpp.stream, (2048, 256), ()),
        "The same, 48 tiles": (stream, cpp.stream, (48, 256), ()),
        "Softmax with strides and flags, 1,536 x 512": (softmax, cpp.softmax, (1536, 512), (4,)),
        "`GetValue` and `SetValue` of 12,288 elements": (scalars, cpp.scalars, (48, 256), ()),
        "A `GetValue` after each vector call, 6,144 times": (alternating, cpp.alternating, (48, 128), ()),
    }


def best_of(rounds, *functions):
    """Each function's best time. They take turns, so that a busy machine slows them alike."""
    best = [np.inf] * len(functions)
    for _ in range(rounds):
        for index, function in enumerate(functions):
            start = time.perf_counter()
            function()
            best[index] = min(best[index], time.perf_counter() - start)
    return best


def compare(python, cpp, shape, more, cores):
    x = np.random.default_rng(0).standard_normal(shape, np.float32)
    y, z = np.zeros_like(x), np.zeros_like(x)
    times = best_of(9, lambda: python[cores](x, y, *shape, *more), lambda: cpp[cores](x, z, *shape, *more))
    assert y.tobytes() == z.tobytes()
    return times


def build_times(source):
    """With an empty cache, with only tilemu's own runtime in it, and with this build in it."""
    times = []
    for _ in range(3):
        with tempfile.TemporaryDirectory() as os.environ["TILEMU_CACHE"]:
            variants = [{"ROUND": 0}, {"ROUND": 1}, {"ROUND": 1}]
            copy = Path(os.environ["TILEMU_CACHE"], source.name)
            copy.write_text(f"{source.read_text()}\nint variant = ROUND;\n")
            times.append([best_of(1, lambda d=d, copy=copy: ascendc.load(copy, defines=d))[0] for d in variants])
    del os.environ["TILEMU_CACHE"]
    return np.min(times, axis=0)


def main():
    timed = [(name, cores, *compare(*pair, cores)) for name, pair in pairs().items() for cores in (1, 48)]
    rows = [(name, cores, f"{py * 1e3:.1f}", f"{cpp * 1e3:.1f}", f"{cpp / py:.2f}") for name, cores, py, cpp in timed]
    print_table("C++ against Python", ["Kernel", "Cores", "Python, ms", "C++, ms", "C++ / Python"], rows)
    sources = [HERE.parent / "examples" / name for name in ("softmax.asc", "add.asc", "log_softmax.asc")]
    rows = [(f"`{source.name}`", *(f"{seconds:.3f}" for seconds in build_times(source))) for source in sources]
    print_table("Building", ["Source", "Empty cache, s", "New source, s", "Cached, s"], rows)


if __name__ == "__main__":
    main()
