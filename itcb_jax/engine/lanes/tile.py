"""A jaxpr of one seed, measured and run across any number of lanes."""

from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
from jax import Array

from itcb_jax.engine.footprint import Footprint
from itcb_jax.engine.lanes import contractions, control_flow, indexing, shapes  # noqa: F401
from itcb_jax.engine.lanes.interpreter import evaluate, pruned, varying
from itcb_jax.engine.lanes.one_kernel import as_one_kernel
from itcb_jax.engine.lanes.value import Value
from itcb_jax.numerics.barrier import materialise
from itcb_jax.numerics.target import Target, targeting


def run_tile(
    closed: Any, leaves: Sequence[Any], varies: list[bool], lanes: int, target: Target
) -> list[Array]:
    pairs = zip(leaves, varies, strict=True)
    inputs = [Value(jnp.moveaxis(x, 0, -1) if own else x, own) for x, own in pairs]
    closed = pruned(closed)
    with targeting(target):
        for value in inputs:
            if lanes == 1 and not value.varies and jnp.ndim(value.array) == 2:
                value.transposed = materialise(value.array.T)
        outputs = as_one_kernel(lambda: [x.spread(lanes) for x in evaluate(closed, inputs, lanes)])
    return [jnp.moveaxis(x, -1, 0) for x in outputs]


def footprint_of(closed: Any, varies: list[bool]) -> Footprint:
    footprint = Footprint()
    varying(pruned(closed), varies, footprint.add)
    return footprint
