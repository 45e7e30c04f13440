"""Beta quantiles at a fixed cost, for shapes and tails far beyond float32's ``betainc``.

The logit of a Beta variable has a log-concave density for all shapes, so its log tail is concave
and Newton's method on it cannot diverge. The tail itself comes from a fixed quadrature rule.
"""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.scipy.special import ndtri

from itcb_jax.numerics.barrier import materialise
from itcb_jax.numerics.special import stirling_remainder


def half_line_rule(single: bool) -> tuple[np.ndarray, np.ndarray]:
    """A double-exponential rule for integrands on (0, inf) that decay at a rate of about 1."""
    spacing, first, last = (0.3, -2.4, 3.0) if single else (0.1, -3.3, 3.6)
    t = np.arange(first, last + spacing / 2, spacing)
    nodes = np.exp(t - np.exp(-t))
    return nodes, spacing * nodes * (1 + np.exp(-t))


def beta_upper_quantile(a: Array, b: Array, tail: Array) -> Array:
    """The x with P(X > x) = ``tail``, for X ~ Beta(a, b). A zero shape is a point mass."""
    return lax.logistic(beta_upper_logit(a, b, tail))


def beta_upper_logit(a: Array, b: Array, tail: Array) -> Array:
    """The logit of :func:`beta_upper_quantile`, which keeps its distance from 1 as well."""
    a, b, tail = jnp.broadcast_arrays(a, b, jnp.asarray(tail, a.dtype))
    interior = (a > 0) & (b > 0) & (tail > 0) & (tail < 1)
    edge = jnp.where((b == 0) | ((a > 0) & (tail <= 0)), jnp.inf, -jnp.inf)
    lower = tail > 0.5
    shapes = [jnp.where(interior, jnp.where(lower, *pair), 1) for pair in ((b, a), (a, b))]
    logit = _upper_logit(
        *materialise((*shapes, jnp.where(interior, jnp.minimum(tail, 1 - tail), 0.5)))
    )
    return jnp.where(interior, jnp.where(lower, -logit, logit), edge)


def _upper_logit(a: Array, b: Array, tail: Array) -> Array:
    total = a + b
    lesser = jnp.minimum(a, b)
    side = jnp.where(a <= b, 1, -1).astype(a.dtype)
    curvature = a * (b / total)
    remainders = stirling_remainder(jnp.stack([a, b, total]))
    log_mass = jnp.log(2 * math.pi / curvature) / 2 + remainders[0] + remainders[1] - remainders[2]
    target, share = materialise((jnp.log(tail) + log_mass, lesser / total))

    def log_density(y: Array) -> Array:
        """Relative to the mode, at an offset y from it. The lesser shape leads, to limit rounding."""
        capped = jnp.minimum(side * y, 60)
        return lesser * side * y - total * (
            jnp.log1p(share * jnp.expm1(capped)) + (side * y - capped)
        )

    single = a.dtype == jnp.float32
    nodes, weights = (
        jnp.asarray(x, a.dtype).reshape(-1, *[1] * a.ndim) for x in half_line_rule(single)
    )

    def newton(_: Array, y: Array) -> Array:
        past_mode = jnp.maximum(y, 0)
        decay = -jnp.expm1(-past_mode) / (1 / b + jnp.exp(-past_mode) / a)
        scale = 1 / (decay + jnp.minimum(b, jnp.sqrt(curvature)))
        here, scale = materialise((log_density(y), scale))
        beyond = jax.vmap(log_density)(y[None] + scale[None] * nodes)
        mills = scale * (weights * jnp.exp(beyond - here[None])).sum(0)
        return materialise(y + mills * (here + jnp.log(mills) - target))

    # Start where a Gamma(b) variable's lower tail and a Gamma(a) variable's upper tail would put it.
    z = -ndtri(tail)
    start = jnp.log1p(z / jnp.sqrt(a) + z * z / (3 * a)) + z / jnp.sqrt(b) + z * z / (4 * b)
    return lax.fori_loop(0, 4 if single else 7, newton, start) + jnp.log(a / b)
