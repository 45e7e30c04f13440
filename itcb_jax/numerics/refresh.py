"""Keeps a function of a table's rows up to date, when only a few rows change."""

from collections.abc import Callable
from typing import Protocol, Self

from jax import Array

from itcb_jax.numerics.axes import VisitIndices


class HasRows(Protocol):
    def take(self, rows: VisitIndices) -> Self: ...


def refreshed[Table: HasRows](
    values: Array, table: Table, rows: VisitIndices, compute: Callable[[Table], Array]
) -> Array:
    """``compute(table)``, given its ``values`` from before ``rows`` changed."""
    # Gathering and scattering a row costs about as much as computing one more.
    if 2 * rows.size >= values.shape[-1]:
        return compute(table)
    rows = rows.ravel()
    return values.at[..., rows].set(compute(table.take(rows)))
