"""Inverts the Kullback-Leibler divergence between two coins."""

import jax.numpy as jnp
from jax import Array

from itcb_jax.numerics.barrier import materialise
from itcb_jax.numerics.elementary import expm1, logarithm

_TINY = 1e-18


def kl_shortfall(mean: Array, level: Array) -> Array:
    """1 - q, for the largest q with KL(mean, q) <= level. As q it would round to false ties at 1.

    Halley's method finds w = log((1 - mean) / (1 - q)), in which the divergence is nearly straight.
    """
    p, rest, level = (jnp.maximum(x, _TINY) for x in (mean, 1 - mean, level))
    # The start is the series for a small level.
    ratio = level / rest
    w = materialise(jnp.sqrt(2 * p * ratio) + ratio * (2 - p) / 3)
    odds = materialise(rest / p)
    for _ in range(2 if mean.dtype == jnp.float32 else 3):
        share = materialise(-expm1(-w))  # Of the way from the mean to 1.
        gap, rise = rest * share, odds * share
        q = p + gap
        excess = rest * w - p * logarithm(1 + rise, rise) - level
        w = materialise(
            w - excess * q * gap / (gap * gap - excess * p * (rest - gap) / 2 + _TINY**2)
        )
    return (1 - mean) * jnp.exp(-w)
