"""Elementary functions as polynomials. XLA's own versions do not all vectorise on the CPU."""

import math
from collections.abc import Sequence
from itertools import zip_longest
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from itcb_jax.numerics import checks, coefficients

# Taylor series, to float64's precision: 2 atanh(s) / s in s^2, expm1(x) / x, sin(x) / x in x^2.
_ATANH = [2 / (2 * k + 1) for k in range(11)]
_EXPM1 = [1 / math.factorial(k + 1) for k in range(14)]
_SINE = [(-1) ** k / math.factorial(2 * k + 1) for k in range(11)]


def polynomial(lowest_first: Sequence[Any], x: Any) -> Any:
    """Horner's rule, which skips coefficients that are the number zero."""
    total = None
    for coefficient in reversed(lowest_first):
        if total is not None:
            total = total * x
        if not _is_zero(coefficient):
            total = coefficient if total is None else total + coefficient
    return 0 if total is None else total


def shallow_polynomial(lowest_first: Sequence[Any], x: Any) -> Any:
    """Estrin's scheme, whose steps a core can take side by side. It rounds more than Horner's."""
    pairs = zip_longest(lowest_first[::2], lowest_first[1::2], fillvalue=0)
    terms = [low if _is_zero(high) else polynomial([low, high], x) for low, high in pairs]
    return shallow_polynomial(terms, x * x) if len(terms) > 1 else polynomial(terms, x)


def _is_zero(coefficient: Any) -> bool:
    return isinstance(coefficient, int | float) and coefficient == 0


def larger(x: Array, y: Array | float) -> Array:
    """``jnp.maximum`` in one instruction, since it need not pass on a NaN in ``x``."""
    return jnp.where(x > y, x, y)


def smaller(x: Array, y: Array | float) -> Array:
    return jnp.where(x < y, x, y)


def logarithm(x: Array, less_one: Array | None = None) -> Array:
    """log(x) for positive, finite x. Pass ``x - 1`` too where it is known more precisely."""
    integer = f"int{8 * x.dtype.itemsize}"
    digits = jnp.finfo(x.dtype).nmant
    bits = lax.bitcast_convert_type(x, integer)
    exponent = (bits - np.array(0.5**0.5, x.dtype).view(integer)) >> digits
    fraction = lax.bitcast_convert_type(bits - (exponent << digits), x.dtype) - 1
    if less_one is not None:
        fraction = jnp.where(exponent == 0, less_one, fraction)
    if x.dtype == jnp.float32:
        bend = shallow_polynomial(coefficients.LOGARITHM, fraction)
        near_one = fraction + fraction * fraction * bend
    else:
        ratio = fraction / (2 + fraction)
        near_one = ratio * polynomial(_ATANH, ratio * ratio)
    return near_one + exponent.astype(x.dtype) * math.log(2)


def decay(x: Array) -> Array:
    """exp(x) for x <= 0. In float32 it is as if x were rounded once more, in fewer steps than XLA's."""
    if x.dtype != jnp.float32:
        return jnp.exp(x)
    x = jnp.where(x < -88, -88, x)  # There the power of two has no bit set.
    power = jnp.round(x * (1 / math.log(2)))
    scale = lax.bitcast_convert_type((power.astype(jnp.int32) + 127) << 23, x.dtype)
    return shallow_polynomial([1, *_EXPM1[:6]], x - power * math.log(2)) * scale


def sine(x: Array) -> Array:
    """sin(x) for |x| <= pi / 2."""
    return x * polynomial(_SINE, x * x)


def flat_root(x: Any) -> Any:
    """sqrt(x), with a slope of 0 at 0: an infinite one would turn a whole gradient into NaN."""
    if not checks.is_traced(x):
        return np.sqrt(x)
    return jnp.where(x == 0, 0, jnp.sqrt(jnp.where(x == 0, 1, x)))


def log1p(x: Array) -> Array:
    edge = jnp.where(x == -1, -jnp.inf, jnp.where(x > -1, x, jnp.nan))
    # A tiny x is its own result: it must not underflow, nor a zero lose its sign.
    return jnp.where((x > -1) & (x < jnp.inf) & (jnp.abs(x) > 1e-30), logarithm(1 + x, x), edge)


def expm1(x: Array) -> Array:
    series = _EXPM1[:7] if x.dtype == jnp.float32 else _EXPM1
    return jnp.where(jnp.abs(x) < 0.4, x * polynomial(series, x), jnp.exp(x) - 1)
