"""An order statistic over the leading axis, without a sort, which XLA does one column at a time."""

import jax.numpy as jnp
from jax import Array, lax

from itcb_jax.numerics.barrier import materialise
from itcb_jax.numerics.fold import fold


def nth_largest(terms: Array, rank: int) -> Array:
    """``rank`` is 1 for the largest."""
    terms = materialise(terms)

    def lower(_: Array, level: Array) -> Array:
        reached = fold(jnp.add, terms, lambda x: (x >= level[None]).astype(terms.dtype))
        below = fold(jnp.maximum, terms, lambda x: jnp.where(x < level[None], x, -jnp.inf))
        return jnp.where(reached >= rank, level, below)

    return lax.fori_loop(1, rank, lower, fold(jnp.maximum, terms))
