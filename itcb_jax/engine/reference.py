"""The reference engine: ``jax.vmap``, and nothing else."""

from collections.abc import Sequence
from typing import Any

import jax
from jax import Array
from jax.extend.core import jaxpr_as_fun

from itcb_jax.engine.footprint import Footprint
from itcb_jax.numerics.target import Target


def run_tile(
    closed: Any, leaves: Sequence[Any], varies: list[bool], width: int, target: Target
) -> list[Array]:
    axes = tuple(0 if own else None for own in varies)
    return jax.vmap(jaxpr_as_fun(closed), axes, axis_size=width)(*leaves)


def footprint_of(closed: Any, varies: list[bool]) -> Footprint:
    """An overestimate: it counts every array but the shared inputs as each seed's own."""
    footprint = Footprint()
    footprint.add_all(closed.jaxpr)
    return footprint
