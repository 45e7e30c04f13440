"""Expectations over the next state, one factor at a time, with no flat transition array."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
from jax import Array

from itcb_jax.numerics.axes import Index, PerPair, PerState
from itcb_jax.numerics.fold import weighted_sum
from itcb_jax.planning.layout import Layout
from itcb_jax.planning.ordering import elimination_plan, stages


def eliminate[Tree](
    layout: Layout, values: Any, reduce: Callable[..., Tree], *tables: Sequence[Array]
) -> Tree:
    """Reduce ``values``, [state], over each next-state variable in turn, to [state, action].

    ``reduce(partial, *parts)`` removes the first axis of ``partial``, which is this variable's next
    value. Its ``parts`` are the variable's entries in ``tables``, on axes that broadcast with it.
    A tuple of arrays is carried through together.
    """
    order = elimination_plan(layout).order
    partial = jax.tree.map(lambda x: x.reshape(layout.state_sizes).transpose(order), values)
    for stage in stages(layout):
        parts = (stage.aligned(table[stage.factor]) for table in tables)
        partial = reduce(jax.tree.map(stage.leading, partial), *parts)
    # What is left depends on every variable that is in some factor's scope.
    grid = layout.grid(sum(layout.transition_scopes, ()))
    return jax.tree.map(lambda x: layout.by_pair(x.reshape(grid)), partial)


def transition_factors(layout: Layout, table: Array, step: Index) -> Sequence[Array]:
    """Each factor's probabilities, [next value, *grid], without padding."""
    factors = layout.factors(layout.transition_scopes, table, step)
    return [x[:size] for x, size in zip(factors, layout.state_sizes, strict=True)]


def expectation(layout: Layout, factors: Sequence[Array], values: PerState) -> PerPair:
    return eliminate(layout, values, weighted_sum, factors)
