"""An order statistic over the leading axis, in vector code: XLA sorts one column at a time."""

import jax.numpy as jnp
from jax import Array, lax

from itcb_jax.numerics.barrier import materialise
from itcb_jax.numerics.elementary import larger
from itcb_jax.numerics.fold import fold

# Each rank costs two passes over the terms, so past this one a sort is the faster.
_DEEPEST = 128


def nth_largest(terms: Array, rank: int) -> Array:
    """``rank`` is 1 for the largest."""
    if rank > _DEEPEST:
        return jnp.sort(terms, 0)[-rank]
    terms = materialise(terms)

    def lower(_: Array, level: Array) -> Array:
        reached = fold(jnp.add, terms, lambda x: (x >= level[None]).astype(terms.dtype))
        below = fold(larger, terms, lambda x: jnp.where(x < level[None], x, -jnp.inf))
        return jnp.where(reached >= rank, level, below)

    return lax.fori_loop(1, rank, lower, fold(jnp.maximum, terms))
