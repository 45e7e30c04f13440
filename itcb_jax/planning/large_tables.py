"""A policy's value in a large tabular MDP, from the chance of each state at each step.

Backward induction multiplies by every action's row. This reads only the policy's own.
"""

import jax.numpy as jnp
from jax import Array, lax

from itcb_jax.numerics.barrier import materialise
from itcb_jax.numerics.fold import fold
from itcb_jax.planning.layout import Layout

# Smaller tables run many seeds in lanes, where fetching a seed's own rows costs more than it saves.
_FEWEST_STATES = 32
_FEWEST_ENTRIES = 2**13 + 1
# With two actions, copying half of the rows costs as much as multiplying by them all.
_FEWEST_ACTIONS = 3


def prefers_occupancy(layout: Layout) -> bool:
    return (
        layout.is_tabular
        and layout.states >= _FEWEST_STATES
        and layout.actions >= _FEWEST_ACTIONS
        and layout.actions * layout.states**2 >= _FEWEST_ENTRIES
    )


def occupancy_value(
    layout: Layout, transitions: Array, rewards: Array, start: Array, policy: Array
) -> Array:
    """The expected total reward, given ``transitions`` as [row, next state] and ``rewards`` by row."""
    steps, states = (lax.broadcasted_iota(jnp.int32, policy.shape, axis) for axis in (0, 1))
    rows = layout.rows(layout.transition_scopes, steps, states, policy)[..., 0]

    def flows(slab: tuple[Array, Array]) -> Array:
        return slab[0][:, None] * jnp.take(transitions, slab[1], axis=0, mode="clip")

    def later(chances: Array, rows: Array) -> tuple[Array, Array]:
        # Taking rows a slab at a time lets XLA read them in place.
        following = fold(jnp.add, (chances, rows), flows)
        return following, following

    chances = jnp.concatenate([start[None], lax.scan(later, start, rows[:-1])[1]])
    # Stored terms are added in one order, whatever XLA would fuse into them. So equal policies have
    # equal values, and the best one has no regret at all.
    return fold(jnp.add, materialise(chances * jnp.take(rewards, rows, mode="clip")).ravel())
