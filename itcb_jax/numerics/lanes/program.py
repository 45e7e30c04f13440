"""A one-seed function, traced once, then measured and run across any number of lanes."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jax.custom_batching import custom_vmap

from itcb_jax.numerics.barrier import lasting_barriers, materialise
from itcb_jax.numerics.lanes import contractions, control_flow, indexing, shapes  # noqa: F401
from itcb_jax.numerics.lanes.footprint import Footprint
from itcb_jax.numerics.lanes.interpreter import evaluate, pruned, varying
from itcb_jax.numerics.lanes.value import Value
from itcb_jax.numerics.lanes.width import lane_count


class Program:
    """``function``, traced for arguments shaped like ``arguments``."""

    def __init__(self, function: Callable[..., Any], *arguments: Any) -> None:
        with jax.default_matmul_precision("highest"):
            closed, self.outputs = jax.make_jaxpr(function, return_shape=True)(*arguments)
        self.jaxpr = pruned(closed)

    def run(self, leaves: list[Any], varies: list[bool], lanes: int) -> Any:
        """The outputs, lanes first. The argument leaves that ``varies`` marks have lanes first."""
        pairs = zip(leaves, varies, strict=True)
        inputs = [
            Value(jnp.moveaxis(x, 0, -1) if has_lanes else x, has_lanes) for x, has_lanes in pairs
        ]
        for value in inputs:
            if lanes == 1 and not value.varies and jnp.ndim(value.array) == 2:
                value.transposed = materialise(value.array.T)
        outputs = [
            jnp.moveaxis(x.spread(lanes), -1, 0) for x in evaluate(self.jaxpr, inputs, lanes)
        ]
        return jax.tree.unflatten(jax.tree.structure(self.outputs), outputs)

    def footprint(self, varies: list[bool]) -> Footprint:
        footprint = Footprint()
        varying(self.jaxpr, varies, footprint.add)
        return footprint


def across_lanes(function: Callable[..., Any], has_options: bool = False) -> Callable[..., Any]:
    """``function``, which runs in lanes when called, and in tiles of lanes under ``jax.vmap``.

    ``has_options`` promises that it is compiled with :func:`compiler_options`.
    """

    def mapped(count: int, varies: list[bool], *arguments: Any) -> Any:
        leaves, structure = jax.tree.flatten(arguments)
        pairs = list(zip(leaves, varies, strict=True))
        program = Program(
            function, *jax.tree.unflatten(structure, [x[0] if many else x for x, many in pairs])
        )
        lanes = lane_count(program.footprint(varies), count) if count > 1 else 1

        def tile(seeds: jax.Array) -> Any:
            with lasting_barriers(not has_options and jax.default_backend() == "cpu"):
                return program.run([x[seeds] if many else x for x, many in pairs], varies, lanes)

        seeds = jnp.minimum(jnp.arange(-(-count // lanes) * lanes), count - 1).reshape(-1, lanes)
        return jax.tree.map(
            lambda x: x.reshape(seeds.size, *x.shape[2:])[:count], lax.map(tile, seeds)
        )

    @custom_vmap
    def single(*arguments: Any) -> Any:
        arguments = jax.tree.map(lambda x: x[None] if _is_key(x) else x, arguments)
        return jax.tree.map(
            lambda x: x[0], mapped(1, [_is_key(x) for x in jax.tree.leaves(arguments)], *arguments)
        )

    @single.def_vmap
    def _(count: int, varies: Any, *arguments: Any) -> tuple[Any, Any]:
        outputs = mapped(count, jax.tree.leaves(varies), *arguments)
        return outputs, jax.tree.map(lambda _: True, outputs)

    return single


def _is_key(array: Any) -> bool:
    return bool(jnp.issubdtype(array.dtype, jax.dtypes.prng_key))
