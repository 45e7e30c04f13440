"""Looking through a jaxpr, whichever engine will run it."""

from collections.abc import Iterator
from typing import Any

from jax.extend.core import JaxprEqn, subjaxprs


def equations_in(jaxpr: Any) -> Iterator[JaxprEqn]:
    """Its own equations, and those of every jaxpr that they hold."""
    yield from jaxpr.eqns
    for inner in subjaxprs(jaxpr):
        yield from equations_in(inner)
