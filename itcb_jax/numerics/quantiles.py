"""Functions that samplers need, as polynomials: no branch or library call stops them vectorising."""

import math
from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from itcb_jax.numerics import coefficients

# Taylor series, to float64's precision: of 2 atanh(s) / s and of sin(x) / x, in the square.
_ATANH = [2 / (2 * k + 1) for k in range(11)]
_SINE = [(-1) ** k / math.factorial(2 * k + 1) for k in range(11)]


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
    integer, digits = f"int{8 * x.dtype.itemsize}", jnp.finfo(x.dtype).nmant
    bits = lax.bitcast_convert_type(x, integer)
    exponent = (bits - np.array(0.5**0.5, x.dtype).view(integer)) >> digits
    fraction = lax.bitcast_convert_type(bits - (exponent << digits), x.dtype) - 1
    if less_one is not None:
        fraction = jnp.where(exponent == 0, less_one, fraction)
    if x.dtype == jnp.float32:
        near_one = fraction + fraction * fraction * polynomial(coefficients.LOGARITHM, fraction)
    else:
        ratio = fraction / (2 + fraction)
        near_one = ratio * polynomial(_ATANH, ratio * ratio)
    return near_one + exponent.astype(x.dtype) * math.log(2)


def sine(x: Array) -> Array:
    """sin(x) for |x| <= pi / 2."""
    return x * polynomial(_SINE, x * x)


def _score(uniform: Array) -> Array:
    centred = 2 * uniform - 1
    size = jnp.sqrt(-logarithm(2 * uniform * (1 - centred), -centred * centred))
    return jnp.where(centred < 0, -size, size)


def normal_quantile(uniform: Array) -> Array:
    """To float32's precision."""
    score = _score(uniform)
    return score * polynomial(coefficients.NORMAL, jnp.abs(score))


def gamma_log_ratio(uniform: Array, shape: Array) -> Array:
    """log(x / shape), where x is the ``uniform`` quantile of Gamma(shape), for shape >= 1."""
    spread = lax.rsqrt(shape)
    rows = [polynomial(row, spread) for row in coefficients.GAMMA]
    return spread * polynomial(rows, _score(uniform))
