"""Expectations over the next state, one factor at a time, with no flat transition array."""

from collections.abc import Callable, Sequence

from jax import Array

from itcb_jax.numerics.axes import Index, PerPair, PerState
from itcb_jax.numerics.fold import weighted_sum
from itcb_jax.planning.layout import Layout
from itcb_jax.planning.ordering import elimination_plan, stages


def eliminate(
    layout: Layout, values: PerState, reduce: Callable[..., Array], *tables: Sequence[Array]
) -> PerPair:
    """Reduce ``values`` over each next-state variable in turn.

    ``reduce(partial, *parts)`` removes the first axis of ``partial``, which is this variable's next
    value. Its ``parts`` are the variable's entries in ``tables``, on axes that broadcast with it.
    """
    partial = values.reshape(layout.state_sizes).transpose(elimination_plan(layout).order)
    for stage in stages(layout):
        parts = (stage.aligned(table[stage.factor]) for table in tables)
        partial = reduce(stage.leading(partial), *parts)
    # What is left depends on every variable that is in some factor's scope.
    return layout.by_pair(partial.reshape(layout.grid(sum(layout.transition_scopes, ()))))


def transition_factors(layout: Layout, table: Array, step: Index) -> Sequence[Array]:
    """Each factor's probabilities, [next value, *grid], without padding."""
    factors = layout.factors(layout.transition_scopes, table, step)
    return [x[:size] for x, size in zip(factors, layout.state_sizes, strict=True)]


def expectation(layout: Layout, factors: Sequence[Array], values: PerState) -> PerPair:
    return eliminate(layout, values, weighted_sum, factors)
