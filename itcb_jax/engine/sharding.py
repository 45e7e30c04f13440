"""Gives each device of a caller's mesh its own share of a batch.

A program is traced once, for no mesh, so JAX cannot work out how its arrays are sharded. It need
not: seeds never interact, so each device can run its own as if it were alone.
"""

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
from jax import lax
from jax.extend.core import jaxpr_as_fun
from jax.sharding import AbstractMesh, NamedSharding, PartitionSpec

from itcb_jax.engine.meshless import outside_any_mesh, unsharded_type

Axes = tuple[bool, ...]
"""Which of a batch's axes an array has. They come first."""


def on_each_device(function: Callable[..., Any], leaves: Sequence[Any], axes: list[Axes]) -> Any:
    """``function(*leaves)``, whose outputs have all of the batch's axes, computed in shares."""
    types = [jax.typeof(leaf) for leaf in leaves]
    meshes = jax.sharding.get_abstract_mesh(), *(x.sharding.mesh for x in types)
    if (mesh := next((mesh for mesh in meshes if not mesh.empty), None)) is None:
        return function(*leaves)

    splits = _splits(mesh, types, axes)
    specs = tuple(PartitionSpec(*itertools.compress(splits, has)) for has in axes)
    # One seed's own axes may be sharded too, and are gathered here.
    leaves = [_resharded(x, mesh, spec) for x, spec in zip(leaves, specs, strict=True)]
    run = functools.partial(_as_if_alone, function)
    if names := set(itertools.chain(*splits)):
        run = jax.shard_map(
            run,
            mesh=mesh,
            in_specs=specs,
            out_specs=PartitionSpec(*splits),
            axis_names=names,
            check_vma=False,
        )
    outputs = run(*leaves)
    # Inside a caller's own shard_map, the outputs differ between devices wherever an input does.
    varying = tuple(name for name in mesh.manual_axes if any(name in x.mat.varying for x in types))
    return lax.pcast(outputs, varying, to="varying") if varying else outputs


def _as_if_alone(function: Callable[..., Any], *leaves: Any) -> Any:
    """Calls ``function`` as it is traced for no mesh. JAX does not look inside a finished call."""
    with outside_any_mesh():
        trace = jax.make_jaxpr(jax.jit(function), return_shape=True)
        call, shapes = trace(*map(unsharded_type, leaves))
    mesh = jax.sharding.get_abstract_mesh()
    outputs = [_resharded(x, mesh, PartitionSpec()) for x in jaxpr_as_fun(call)(*leaves)]
    return jax.tree.unflatten(jax.tree.structure(shapes), outputs)


def batch_shape(arrays: Sequence[Any], axes: list[Axes]) -> tuple[int, ...]:
    return tuple(_by_batch_axis([x.shape for x in arrays], axes))


def _by_batch_axis(entries: list[Sequence[Any]], axes: list[Axes]) -> list[Any]:
    """From an entry for each axis of each array, one for each axis of the batch."""
    found: dict[int, Any] = {}
    for own, has in zip(entries, axes, strict=True):
        found.update(zip(itertools.compress(itertools.count(), has), own, strict=False))
    return [found[axis] for axis in sorted(found)]


def _splits(mesh: AbstractMesh, types: list[Any], axes: list[Axes]) -> list[tuple[str, ...]]:
    """For each axis of the batch, the mesh's axes that divide it."""
    splits = [_names(x) for x in _by_batch_axis([tuple(x.sharding.spec) for x in types], axes)]
    # Types do not say what an automatic axis divides. Any choice is right, and moves only inputs.
    for name in mesh.auto_axes:
        for axis, length in enumerate(batch_shape(types, axes)):
            if length % math.prod(mesh.shape[x] for x in (*splits[axis], name)) == 0:
                splits[axis] += (name,)
                break
    return splits


def _names(entry: Any) -> tuple[str, ...]:
    return (entry,) if isinstance(entry, str) else tuple(entry or ())


def _resharded(array: Any, mesh: AbstractMesh, spec: PartitionSpec) -> Any:
    """Only explicit axes are part of an array's type."""
    if not mesh.explicit_axes:
        return array
    entries = (tuple(x for x in _names(entry) if x in mesh.explicit_axes) for entry in spec)
    return jax.sharding.reshard(array, NamedSharding(mesh, PartitionSpec(*entries)))
