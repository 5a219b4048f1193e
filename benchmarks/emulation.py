"""Checked emulation beside other interpreters, how it scales, and start-up: python benchmarks/emulation.py"""

import subprocess
import sys
import time
from functools import partial
from importlib.util import find_spec

import numpy as np
import peers
import subjects
from measure import print_table, side_by_side
from subjects import TILE, TILES

from tilemu import asc


def first_launch(x, cores):
    """A new kernel object each time, so that nothing is reused from an earlier launch."""
    y = np.empty_like(x)
    run = asc.jit(subjects.queued.fn)[cores](x, y, TILES // cores, TILE)
    assert not run.faults
    return y


def interpreters():
    x = np.random.default_rng(0).standard_normal(TILES * TILE, np.float32)
    others = {
        "Bare NumPy loop": (peers.numpy_loop, 5),
        "Pallas with race detection": (peers.pallas_with_race_detection, 1),
    }
    if find_spec("triton") and find_spec("torch"):
        others["Triton interpreter"] = (peers.triton_interpreter, 4)
    rows = []
    for name, (make, rounds) in others.items():
        theirs = make(x)
        np.testing.assert_allclose(theirs(), first_launch(x, 8), rtol=1e-5, atol=1e-6)
        peer, *ours = side_by_side(theirs, *(partial(first_launch, x, cores) for cores in (1, 8, 32)), rounds=rounds)
        rows.append([name, f"{peer * 1e3:.1f} ms", *(f"{peer / own:.3g}x ({own * 1e3:.1f} ms)" for own in ours)])
    print_table("tilemu's speed-up, all checks on", ["Beside", "Its time", "1 core", "8 cores", "32 cores"], rows)


def microseconds_each(launch, instructions):
    times = []
    for _ in range(max(1, min(5, 10**6 // instructions))):
        start = time.perf_counter()
        assert not launch().faults
        times.append(time.perf_counter() - start)
    return f"{min(times) / instructions * 1e6:.1f}"


def queued(instructions, cores):
    tiles = instructions // 7 // cores
    x, y = np.ones((2, tiles * cores * 64), np.float32)
    return partial(subjects.queued[cores], x, y, tiles, 64)


def column_tiles(instructions, cores):
    x, y = np.ones((2, instructions // 2 // 25 * 16, 200), np.float32)
    return partial(subjects.column_tiles[cores], x, y, *x.shape)


def scale(longest=10**7):
    kernels = {
        "Queues, 64-element tiles": queued,
        "Strided copies, 16 bursts": column_tiles,
        **{
            f"Vector, {form}": lambda n, cores, form=form: partial(subjects.vector_loop[cores], n // 2 // cores, form)
            for form in ("count", "strided", "bit mask")
        },
        "Scalar loads and stores": lambda n, cores: partial(subjects.scalar_loop[cores], n // 2 // cores),
    }
    cases = [(10**4, 1), (10**5, 1), (longest, 1), (10**5, 8), (10**5, 48)]
    rows = ([name, *(microseconds_each(make(*case), case[0]) for case in cases)] for name, make in kernels.items())
    print_table("Microseconds an instruction", ["Kernel", *(f"{n:,} on {cores}" for n, cores in cases)], rows)


def start_up():
    commands = {
        "import numpy": ["-c", "import numpy"],
        "import tilemu and a tiling query": [
            "-c",
            "import tilemu; tilemu.tiling.softmax_tiling((64, 128), 'half', 8192)",
        ],
        "tilemu --help": ["-m", "tilemu", "--help"],
    }
    calls = [
        partial(subprocess.run, [sys.executable, *args], capture_output=True, check=True) for args in commands.values()
    ]
    times = side_by_side(*calls, rounds=5)
    rows = ([name, f"{own * 1e3:.0f} ms", f"{own / times[0]:.2f}x"] for name, own in zip(commands, times, strict=True))
    print_table("Start-up", ["Command", "Time", "Against import numpy"], rows)


def main():
    interpreters()
    scale()
    start_up()


if __name__ == "__main__":
    main()
