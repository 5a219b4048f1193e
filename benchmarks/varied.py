"""Checked emulation where calls do not repeat: python benchmarks/varied.py [--profile] [ROW ...]

Each launch is timed in a new process, after one small launch that pays for the imports. So no cache has seen its calls.
"""

import argparse
import cProfile
import multiprocessing
import pstats
import time
import tracemalloc
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from importlib import import_module
from importlib.util import find_spec

import numpy as np
import varied_kernels as kernels
from measure import print_table
from whole_kernels import WORKLOADS

import tilemu

ROUNDS = 3
CALLS = 1000  # in a launch of new calls
FEW, MANY = 400, 4000
EXCHANGE_CORES = 48
WARM_UP = 16  # the size of the launch before the timed one

_X = np.ones(MANY * 24, np.float32)
_OFFSETS = 4 * np.random.default_rng(0).integers(0, 8192, kernels.TABLE, np.int32)


def exchange(rounds):
    kernels.exchange[EXCHANGE_CORES](np.zeros(rounds * EXCHANGE_CORES * 8, np.float32), rounds)


# Each has a title, and a launch that takes a size.
NEW_CALLS = {
    "count": ("`add`, count", kernels.new_count[1]),
    "offset": ("`adds`, offset", kernels.new_offset[1]),
    "tensor": ("`adds`, tensor", kernels.new_tensor[1]),
    "length": ("`data_copy_pad` and a barrier, length", partial(kernels.new_copy_length[1], _X)),
    "table": ("`adds` and `gather`, table of 1,024 offsets", partial(kernels.new_table[1], _OFFSETS)),
    "width": ("`adv.softmax`, width", kernels.new_softmax_width[1]),
}
GROWING = {
    "loads": ("Row loads into one tile, with no barrier", partial(kernels.row_loads[1], _X)),
    "scalars": ("`set_value` beside a vector call in one buffer", kernels.scalars_beside_vectors[1]),
}
ROWS = (*WORKLOADS, *NEW_CALLS, *GROWING, "exchange", "memory")


def prepare(row, size=None, step=1):
    """A call that launches the kernel of a row, by default at the size that its table shows."""
    if row in WORKLOADS:
        workload = WORKLOADS[row]
        return partial(workload.run, *workload.inputs(np.random.default_rng(size or 0), size or workload.rows))
    if row in GROWING:
        return partial(GROWING[row][1], size or MANY)
    if row == "exchange":
        return partial(exchange, size or 20)
    return partial(NEW_CALLS["table" if row == "memory" else row][1], size or CALLS, step)


def timed(call):
    start = time.perf_counter()
    result = call()
    return time.perf_counter() - start, result


def first_launch(row, size=None, step=1):
    """The seconds of a launch, which must have no fault and give the right result."""
    with tilemu.capture(ignore="portability") as runs:  # some use calls that only Ascend C has
        prepare(row, WARM_UP, step)()
        call = prepare(row, size, step)
        seconds, outputs = timed(call)
    assert not runs[-1].faults, runs[-1]
    if row in WORKLOADS:
        WORKLOADS[row].check(call.args, outputs)
    return seconds


def peak_bytes(gathers):
    prepare("memory", WARM_UP)()
    tracemalloc.start()
    prepare("memory", gathers)()
    return tracemalloc.get_traced_memory()[1]


def in_new_process(function, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def ours(*arguments):
    return partial(in_new_process, first_launch, *arguments)


def best_of(*measures):
    """The measures take turns, which spreads the machine's noise evenly."""
    return np.min([[measure() for measure in measures] for _ in range(ROUNDS)], axis=0)


def beside_triton(row):
    twin, inputs = getattr(import_module("triton_twins"), row), prepare(row).args
    WORKLOADS[row].check(inputs, twin(*inputs))
    own, peer = best_of(ours(row), lambda: timed(partial(twin, *inputs))[0])
    return [WORKLOADS[row].title, f"{own * 1e3:.0f} ms", f"{peer * 1e3:.0f} ms", f"{peer / own:.2f}x"]


def beside_repeated(row):
    new, repeated, add = best_of(ours(row), ours(row, CALLS, 0), ours("count", CALLS, 0)) / CALLS * 1e6
    return [NEW_CALLS[row][0], f"{new:.1f}", f"{repeated:.1f}", f"{new / repeated:.1f}x", f"{new / add:.1f}x"]


def growth(row):
    few, many = best_of(ours(row, FEW), ours(row, MANY)) / (FEW, MANY) * 1e6
    return [GROWING[row][0], f"{few:.1f}", f"{many:.1f}", f"{many / few:.1f}x"]


def exchange_cost(row):
    rounds = (5, 50)
    each = best_of(*(ours(row, count) for count in rounds)) / rounds / (2 * EXCHANGE_CORES) * 1e6
    return [f"{EXCHANGE_CORES} cores write, `sync_all` and read all", *(f"{us:.1f}" for us in each)]


def memory_kept(_):
    few, many = (in_new_process(peak_bytes, gathers) for gathers in (FEW, MANY))
    return [f"A gather of {kernels.TABLE:,} new offsets", f"{(many - few) / (MANY - FEW):,.0f}"]


TABLES = [
    ("Whole kernels on 40 cores", ["Kernel", "tilemu", "Triton interpreter", "Speed-up"], WORKLOADS, beside_triton),
    (
        "Microseconds a call with a new argument",
        ["Call, and what is new", "New", "Repeated", "Ratio", "Against a repeated `add`"],
        NEW_CALLS,
        beside_repeated,
    ),
    ("Microseconds a turn as a loop grows", ["Kernel", f"{FEW} turns", f"{MANY:,} turns", "Ratio"], GROWING, growth),
    ("Microseconds a copy between cores", ["Kernel", "5 rounds", "50 rounds"], ["exchange"], exchange_cost),
    ("Memory kept", ["For each", "Bytes"], ["memory"], memory_kept),
]


def profile(row):
    prepare(row, WARM_UP)()
    profiler = cProfile.Profile()
    profiler.runcall(prepare(row))
    pstats.Stats(profiler).strip_dirs().sort_stats("tottime").print_stats(40)


def main(wanted=ROWS):
    if not (find_spec("triton") and find_spec("torch")):
        print('The whole kernels are left out, since they need Triton: pip install ".[bench]"')
        wanted = [row for row in wanted if row not in WORKLOADS]
    for title, header, rows, measure in TABLES:
        if chosen := [row for row in rows if row in wanted]:
            print_table(title, header, map(measure, chosen))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"any of {', '.join(ROWS)}; by default all")
    parser.add_argument("--profile", action="store_true", help="print where one launch of each row spends its time")
    args = parser.parse_args()
    if unknown := set(args.rows) - set(ROWS):
        parser.error(f"no row {min(unknown)!r}; choose from {', '.join(ROWS)}")
    if args.profile:
        for row in args.rows or ROWS:
            profile(row)
    else:
        main(args.rows or ROWS)
