"""The reference engine: ``jax.vmap``, and nothing else."""

from collections.abc import Sequence
from typing import Any

import jax
from jax import Array
from jax.extend.core import jaxpr_as_fun, jaxprs_in_params

from itcb_jax.engine.footprint import WHILE_TRIPS, Footprint
from itcb_jax.numerics.target import Target


def run_tile(
    closed: Any, leaves: Sequence[Any], varies: list[bool], width: int, target: Target
) -> list[Array]:
    axes = tuple(0 if own else None for own in varies)
    return jax.vmap(jaxpr_as_fun(closed), axes, axis_size=width)(*leaves)


def footprint_of(closed: Any, varies: list[bool]) -> Footprint:
    """An overestimate: it counts every array but the shared inputs as each seed's own."""
    footprint = Footprint()

    def count(jaxpr: Any, repeats: float) -> None:
        for equation in jaxpr.eqns:
            name = equation.primitive.name
            trips = {"scan": equation.params.get("length"), "while": WHILE_TRIPS}.get(name, 1)
            bodies = list(jaxprs_in_params(equation.params))
            for body in bodies:
                count(body, repeats * trips)
            if equation.outvars and not bodies:
                footprint.add(equation, [True] * len(equation.invars), repeats)

    count(closed.jaxpr, 1)
    return footprint
