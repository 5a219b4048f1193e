"""Running a job with NumPy: as a kernel on the emulator, or on the AI CPU."""

from collections.abc import Sequence

import numpy as np

from tilemu.emulator.dtypes import Array
from tilemu.emulator.settings import Settings, current_settings, using
from tilemu.kernels import generic
from tilemu.kernels.engines import aicpu
from tilemu.kernels.jobs import Job


def run(job: Job, inputs: Sequence[Array], outs: Sequence[Array | None] = ()) -> list[Array]:
    """The results. Those of `outs` that are given take them, and must be ND arrays in C order."""
    problem, plan = job.problem, job.plan
    outs = outs or [None] * len(problem.outputs)
    in_nz = plan is not None and plan.layout == "NZ"
    arrays = [np.asarray(x, order="C") for x in (inputs if in_nz else problem.flatten(np, inputs))]
    results = []
    for port, out in zip(problem.outputs, outs, strict=True):
        shape = problem.shape(port) if in_nz else port.tile_shape(problem.items)
        # Zeros, since the kernel skips the padding rows of NZ.
        results.append(np.zeros(shape, port.dtype) if out is None else out.reshape(shape))
    if plan is None:
        aicpu.run(problem, arrays, results)
    else:
        # A job for JAX comes here only in a forked process, and stays unseen by any capture.
        with using(current_settings() if job.engine == "emulator" else Settings(budget=2**62, quiet=True)):
            generic.launch(plan, *arrays, *results)
            for result, out in zip(results, outs, strict=True):
                if out is None and not current_settings().compute and result.dtype.kind not in "biu":
                    result[...] = np.nan
    return results if in_nz else [problem.restore(np, *pair) for pair in zip(problem.outputs, results, strict=True)]
