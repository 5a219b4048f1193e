"""Arrays that are spread over several devices. Each device stands for a chip, and walks the tiles of its own shard."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import jax
from jax.sharding import NamedSharding, PartitionSpec

from tilemu.kernels.engines.formulas import item_by_item
from tilemu.kernels.engines.passes import on_tile
from tilemu.kernels.engines.walk import walk
from tilemu.kernels.engines.xla_math import EXACT, SOFTMAX
from tilemu.kernels.plan import Plan
from tilemu.kernels.problem import Problem
from tilemu.kernels.tile_functions import Tile


def on_devices(problem: Problem, plan: Plan, shardings: Any, *inputs: Tile) -> Any:
    """`walk`, wherever the inputs lie. `shardings` is None under a trace, where only their types tell."""
    if shardings is None:
        meshes = [jax.typeof(x).sharding.mesh for x in inputs]
        spread = any(mesh.shape[name] > 1 for mesh in meshes for name in (*mesh.auto_axes, *mesh.explicit_axes))
        shardings = [jax.typeof(x).sharding if not m.auto_axes else None for x, m in zip(inputs, meshes, strict=True)]
    else:
        spread = any(sharding and len(sharding.device_set) > 1 for sharding in shardings)
    if not spread:
        return walk(problem, plan, *inputs)
    if (sharding := _common_sharding(problem, shardings, inputs)) is None:
        # A row crosses devices, or only the compiler knows the shards: it must be free to cut anywhere.
        with jax.enable_x64(jax.config.jax_enable_x64 or not plan.op.user):  # type: ignore[attr-defined]
            return item_by_item(problem, partial(_on_whole_rows, plan), *inputs)
    local = replace(problem, batch=sharding.shard_shape(problem.batch))
    specs = tuple(PartitionSpec() if port.shared else sharding.spec for port in plan.inputs)
    shard = partial(walk, local, replace(plan, shape=local.flat_shape))
    return jax.shard_map(shard, mesh=sharding.mesh, in_specs=specs, out_specs=sharding.spec)(*inputs)


def _on_whole_rows(plan: Plan, *tiles: Tile) -> Sequence[Tile]:
    op = plan.op
    statistics = op.statistics.after(EXACT, tiles[0], ()) if op.statistics else ()
    return on_tile(op, SOFTMAX if op.is_softmax else EXACT, plan.outputs, *tiles, *statistics)


def _common_sharding(problem: Problem, shardings: Any, inputs: tuple[Tile, ...]) -> NamedSharding | None:
    """That of the batch, if all inputs agree on it and leave their items whole."""
    found, rank = set(), len(problem.batch)
    for port, sharding, x in zip(problem.inputs, shardings, inputs, strict=True):
        spec = tuple(getattr(sharding, "spec", ()))
        if any(spec[0 if port.shared else rank :]) or problem.nz or problem.axis is not None:
            return None
        if not port.shared:
            if not isinstance(sharding, NamedSharding) or x.shape != problem.shape(port) or sharding.mesh.manual_axes:
                return None
            found.add(NamedSharding(sharding.mesh, PartitionSpec(*(spec + (None,) * rank)[:rank])))
    return found.pop() if len(found) == 1 else None
