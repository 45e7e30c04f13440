"""Moves a posterior's running sums back towards the prior's, for beliefs that forget."""

from jax import Array

from itcb_jax.numerics.compensated import CompensatedSum
from itcb_jax.numerics.struct import either


def gained(total: CompensatedSum, first: CompensatedSum) -> Array:
    """What was added since ``first``."""
    return (total.value - first.value) + (total.residual - first.residual)


def blended(
    total: CompensatedSum, first: CompensatedSum, kept: Array, lost: Array
) -> CompensatedSum:
    """kept total + lost first, for shares that sum to 1. It steps from the nearer, to stay exact."""
    gain = gained(total, first)
    return either(kept > lost, total.add(-lost * gain), first.add(kept * gain))
