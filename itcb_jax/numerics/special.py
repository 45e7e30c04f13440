"""Differences of special functions, in forms that do not cancel in float32."""

import math
from types import ModuleType
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.special import gammaln, ndtr

from itcb_jax.numerics.elementary import polynomial

# B_2k / 2k, for the Bernoulli numbers B.
_SERIES = 1 / 12, -1 / 120, 1 / 252, -1 / 240, 1 / 132, -691 / 32760


def _is_single(x: Any) -> bool:
    return bool(x.dtype != np.float64)


def digamma_gap(x: Any, xp: ModuleType = jnp) -> Any:
    """g(x) = digamma(x + 1) - log(x), for x > 0. ``xp`` is ``jax.numpy`` or ``numpy``."""
    shift, terms = (4, 4) if _is_single(x) else (16, 6)
    small = xp.minimum(x, shift)
    inverse = 1 / xp.where(x < shift, x + shift, x)
    series = inverse * (0.5 - inverse * polynomial(_SERIES[:terms], inverse * inverse))
    # The sum of 1 / (x + k) for k = 1..shift, with its terms paired from both ends.
    pairs = sum(1 / ((small + k) * (small + (shift + 1 - k))) for k in range(1, shift // 2 + 1))
    recurrence = xp.log((small + shift) / small) - (2 * small + (shift + 1)) * pairs
    return series + xp.where(x < shift, recurrence, 0)


def scaled_gap(x: Array) -> Array:
    """f(x) = x g(x), which rises concavely from f(0) = 0 to 1/2."""
    return x * digamma_gap(jnp.where(x > 0, x, 1))


def scaled_gap_rise(x: Array, step: Array) -> Array:
    """f(x + step) - f(x). A short step integrates the slope, since the difference would cancel."""
    nodes, weights = np.polynomial.legendre.leggauss(2 if _is_single(x) else 5)
    shape = (-1,) + (1,) * x.ndim
    points = x[None] + step[None] * jnp.asarray((nodes + 1) / 2, x.dtype).reshape(shape)
    slopes = jax.jvp(scaled_gap, (points,), (jnp.ones_like(points),))[1]
    integral = step * (slopes * jnp.asarray(weights / 2, x.dtype).reshape(shape)).sum(0)
    ends = scaled_gap(jnp.stack([x + step, x]))
    return jnp.where(step < x / 4, integral, ends[0] - ends[1])


def stirling_remainder(x: Array) -> Array:
    """log Gamma(x) less Stirling's (x - 1/2) log x - x + log(2 pi) / 2."""
    shift = 4 if _is_single(x) else 16
    small = jnp.minimum(x, shift)
    inverse = 1 / jnp.maximum(x, shift)
    direct = gammaln(small) - (small - 0.5) * jnp.log(small) + small - math.log(2 * math.pi) / 2
    return jnp.where(x < shift, direct, stirling_series(inverse))


def stirling_series(inverse: Array) -> Array:
    """:func:`stirling_remainder` at x = 1 / ``inverse``, to 1e-6 from x = 2 and 1e-13 from 8."""
    series = [term / (2 * k + 1) for k, term in enumerate(_SERIES)]
    return inverse * polynomial(series, inverse * inverse)


def clipped_normal_mean(mean: Array, std: Array, low: Array, high: Array) -> Array:
    """E clip(y, low, high) for y ~ N(mean, std^2)."""

    def overshoot(edge: Array) -> Array:
        z = -jnp.abs(mean - edge) / std
        return z * ndtr(z) + jnp.exp(-z * z / 2) / math.sqrt(2 * math.pi)

    return jnp.clip(mean, low, high) + std * (overshoot(low) - overshoot(high))
