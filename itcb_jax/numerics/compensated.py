"""Sums that keep growing when each term is below the total's rounding error."""

from typing import Self

import jax
import jax.numpy as jnp
from jax import Array, lax

from itcb_jax.numerics import checks
from itcb_jax.numerics.barrier import materialise
from itcb_jax.numerics.struct import Struct

# Plain float32 sums of up to this many terms are accurate to about 1e-4.
_FEW_TERMS = 4096


class CompensatedSum(Struct):
    """Kahan's summation: ``residual`` holds what ``value`` was too coarse to take in."""

    value: Array
    residual: Array

    @classmethod
    def starting_at(cls, value: Array) -> Self:
        return cls(value, checks.zeros_like(value))

    def add(self, term: Array) -> Self:
        owed = self.residual + term
        value = self.value + owed
        return type(self)(value, owed - (value - self.value))


class Total(CompensatedSum):
    """For terms that may be infinite, whose residual would be NaN and then spoil the value."""

    def add(self, term: Array) -> Self:
        total = super().add(term)
        return total.replace(residual=jnp.where(jnp.isfinite(total.value), total.residual, 0))


class UnitSum(CompensatedSum):
    """For large arrays whose entries stay within [-1, 1].

    ``value`` moves in whole multiples of the spacing of floats below 1, which add exactly. So the
    new residual does not depend on ``value``, and XLA updates both arrays in place, in half the
    passes that Kahan's method takes.
    """

    def add(self, term: Array) -> Self:
        # The barrier orders the two passes. Without it XLA copies the residual to be safe.
        value, residual = lax.optimization_barrier(
            (self.value + _on_grid(self.residual + term), self.residual)
        )
        return type(self)(value, residual + term - _on_grid(residual + term))

    def add_outer(self, left: Array, right: Array) -> Self:
        return self.add(materialise(left)[:, None] * right[None])


def row_sums(count: int, rows: Array, terms: Array) -> Array:
    """The sum of the terms in each of ``count`` rows, accurate however many there are."""

    def by_row(values: Array) -> Array:
        return jnp.zeros(count, terms.dtype).at[rows].add(values)

    sums = by_row(terms)
    if rows.size <= _FEW_TERMS:
        return sums
    # A second pass, about the first one's averages, recovers what its rounding lost.
    sizes = jnp.zeros(count, jnp.int32).at[rows].add(1).astype(terms.dtype)
    average = sums / jnp.maximum(sizes, 1)
    # Without the barrier, XLA would add the small terms straight onto the large total.
    return sizes * average + materialise(by_row(terms - average[rows]))


@jax.custom_jvp
def _on_grid(owed: Array) -> Array:
    spacing = float(jnp.finfo(owed.dtype).epsneg)
    return jnp.round(owed * (1 / spacing)) * spacing


# Rounding's own derivative is zero, which would leave the sum's in the residual.
_on_grid.defjvps(lambda tangent, *_: tangent)
