"""An operator's place in torch's autograd graph. JAX supplies the derivative."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import jax
import numpy as np
import torch

from tilemu.emulator.arrays import as_numpy, is_torch
from tilemu.emulator.dtypes import Array
from tilemu.kernels.engines.walk import formula
from tilemu.kernels.host_arrays import as_torch, operand
from tilemu.kernels.problem import Problem


def tracked(problem: Problem, given: Sequence[Any], result: Array) -> Any:
    """`result` as a tensor that `backward` can pass through."""
    return _Operator.apply(problem, result, *(x if is_torch(x) else as_torch(np.array(operand(x))) for x in given))


class _Operator(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(context: Any, problem: Problem, result: Array, *inputs: Any) -> Any:
        context.problem = problem
        context.save_for_backward(*inputs)
        return as_torch(result)

    @staticmethod
    @torch.autograd.function.once_differentiable  # type: ignore[untyped-decorator]
    def backward(context: Any, gradient: Any) -> tuple[Any, ...]:
        problem = context.problem
        with jax.enable_x64(any(dtype.itemsize > 4 for dtype in (*problem.dtypes, problem.out_dtype))):
            _, pull_back = jax.vjp(partial(formula, problem), *map(as_numpy, context.saved_tensors))
            found = pull_back(as_numpy(gradient.conj()))  # torch's complex gradients are the conjugates of JAX's
        wanted = context.needs_input_grad[2:]
        return (
            None,
            None,
            *(as_torch(np.array(x)).conj() if needed else None for x, needed in zip(found, wanted, strict=True)),
        )
