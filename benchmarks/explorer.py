"""How long the explorer takes on one core, and how far its times are from those of full launches."""

import time

from measure import print_table

import tilemu

SHAPE = (4096, 1024)
SWEEPS = {
    "tile 1 to 10, 25 core counts, 1 or 2 buffers, ND and NZ": {
        "tile": range(1, 11),
        "cores": [1, *range(2, 49, 2)],
        "buffers": [1, 2],
        "layout": ["ND", "NZ"],
    },
    "tile 1 to 16, 10 core counts, 1 or 2 buffers, 5 scratch sizes, ND and NZ": {
        "tile": [1, 2, 4, 8, 16],
        "cores": [1, 2, 4, 8, 12, 16, 24, 32, 40, 48],
        "buffers": [1, 2],
        "scratch": [kib * 1024 for kib in (12, 20, 28, 36, 52)],
        "layout": ["ND", "NZ"],
    },
}
CHECK_EVERY = 25


def measure(name: str) -> list[object]:
    start = time.perf_counter()
    sweep = tilemu.explore("log_softmax", SWEEPS[name], shape=SHAPE, dtype="float16", progress=False)
    seconds = time.perf_counter() - start
    checked = sweep.legal[::CHECK_EVERY]
    error = max(abs(row.task_us / row.run().estimate().task_us - 1) for row in checked)
    return [
        name,
        len({row.plan for row in sweep}),
        len(sweep.legal),
        f"{seconds:.1f}",
        f"{error:.2%} in {len(checked)}",
    ]


def main() -> None:
    header = ["Space", "Distinct tilings", "Legal", "Seconds (target 10)", "Worst error against full launches"]
    print_table(f"Explorer: log_softmax of {SHAPE[0]} x {SHAPE[1]} float16", header, map(measure, SWEEPS))


if __name__ == "__main__":
    main()
