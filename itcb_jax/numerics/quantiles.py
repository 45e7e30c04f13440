"""Float32 quantile functions as plain polynomials, with no branch or library call to slow them."""

import math
from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
from jax import Array, lax

from itcb_jax.numerics import coefficients

_ROOT_HALF_BITS = 0x3F3504F3


def polynomial(lowest_first: Sequence[Any], x: Any) -> Any:
    """Horner's rule, which skips coefficients that are the number zero."""
    total = None
    for coefficient in reversed(lowest_first):
        if total is not None:
            total = total * x
        if not (isinstance(coefficient, int | float) and coefficient == 0):
            total = coefficient if total is None else total + coefficient
    return 0 if total is None else total


def logarithm(x: Array, less_one: Array | None = None) -> Array:
    """log(x) for positive, finite x. Pass ``x - 1`` too where it is known more precisely."""
    bits = lax.bitcast_convert_type(x, jnp.int32)
    exponent = (bits - _ROOT_HALF_BITS) >> 23
    fraction = lax.bitcast_convert_type(bits - (exponent << 23), jnp.float32) - 1
    if less_one is not None:
        fraction = jnp.where(exponent == 0, less_one, fraction)
    curved = fraction * fraction * polynomial(coefficients.LOGARITHM, fraction)
    return fraction + curved + exponent.astype(jnp.float32) * math.log(2)


def _score(uniform: Array) -> Array:
    centred = 2 * uniform - 1
    size = jnp.sqrt(-logarithm(2 * uniform * (1 - centred), -centred * centred))
    return jnp.where(centred < 0, -size, size)


def normal_quantile(uniform: Array) -> Array:
    score = _score(uniform)
    return score * polynomial(coefficients.NORMAL, jnp.abs(score))


def gamma_log_ratio(uniform: Array, shape: Array) -> Array:
    """log(x / shape), where x is the ``uniform`` quantile of Gamma(shape), for shape >= 1."""
    spread = lax.rsqrt(shape)
    rows = [polynomial(row, spread) for row in coefficients.GAMMA]
    return spread * polynomial(rows, _score(uniform))
