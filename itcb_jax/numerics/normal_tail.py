"""The standard normal's upper tail, for z >= 0."""

import math

import jax.numpy as jnp
from jax import Array, lax


def normal_excess(z: Array) -> Array:
    """E(Z - z)+."""
    return jnp.exp(-z * z / 2) / math.sqrt(2 * math.pi) - z * lax.erfc(z / math.sqrt(2)) / 2


def mills_ratio(z: Array) -> Array:
    """The tail over the density, within 1.2%. It is exact at 0 and at infinity."""
    return math.pi / ((math.pi - 1) * z + jnp.sqrt(z * z + 2 * math.pi))
