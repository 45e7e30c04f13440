"""Expectations over the next state, one factor at a time, with no flat transition array."""

import functools
import itertools
import math
from collections.abc import Callable, Sequence

import jax.numpy as jnp
from jax import Array, lax

from itcb_jax.numerics.fold import fold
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


def eliminate(
    layout: Layout, values: Array, reduce: Callable[..., Array], *tables: Sequence[Array]
) -> Array:
    """Reduce ``values`` over each next-state variable in turn, leaving [action, state].

    ``reduce(partial, *parts)`` removes the first axis of ``partial``, whose axes are this factor's
    next value, the planner's axes, and the variables still to go (as one axis). Its ``parts`` are
    this factor's entries in ``tables``, which have those axes too.
    """
    order, seen = elimination_plan(layout)[0], set[int]()
    partial = values.reshape(layout.state_sizes).transpose(order)
    for factor in order:
        scope = layout.transition_scopes[factor]
        before, own = _merged_grids(layout, seen, set(scope))
        parts = (table[factor].reshape(-1, *own, 1) for table in tables)
        partial = partial.reshape(*before, layout.state_sizes[factor], -1)
        partial = reduce(jnp.moveaxis(partial, -2, 0), *parts)
        seen.update(scope)
    return layout.by_pair(partial.reshape(layout.grid(tuple(seen))))


def _merged_grids(layout: Layout, *scopes: set[int]) -> list[list[int]]:
    """Each scope's grid, with one axis for neighbours that every scope treats alike.

    XLA compiles a loop for each axis, and vectorises only the last.
    """
    used = [axis for axis in layout.axes if any(axis in scope for scope in scopes)]
    runs = itertools.groupby(used, lambda axis: [axis in scope for scope in scopes])
    merged = [(has, math.prod(layout.sizes[axis] for axis in axes)) for has, axes in runs]
    return [[size if has[which] else 1 for has, size in merged] for which in range(len(scopes))]


def transition_factors(layout: Layout, table: Array, step: Array | int) -> Sequence[Array]:
    """Each factor's probabilities, without padding, on axes that match ``eliminate``'s."""
    factors = layout.factors(layout.transition_scopes, table, step)
    return [x[:size, None] for x, size in zip(factors, layout.state_sizes, strict=True)]


def expected_values(layout: Layout, transitions: Array, step: Array, values: Array) -> Array:
    """The expectation of the next state's value, [action, state]."""

    def average(partial: Array, chances: Array) -> Array:
        if len(layout.state_sizes) > 1:
            # A matrix product would reorder the axes, and each factor would have to restore them.
            # And JAX 0.10 crashes on the CPU if it fuses a product of eight axes into `sum`.
            return fold(jnp.add, partial * chances)
        return jnp.einsum("k...,k...->...", partial, chances, precision=lax.Precision.HIGHEST)

    return eliminate(layout, values, average, transition_factors(layout, transitions, step))


def total_rewards(layout: Layout, rewards: Array, step: Array | int) -> Array:
    """The sum of the reward factors, [action, state]."""
    return layout.by_pair(
        functools.reduce(jnp.add, layout.factors(layout.reward_scopes, rewards, step))
    )
