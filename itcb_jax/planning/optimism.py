"""The most favourable expectation of the next state's value, for each kind of confidence set."""

import jax.numpy as jnp
from jax import Array

from itcb_jax.numerics.barrier import materialise
from itcb_jax.planning.elimination import eliminate, expected_values, transition_factors
from itcb_jax.planning.layout import Layout


def best_in_ball(values: Array, centre: Array, radius: Array) -> Array:
    """max q.values over distributions q on the leading axis within L1 ``radius`` of ``centre``.

    Up to half the radius moves to the best entry, from the worst entries first.
    """
    if len(values) == 2:
        # Broadcasting first leaves nothing worth storing, so that this is one kernel.
        first, second, *left = jnp.broadcast_arrays(*values, *jnp.maximum(centre - radius / 2, 0))
        gap = first - second
        return jnp.where(gap > 0, first - left[1] * gap, second + left[0] * gap)
    gaps = values.max(0, keepdims=True) - values
    # Rank by comparing all pairs: for a factor's few values, that is far cheaper than a sort.
    rank = jnp.arange(len(values)).reshape(-1, *[1] * (values.ndim - 1))
    worse = (values[:, None] < values[None]) | (values[:, None] == values[None]) & (
        rank[:, None] < rank[None]
    )
    taken_first = jnp.einsum("jk...,j...->k...", worse.astype(centre.dtype), centre)
    kept = jnp.clip(taken_first + centre - radius / 2, 0, centre)
    return values.max(0) - (kept * gaps).sum(0)


def nested_optimism(
    layout: Layout, centre: Array, radii: Array, step: Array, values: Array
) -> Array:
    """An upper bound over products of L1 balls: each factor's maximum in turn, [action, state].

    A factor's choice may depend on the variables not yet eliminated, which only enlarges the set.
    """
    centres = transition_factors(layout, centre, step)
    balls = layout.factors(layout.transition_scopes, radii, step)
    return eliminate(layout, values, lambda *x: materialise(best_in_ball(*x)), centres, balls)


def fixed_value_deviation(
    layout: Layout, centre: Array, mass: Array, log_term: Array, step: Array, values: Array
) -> tuple[Array, Array]:
    """centre.values, and a bonus that p.values exceeds with probability exp(-log_term) at most.

    For p ~ Dirichlet(mass * centre), the bonus is the lesser of Hoeffding's and Bernstein's.
    """
    gaps = values.max() - values
    gap, square = (expected_values(layout, centre, step, power) for power in (gaps, gaps**2))
    hoeffding = gaps.max() * jnp.sqrt(log_term / (2 * (mass + 1)))
    rate = log_term / mass
    bernstein = gap * rate + jnp.sqrt(
        (gap * rate) ** 2 + 2 * jnp.maximum(square - gap**2, 0) * rate
    )
    return values.max() - gap, jnp.minimum(hoeffding, bernstein)
