"""Sums that keep growing when each term is below the total's rounding error."""

from typing import Self

import jax.numpy as jnp
from jax import Array

from itcb_jax.numerics.struct import Struct


class CompensatedSum(Struct):
    """Kahan's summation: ``residual`` holds what ``value`` was too coarse to take in."""

    value: Array
    residual: Array

    @classmethod
    def starting_at(cls, value: Array) -> Self:
        return cls(value, jnp.zeros_like(value))

    def add(self, term: Array) -> Self:
        owed = self.residual + term
        value = self.value + owed
        return type(self)(value, owed - (value - self.value))
