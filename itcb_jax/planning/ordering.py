"""The order in which a factored MDP's variables are eliminated, and the shapes on the way."""

import functools
import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from itcb_jax.planning.layout import Layout


class EliminationPlan(NamedTuple):
    order: tuple[int, ...]
    largest: int
    """The size of the largest array on the way."""


@functools.lru_cache(maxsize=256)
def elimination_plan(layout: Layout) -> EliminationPlan:
    """An order for the factors that greedily keeps arrays small."""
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
    return EliminationPlan(tuple(order), max(largest, layout.states * layout.actions))


class Stage(NamedTuple):
    """One factor's turn. Arrays are [its next value, *present variables, next values still to go]."""

    factor: int
    size: int
    seen_grid: list[int]
    """The present variables that earlier factors depend on."""
    own_grid: list[int]

    def leading(self, partial: Array) -> Array:
        return jnp.moveaxis(partial.reshape(*self.seen_grid, self.size, -1), -2, 0)

    def aligned(self, entries: Array) -> Array:
        return entries.reshape(-1, *self.own_grid, 1)


def stages(layout: Layout) -> Iterator[Stage]:
    seen = set[int]()
    for factor in elimination_plan(layout).order:
        scope = set(layout.transition_scopes[factor])
        yield Stage(factor, layout.state_sizes[factor], *_merged_grids(layout, seen, scope))
        seen |= scope


def _merged_grids(layout: Layout, *scopes: set[int]) -> list[list[int]]:
    """Each scope's grid, with one axis for neighbours that every scope treats alike.

    XLA compiles a loop for each axis, and vectorises only the last.
    """
    used = [axis for axis in layout.axes if any(axis in scope for scope in scopes)]
    runs = itertools.groupby(used, lambda axis: [axis in scope for scope in scopes])
    merged = [(has, math.prod(layout.sizes[axis] for axis in axes)) for has, axes in runs]
    return [[size if has[which] else 1 for has, size in merged] for which in range(len(scopes))]
