"""Independent Gaussian coordinates that drift, and Kalman's filter for them."""

from typing import Self

import jax.numpy as jnp
from jax import lax

from itcb_jax.numerics import random
from itcb_jax.numerics.axes import Count, Key, Scalar, Vector
from itcb_jax.numerics.entries import get_at, set_at
from itcb_jax.numerics.struct import Struct


class Drift(Struct):
    """Each period, a deviation from ``origin`` loses a share ``reversion`` and gains noise."""

    origin: Vector
    reversion: Vector
    """One less the correlation, which would round to 1 in a slow drift."""
    std: Vector

    def reverted(self, deviations: Vector) -> Vector:
        return deviations - self.reversion * deviations

    def draw(self, key: Key, deviations: Vector) -> Vector:
        noise = random.normal(key, deviations.shape, deviations.dtype)
        return self.reverted(deviations) + self.std * noise


class DriftingGaussian(Struct):
    """The belief about the coordinates in the coming period."""

    drift: Drift
    deviations: Vector
    """The means less the origin, whose rounding would swallow small steps."""
    variances: Vector

    def sample_deviations(self, key: Key) -> Vector:
        noise = random.normal(key, self.deviations.shape, self.deviations.dtype)
        return self.deviations + lax.sqrt(self.variances) * noise

    def observe(self, index: Count, outcome: Scalar, noise_std: Vector) -> Self:
        """The belief about the same period, after one noisy look at a coordinate."""
        own = self.deviations, self.variances
        (deviation, variance), origin, noise = get_at(index, (own, self.drift.origin, noise_std))
        gain = variance / (variance + jnp.square(noise))
        seen = deviation + gain * (outcome - origin - deviation), gain * jnp.square(noise)
        return type(self)(self.drift, *set_at(index, own, seen))

    def drifted(self) -> Self:
        """The belief one period later."""
        drift = self.drift
        share, fresh = drift.reversion * (2 - drift.reversion), jnp.square(drift.std)
        # What is kept would round for a slow drift, and what is lost would cancel for a fast one.
        slow = self.variances + (fresh - share * self.variances)
        fast = jnp.square(1 - drift.reversion) * self.variances + fresh
        variances = jnp.where(share < 1 / 2, slow, fast)
        return type(self)(drift, drift.reverted(self.deviations), variances)
