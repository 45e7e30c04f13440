"""Upper bounds on the mean of a maximum. For any level u, max Y <= u + the sum of (Y - u)+.

The candidates lie along the leading axis. docs/certificate.md has the proofs.
"""

import math
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from itcb_jax.numerics.barrier import computed_once, materialise
from itcb_jax.numerics.elementary import logarithm
from itcb_jax.numerics.normal_tail import normal_excess

_NEWTON_STEPS = 3
# A normal tail is near exp(-a z - b z^2) / 2 (Lin, 1989). It only chooses the level.
_TAIL_LINEAR, _TAIL_QUADRATIC = 0.717, 0.416
_FAR = 12.0


class Cumulants(NamedTuple):
    """A variable's first four. Those of independent variables add."""

    mean: Array
    variance: Array
    third: Array
    fourth: Array

    def plus(self, other: "Cumulants") -> "Cumulants":
        return Cumulants(*(ours + theirs for ours, theirs in zip(self, other, strict=True)))

    def negated(self) -> "Cumulants":
        return self._replace(mean=-self.mean, third=-self.third)

    @computed_once
    def excess_ceiling(self, level: Array) -> Array:
        """At least E(Y - level)+, for a level at or above the mean."""
        std = jnp.sqrt(self.variance)
        b, skew, kurtosis = materialise(
            (
                (level - self.mean) / std,
                self.third / self.variance / std,
                3 + self.fourth / self.variance / self.variance,
            )
        )
        root = jnp.sqrt(1 + b * b)
        by_two = 0.5 / (root + b)
        by_four = _quartic_excess(b, root, skew, kurtosis)
        # Below this variance the higher cumulants may have underflowed.
        is_resolved = self.variance > 1e4 * jnp.finfo(std.dtype).tiny ** 0.5
        least = jnp.where(is_resolved & (by_four < by_two), by_four, by_two)
        return jnp.where(std == 0, 0, std * least)


def _quartic_excess(b: Array, root: Array, skew: Array, kurtosis: Array) -> Array:
    """The mean of a squared quadratic q(y)^2 that lies above (y - b)+, for a standard y."""
    # It is 0 for a variable with two values, so leave room for the rounding of the difference.
    freedom = kurtosis - skew**2 - 1 + 256 * jnp.finfo(b.dtype).eps * kurtosis
    touch = b + 0.4 * root
    curve = jnp.maximum((touch * (touch - skew) - 1) / freedom, 1e-6)
    height = curve * (b * (b - skew) - 1) + touch * b + 1
    slope = curve * (2 * b - skew) + touch
    step = 2 * height / (slope + jnp.sqrt(slope**2 + 12 * curve * height))
    mean_square = curve**2 * freedom + touch**2 + 1
    peak = (curve * step + slope) * step + height
    return jnp.where((slope > 0) & (height > 0), (mean_square / peak) * (step / peak), jnp.inf)


def _level(means: Array, stds: Array) -> Array:
    """Near the level that the tails sum to 1 at, which is the best, but no lower than any mean."""
    lowest = level = means.max(0)
    highest = lowest + math.sqrt(2 * math.log(len(means))) * stds.max(0)
    rates = materialise(jnp.where(stds > 0, 1 / stds, 0))
    for _ in range(_NEWTON_STEPS):
        z = jnp.minimum((level[None] - means) * rates, _FAR)
        exponent = -z * (_TAIL_LINEAR + _TAIL_QUADRATIC * z)
        tails = materialise(jnp.where(rates > 0, jnp.exp(exponent) / 2, 0))
        total, fall = (
            tails.sum(0),
            (tails * rates * (_TAIL_LINEAR + 2 * _TAIL_QUADRATIC * z)).sum(0),
        )
        # On the logarithm of the total, which is far straighter.
        move = jnp.where(fall > 0, logarithm(total) * total / fall, 0)
        level = materialise(jnp.clip(level + move, lowest, highest))
    return level


def normal_maximum_ceiling(means: Array, variances: Array) -> Array:
    """At least E max Y, for normal Y with these marginals and any dependence."""
    stds = materialise(jnp.sqrt(variances))
    level = _level(means, stds)
    z = jnp.minimum((level[None] - means) / stds, _FAR)
    return level + materialise(jnp.where(stds == 0, 0, stds * normal_excess(z))).sum(0)


def independent_maximum_ceiling(candidates: Cumulants) -> Array:
    """At least E max X, for independent X. The leader's deviation is first taken from them all."""
    means = candidates.mean
    is_leader = (
        lax.broadcasted_iota(jnp.int32, means.shape, 0) == lax.argmax(means, 0, jnp.int32)[None]
    )
    leader = Cumulants(*(jnp.where(is_leader, x, 0).sum(0, keepdims=True) for x in candidates))
    differences = candidates.plus(leader.negated())
    shifted = Cumulants(means, *(jnp.where(is_leader, 0, x) for x in differences[1:]))
    level = _level(means, jnp.sqrt(shifted.variance))
    return level + shifted.excess_ceiling(level[None]).sum(0)
