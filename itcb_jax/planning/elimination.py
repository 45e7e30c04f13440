"""Expectations over the next state, one factor at a time, with no flat transition array."""

import functools
import math
from collections.abc import Callable, Sequence

import jax.numpy as jnp
from jax import Array, lax

from itcb_jax.planning.layout import Layout


@functools.lru_cache(maxsize=256)
def elimination_plan(layout: Layout) -> tuple[tuple[int, ...], int]:
    """An order for the factors that greedily keeps arrays small, and the largest array's size."""
    remaining, seen, order, largest = set(range(len(layout.state_sizes))), set[int](), [], 0

    def size_after(factor: int) -> int:
        successors = math.prod(layout.state_sizes[other] for other in remaining - {factor})
        return successors * math.prod(layout.grid([*seen, *layout.transition_scopes[factor]]))

    while remaining:
        factor = min(sorted(remaining), key=size_after)
        largest = max(largest, size_after(factor))
        order.append(factor)
        remaining.remove(factor)
        seen.update(layout.transition_scopes[factor])
    return tuple(order), max(largest, layout.states * layout.actions)


def eliminate(layout: Layout, values: Array, reduce: Callable[[int, Array], Array]) -> Array:
    """Reduce ``values`` over each next-state variable in turn, leaving [action, state].

    ``reduce(factor, partial)`` removes the first axis of ``partial``, whose axes are this factor's
    next value, the variables still to go (as one axis), and the planner's axes.
    """
    order = elimination_plan(layout)[0]
    partial = values.reshape(layout.state_sizes).transpose(order).reshape(-1, *layout.grid([]))
    for factor in order:
        partial = reduce(
            factor, partial.reshape(layout.state_sizes[factor], -1, *partial.shape[1:])
        )
    return layout.by_pair(partial[0])


def transition_factors(layout: Layout, table: Array, step: Array | int) -> Sequence[Array]:
    """Each factor's probabilities, without padding, on axes that match ``eliminate``'s."""
    factors = layout.factors(layout.transition_scopes, table, step)
    return [x[:size, None] for x, size in zip(factors, layout.state_sizes, strict=True)]


def expected_values(layout: Layout, transitions: Array, step: Array, values: Array) -> Array:
    """The expectation of the next state's value, [action, state]."""
    factors = transition_factors(layout, transitions, step)

    def average(factor: int, partial: Array) -> Array:
        return jnp.einsum(
            "k...,k...->...", partial, factors[factor], precision=lax.Precision.HIGHEST
        )

    return eliminate(layout, values, average)


def total_rewards(layout: Layout, rewards: Array, step: Array | int) -> Array:
    """The sum of the reward factors, [action, state]."""
    return layout.by_pair(
        functools.reduce(jnp.add, layout.factors(layout.reward_scopes, rewards, step))
    )
