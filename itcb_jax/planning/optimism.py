"""The most favourable expectation of the next state's value, for each kind of confidence set."""

from collections.abc import Callable

import jax.numpy as jnp
from jax import Array, lax

from itcb_jax.numerics.axes import Index, PerPair, PerRow, PerState
from itcb_jax.numerics.barrier import computed_once
from itcb_jax.numerics.entries import entries_at
from itcb_jax.planning.elimination import eliminate, transition_factors
from itcb_jax.planning.sparse import Sparse
from itcb_jax.planning.transitions import Transitions

# For so few next states, a loop would cost more than the bisection that it holds.
_FEW_STATES = 8


def best_in_ball(values: Array, centre: Array, radius: Array) -> Array:
    """max q.values over distributions q within L1 ``radius`` of ``centre``.

    The next state is the leading axis of ``values`` and ``centre``, which have equally many axes.
    The other axes broadcast with ``radius``. Half the radius moves to the best state, from the
    worst states first.

    >>> values, centre = jnp.array([0.0, 1.0, 4.0]), jnp.array([0.25, 0.5, 0.25])
    >>> float(best_in_ball(values, centre, 1.0))
    3.25
    """
    if values.ndim != centre.ndim or len(values) != len(centre):
        raise ValueError(
            "values and centre must have equally many axes, with the next state first, but their "
            f"shapes are {list(values.shape)} and {list(centre.shape)}"
        )
    movable = jnp.asarray(radius, centre.dtype) / 2
    if len(values) == 2:
        return _best_of_two(values, centre, movable)
    best, ranks = values.max(0), _ranks(values)
    shape = jnp.broadcast_shapes(ranks.shape, centre.shape, (1, *movable.shape))[1:]

    def mass_below(count: Array) -> Array:
        return jnp.where(ranks < count[None], centre, 0).sum(0)

    emptied, moved = _emptied(mass_below, len(ranks), shape, movable)
    remainders = jnp.maximum(centre - (movable - moved)[None], 0)
    left = jnp.where(ranks == emptied[None], remainders, centre)
    return best - jnp.where(ranks < emptied[None], 0, left * (best[None] - values)).sum(0)


def _best_in_sparse_balls(centre: Sparse, radii: PerRow, values: PerState) -> PerPair:
    """:func:`best_in_ball` around each row, reading only the next states that it lists."""
    _, _, _, listed, scale = centre.parts
    assert listed is not None and scale is not None
    states, best, movable = len(values), values.max(), radii / 2
    order = jnp.argsort(values).astype(jnp.int32)
    ranks = jnp.zeros_like(order).at[order].set(jnp.arange(states, dtype=jnp.int32))

    def mass_below(count: Array) -> Array:
        return scale * listed.sums(
            lambda x, rows, to: jnp.where(entries_at(ranks, to) < entries_at(count, rows), x, 0)
        )

    emptied, moved = _emptied(mass_below, states, movable.shape, movable)
    spare = movable - moved

    def shortfall(entries: Array, rows: Array, to: Array) -> Array:
        above = entries_at(ranks, to) - entries_at(emptied, rows)
        taken = jnp.where(above == 0, entries_at(spare, rows), 0)
        left = jnp.maximum(entries * entries_at(scale, rows) - taken, 0)
        return jnp.where(above < 0, 0, left * (best - entries_at(values, to)))

    return centre.by_pair(best - listed.sums(shortfall))


def _best_of_two(values: Array, centre: Array, movable: Array) -> Array:
    first, second, *left = jnp.broadcast_arrays(*values, *jnp.maximum(centre - movable[None], 0))
    gap = first - second
    return jnp.where(gap > 0, first - left[1] * gap, second + left[0] * gap)


def _ranks(values: Array) -> Array:
    """From 0 for the worst. Comparing all pairs is far cheaper here than sorting."""
    index = jnp.arange(len(values)).reshape(-1, *[1] * (values.ndim - 1))
    is_tied = values[:, None] == values[None]
    is_worse = jnp.where(is_tied, index[:, None] < index[None], values[:, None] < values[None])
    return is_worse.sum(0, dtype=jnp.int32)


def _emptied(
    mass_below: Callable[[Array], Array], states: int, shape: tuple[int, ...], movable: Array
) -> tuple[Array, Array]:
    """How many of the worst states lose all their mass, by bisection, and how much that is."""

    def bisect(found: tuple[Array, Array], stride: Array) -> tuple[tuple[Array, Array], None]:
        emptied, moved = found
        mass = mass_below(emptied + stride)
        fits = mass <= movable
        return (jnp.where(fits, emptied + stride, emptied), jnp.where(fits, mass, moved)), None

    strides = 2 ** jnp.arange((states - 1).bit_length(), dtype=jnp.int32)
    nothing = jnp.zeros(shape, jnp.int32), jnp.zeros(shape, movable.dtype)
    return lax.scan(bisect, nothing, strides, reverse=True, unroll=states <= _FEW_STATES)[0]


def nested_optimism(centre: Transitions, radii: Array, values: PerState, step: Index) -> PerPair:
    """An upper bound over products of L1 balls, one for each row: each factor's maximum in turn.

    A factor's choice may depend on the variables not yet eliminated, which only enlarges the set.
    """
    if isinstance(centre, Sparse) and centre.is_listed:
        return _best_in_sparse_balls(centre, radii, values)

    @computed_once
    def best(partial: Array, chances: Array, radius: Array) -> Array:
        return best_in_ball(partial, chances, radius[0])

    layout = centre.layout
    centres = transition_factors(layout, centre.table, step)
    balls = layout.factors(layout.transition_scopes, radii, step)
    return eliminate(layout, values, best, centres, balls)


def fixed_value_deviation(
    centre: Transitions, mass: PerPair, log_term: Array, values: PerState, step: Index
) -> tuple[PerPair, PerPair]:
    """centre.values, and a bonus that p.values exceeds with probability exp(-log_term) at most.

    For p ~ Dirichlet(mass * centre), the bonus is the lesser of Hoeffding's and Bernstein's.
    """
    gaps = values.max() - values
    gap, square = centre.expect(gaps, step), centre.expect(gaps**2, step)
    hoeffding = gaps.max() * jnp.sqrt(log_term / (2 * (mass + 1)))
    rate = log_term / mass
    bernstein = gap * rate + jnp.sqrt(
        (gap * rate) ** 2 + 2 * jnp.maximum(square - gap**2, 0) * rate
    )
    return values.max() - gap, jnp.minimum(hoeffding, bernstein)
