"""The logistic loss, which is minus the log likelihood, in forms that keep their digits.

Each row is read from the side of its less likely outcome, so that no chance is near 1.
"""

import jax.numpy as jnp
from jax import Array

from itcb_jax.conjugate.gaussian import product
from itcb_jax.models.logistic.evidence import Rows
from itcb_jax.numerics.axes import Scalar, Vector
from itcb_jax.numerics.barrier import materialise
from itcb_jax.numerics.elementary import expm1, larger, logarithm, smaller

# Beyond these logits the loss is flat, or straight, to float64's precision.
_FLAT, _STRAIGHT = -36.0, 72.0


def rarer_chance(logits: Array) -> Array:
    odds = jnp.exp(-jnp.abs(logits))
    return odds / (1 + odds)


def slopes(logits: Array, failures: Array, successes: Array) -> Array:
    """Of each row's loss, in its logit."""
    expected = (failures + successes) * rarer_chance(logits)
    return jnp.where(logits > 0, failures - expected, expected - successes)


def curvatures(logits: Array, trials: Array | float) -> Array:
    chance = rarer_chance(logits)
    return trials * chance * (1 - chance)


def gradient(rows: Rows, theta: Vector) -> Vector:
    def total_of(part: Rows) -> Vector:
        logits = product(part.features, theta)
        return part.combined(materialise(slopes(logits, part.failures, part.successes)))

    return rows.summed(total_of)


def rise(rows: Rows, theta: Vector, shift: Vector) -> tuple[Scalar, Vector]:
    """The loss at ``theta + shift`` less that at ``theta``, and the gradient at the first.

    With many outcomes, the rounding of either loss would swamp their difference.
    """

    def total_of(part: Rows) -> tuple[Scalar, Vector]:
        logits, moves = product(part.features, theta), product(part.features, shift)
        is_turned, trials = logits > 0, part.failures + part.successes
        rarer = jnp.where(is_turned, part.failures, part.successes)
        moves, logits = jnp.where(is_turned, -moves, moves), -jnp.abs(logits)
        start = larger(logits, _FLAT)
        travel, chance = moves + (logits - start), rarer_chance(start)
        growth = materialise(chance * expm1(smaller(travel, _STRAIGHT)))
        softplus = logarithm(1 + growth, growth) + larger(travel - _STRAIGHT, 0)
        slope = trials * (chance + growth) / (1 + growth) - rarer
        slope = materialise(jnp.where(is_turned, -slope, slope))
        return (trials * softplus - rarer * moves).sum(), part.combined(slope)

    return rows.summed(total_of)
