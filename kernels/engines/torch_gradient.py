"""An operator's place in torch's autograd graph. JAX supplies the derivative."""

from collections.abc import Sequence
from copy import copy
from itertools import compress
from typing import Any

import jax
import numpy as np
import torch

from tilemu.emulator.arrays import as_numpy, is_torch
from tilemu.emulator.dtypes import Array
from tilemu.kernels.engines import forks
from tilemu.kernels.engines.formulas import formula
from tilemu.kernels.host_arrays import as_torch
from tilemu.kernels.problem import Problem


def tracked(problem: Problem, given: Sequence[Any], inputs: Sequence[Any], results: Sequence[Array]) -> Any:
    """`results` as tensors that `backward` can pass through."""
    others = [None if is_torch(value) else copy(x) for value, x in zip(given, inputs, strict=True)]
    return _Operator.apply(problem, results, others, *filter(is_torch, given))


class _Operator(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(context: Any, problem: Problem, results: Sequence[Array], others: list[Any], *tensors: Any) -> Any:
        """`others` are the inputs, with None for each of `tensors`."""
        context.problem, context.others = problem, others
        context.save_for_backward(*tensors)
        return tuple(map(as_torch, results))

    @staticmethod
    @torch.autograd.function.once_differentiable  # type: ignore[untyped-decorator]
    def backward(context: Any, *gradients: Any) -> tuple[Any, ...]:
        forks.require_jax("a gradient")
        problem = context.problem
        inexact = [jax.numpy.issubdtype(port.dtype, np.inexact) for port in problem.outputs]

        def function(*tensors: Any) -> list[Any]:
            rest = iter(tensors)
            return list(compress(formula(problem, *(next(rest) if x is None else x for x in context.others)), inexact))

        with jax.enable_x64(any(port.dtype.itemsize > 4 for port in problem.inputs + problem.outputs)):
            _, pull_back = jax.vjp(function, *map(as_numpy, context.saved_tensors))
            # torch's complex gradients are the conjugates of JAX's.
            found = pull_back([as_numpy(gradient.conj()) for gradient in compress(gradients, inexact)])
        wanted = zip(found, context.needs_input_grad[3:], strict=True)
        return None, None, None, *(as_torch(np.array(x)).conj() if needed else None for x, needed in wanted)
