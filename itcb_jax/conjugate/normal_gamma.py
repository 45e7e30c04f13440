"""The normal-gamma distribution of a Gaussian's unknown mean and precision."""

from collections.abc import Callable
from typing import Any, NamedTuple, Self

import jax.numpy as jnp
from jax import Array

from itcb_jax.numerics import checks
from itcb_jax.numerics.special import scaled_gap_rise, stirling_remainder

LEAST_SHAPE = 0.5
"""The mean then has a Cauchy prior. Under lower shapes, draws soon overflow."""
# Of a float32 draw of the mean, in units of rate / count.
_FARTHEST_SQUARE = 1e16


class NormalGamma(NamedTuple):
    """precision ~ Gamma(shape, rate), and given it the mean ~ N(mean, 1 / (count precision))."""

    mean: Any
    count: Any
    shape: Any
    rate: Any

    def checked(self, read: Callable[[str, Any, Callable[[str, Any], Any]], Any]) -> Self:
        """A user's parameters. ``read(name, value, check)`` gives one of them for every row."""
        rules = checks.finite, _positive, _shape, _positive
        arrays = type(self)(*map(read, self._fields, self, rules))
        most = float(jnp.finfo(jnp.result_type(float)).max) / _FARTHEST_SQUARE
        demand = f"must be below {most:.0e} at this precision: use larger units of reward"
        checks.require("rate / count", arrays.rate / arrays.count, lambda x: x < most, demand)
        return arrays


def _positive(name: str, value: Any) -> Any:
    return checks.positive(name, value, None)


def _shape(name: str, value: Any) -> Any:
    shape = checks.finite(name, value)
    demand = f"must be at least {LEAST_SHAPE}, which is worth one observation of the noise"
    checks.require(name, shape, lambda x: x >= LEAST_SHAPE, demand)
    return shape


def normal_gamma_information(count: Array, shape: Array, observations: Array | float = 1) -> Array:
    """What so many observations tell of the mean and the precision, in nats.

    For one, it is the Student predictive's entropy less the Gaussian's mean entropy. For n, it is
    log(1 + n / count) / 2 + F(shape + n / 2) - F(shape), with F(a) = a digamma(a) - log Gamma(a) - a.
    F's leading terms are cancelled by hand.
    """
    step = jnp.broadcast_to(observations / 2, shape.shape).astype(shape.dtype)
    remainders = stirling_remainder(jnp.stack([shape, shape + step]))
    leading = jnp.log1p(2 * step / count) + jnp.log1p(step / shape)
    return leading / 2 + scaled_gap_rise(shape, step) + (remainders[0] - remainders[1])
