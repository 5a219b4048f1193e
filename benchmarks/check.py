"""How long the default check of an elementwise operator project takes on one core, in a new process."""

import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from measure import print_table

SWISH = Path(__file__).parents[1] / "examples" / "swish"
ROUNDS = 2


def swish(x):
    import numpy as np

    return x / (1 + np.exp(-x))


def timed(cache: str) -> tuple[float, str]:
    command = [sys.executable, "-m", "tilemu", "check", SWISH, "--reference", f"{__file__}:swish"]
    one_core = {min(os.sched_getaffinity(0))}  # for the compiler and the C++ programs too
    start = time.perf_counter()
    done = subprocess.run(
        command,
        env=os.environ | {"TILEMU_CACHE": cache, "PYTHONPATH": str(Path(__file__).parent)},
        preexec_fn=lambda: os.sched_setaffinity(0, one_core),
        capture_output=True,
        text=True,
        check=True,
    )
    return time.perf_counter() - start, re.findall(r"(\d+) case", done.stdout)[0]


def main() -> None:
    first, again = [], []
    for _ in range(ROUNDS):
        with tempfile.TemporaryDirectory() as cache:
            first.append(timed(cache))
            again.append(timed(cache))
    rows = [[name, min(runs)[1], f"{min(runs)[0]:.1f}"] for name, runs in (("Empty", first), ("Filled", again))]
    print_table("Check: examples/swish in three dtypes", ["Build cache", "Cases", "Seconds (target 30)"], rows)


if __name__ == "__main__":
    main()
