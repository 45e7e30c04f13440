"""A one-seed function, traced once, then measured and run across any number of lanes."""

import itertools
import math
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jax.custom_batching import custom_vmap

from itcb_jax.numerics.barrier import materialise
from itcb_jax.numerics.lanes import contractions, control_flow, indexing, shapes  # noqa: F401
from itcb_jax.numerics.lanes.footprint import Footprint
from itcb_jax.numerics.lanes.interpreter import evaluate, pruned, varying
from itcb_jax.numerics.lanes.one_kernel import as_one_kernel
from itcb_jax.numerics.lanes.value import Value
from itcb_jax.numerics.lanes.width import lane_count
from itcb_jax.numerics.target import Target, targeting


class Program:
    """``function``, traced for arguments shaped like ``arguments``."""

    def __init__(self, function: Callable[..., Any], *arguments: Any) -> None:
        with jax.default_matmul_precision("highest"):
            closed, self.outputs = jax.make_jaxpr(function, return_shape=True)(*arguments)
        self.jaxpr = pruned(closed)

    def run(self, leaves: list[Any], varies: list[bool], lanes: int, target: Target) -> Any:
        """The outputs, lanes first. The argument leaves that ``varies`` marks have lanes first."""
        pairs = zip(leaves, varies, strict=True)
        inputs = [
            Value(jnp.moveaxis(x, 0, -1) if has_lanes else x, has_lanes) for x, has_lanes in pairs
        ]
        with targeting(target):
            for value in inputs:
                if lanes == 1 and not value.varies and jnp.ndim(value.array) == 2:
                    value.transposed = materialise(value.array.T)
            outputs = as_one_kernel(
                lambda: [x.spread(lanes) for x in evaluate(self.jaxpr, inputs, lanes)]
            )
        outputs = [jnp.moveaxis(x, -1, 0) for x in outputs]
        return jax.tree.unflatten(jax.tree.structure(self.outputs), outputs)

    def footprint(self, varies: list[bool]) -> Footprint:
        footprint = Footprint()
        varying(self.jaxpr, varies, footprint.add)
        return footprint


def across_lanes(function: Callable[..., Any]) -> Callable[..., Any]:
    """``function``, which runs in tiles of lanes under any number of ``jax.vmap``."""

    def single(*arguments: Any) -> Any:
        return _batched(function, (), [()] * len(jax.tree.leaves(arguments)))(*arguments)

    return single


def _batched(
    function: Callable[..., Any], sizes: tuple[int, ...], mapped: list[tuple[bool, ...]]
) -> Callable[..., Any]:
    """``function`` over leading axes of these ``sizes``. ``mapped`` says which each leaf has."""
    batched = custom_vmap(partial(_in_tiles, function, sizes, mapped))

    @batched.def_vmap
    def _(size: int, has_axis: Any, *arguments: Any) -> tuple[Any, Any]:
        pairs = zip(jax.tree.leaves(has_axis), mapped, strict=True)
        wider = _batched(function, (size, *sizes), [(outer, *inner) for outer, inner in pairs])
        outputs = wider(*arguments)
        return outputs, jax.tree.map(lambda _: True, outputs)

    return batched


def _in_tiles(
    function: Callable[..., Any],
    sizes: tuple[int, ...],
    mapped: list[tuple[bool, ...]],
    *arguments: Any,
) -> Any:
    leaves, structure = jax.tree.flatten(arguments)
    pairs, count = list(zip(leaves, mapped, strict=True)), math.prod(sizes)
    one_seed = [jax.ShapeDtypeStruct(x.shape[sum(has) :], x.dtype) for x, has in pairs]
    program = Program(function, *jax.tree.unflatten(structure, one_seed))
    if not count:
        return jax.tree.map(lambda x: jnp.zeros((*sizes, *x.shape), x.dtype), program.outputs)
    # Whatever is drawn from a key goes through the lanes' rules, even in a tile of one.
    varies = [any(has) or _is_key(x) for x, has in pairs]
    lanes = lane_count(program.footprint(varies), count) if count > 1 else 1

    def tile(seeds: jax.Array) -> Any:
        place = jnp.unravel_index(seeds, sizes) if sizes else ()
        inputs = [
            x[None][jnp.zeros_like(seeds), *itertools.compress(place, has)] if own else x
            for (x, has), own in zip(pairs, varies, strict=True)
        ]
        return program.run(inputs, varies, lanes, Target(jax.default_backend()))

    seeds = jnp.minimum(jnp.arange(-(-count // lanes) * lanes), count - 1).reshape(-1, lanes)
    return jax.tree.map(
        lambda x: x.reshape(seeds.size, *x.shape[2:])[:count].reshape((*sizes, *x.shape[2:])),
        lax.map(tile, seeds),
    )


def _is_key(array: Any) -> bool:
    return bool(jnp.issubdtype(array.dtype, jax.dtypes.prng_key))
