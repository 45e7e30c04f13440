"""Student's t distribution. Its ``shape`` is half of its degrees of freedom."""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from itcb_jax.numerics import random
from itcb_jax.numerics.barrier import computed_once, materialise
from itcb_jax.numerics.beta_quantile import beta_upper_logit
from itcb_jax.numerics.elementary import expm1, logarithm, sine
from itcb_jax.numerics.special import stirling_remainder

# In scales. Its square must be finite in float32.
_FARTHEST = 1e15


@computed_once
def student_draws(key: Array, shape: Array, squared_scale: Array) -> Array:
    """By Bailey's polar method, which is exact and needs no loop: a radius times a sine."""
    if shape.dtype == jnp.float32:
        radius, angle = map(random.unit_interval, random.words(key, shape.shape))
    else:
        radius, angle = (random.uniform(x, shape.shape, shape.dtype) for x in random.split(key))
    square = 2 * shape * expm1(-logarithm(radius) / shape)
    return jnp.sqrt(squared_scale * square) * sine(math.pi * (angle - 0.5))


def student_upper_quantile(shape: Array, tail: Array) -> Array:
    """The value that is exceeded with probability ``tail``."""
    # t^2 / (2 shape) is the odds of a Beta(1/2, shape) variable.
    logit = beta_upper_logit(jnp.full_like(shape, 0.5), shape, 2 * jnp.minimum(tail, 1 - tail))
    return jnp.sign(0.5 - tail) * jnp.sqrt(2 * shape) * jnp.exp(logit / 2)


def matching_squared_z(shape: Array, odds: Array) -> Array:
    """The squared z of a normal tail about as rare as Student's at t^2 = 2 shape odds."""
    return _matching_slope(shape) * logarithm(1 + odds, odds)


def matching_odds(shape: Array, squared_z: Array) -> Array:
    """The inverse of :func:`matching_squared_z`."""
    return expm1(squared_z / _matching_slope(shape))


def _matching_slope(shape: Array) -> Array:
    """Near the slope that makes the two densities agree at 0."""
    return 2 * shape - 0.5 + 1 / (16 * shape)


def _half_line_rule(single: bool) -> tuple[np.ndarray, np.ndarray]:
    """A double-exponential rule for integrands on (0, inf) that decay at a rate of about 1."""
    spacing, first, last = (0.3, -2.4, 3.0) if single else (0.1, -3.3, 3.6)
    t = np.arange(first, last + spacing / 2, spacing)
    nodes = np.exp(t - np.exp(-t))
    return nodes, spacing * nodes * (1 + np.exp(-t))


@computed_once
def student_excess(shape: Array, z: Array) -> Array:
    """E(T - z)+, for z >= 0 and a shape of at least 1.

    With t = sqrt(2 shape) sinh(y), y has a density in proportion to cosh(y)^(-2 shape). That falls
    exponentially, so a fixed rule integrates it, and nothing cancels as the closed form does.
    """
    degrees = 2 * shape
    odds = jnp.square(jnp.minimum(z, _FARTHEST)) / degrees
    slope = jnp.sqrt(odds / (1 + odds))
    reach = 1 / ((degrees - 1) * slope + jnp.sqrt(degrees - 1) * (1 - slope))
    degrees, slope, reach = materialise((degrees, slope, reach))

    def integrand(node: Array) -> Array:
        growth = expm1(reach * node)
        bend = growth / (1 + growth) * growth / 2  # cosh - 1
        rise = bend + slope * (growth - bend)
        return (growth - bend + slope * bend) * jnp.exp(-degrees * logarithm(1 + rise, rise))

    nodes, weights = (jnp.asarray(x, z.dtype) for x in _half_line_rule(z.dtype == jnp.float32))
    integral = reach * (
        lax.broadcast_in_dim(weights, (len(nodes), *z.shape), (0,)) * jax.vmap(integrand)(nodes)
    ).sum(0)
    remainders = stirling_remainder(jnp.stack([shape + 0.5, shape]))
    log_peak = shape * jnp.log1p(0.5 / shape) - 0.5 + remainders[0] - remainders[1]
    height = jnp.exp(log_peak + (0.5 - shape) * logarithm(1 + odds, odds))
    return degrees / math.sqrt(2 * math.pi) * height * integral
