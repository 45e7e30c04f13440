"""Rewards as an agent without a prior knows them."""

from typing import Any, Self

import jax.numpy as jnp
from jax import Array

from itcb_jax.numerics import checks
from itcb_jax.numerics.compensated import CompensatedSum, row_sums
from itcb_jax.numerics.struct import Struct, static


class Tally(Struct):
    """The number and the sum of the rewards seen in each row."""

    counts: Array
    sums: CompensatedSum

    @classmethod
    def empty(cls, rows: int) -> Self:
        return cls(jnp.zeros(rows, jnp.int32), CompensatedSum.starting_at(jnp.zeros(rows)))

    def add(self, rows: Array, rewards: Array) -> Self:
        seen = row_sums(len(self.counts), rows, rewards)
        return type(self)(self.counts.at[rows].add(1), self.sums.add(seen))

    def mean(self) -> Array:
        """It is 0 in a row that was never seen."""
        return self.sums.value / jnp.maximum(self.counts, 1).astype(float)


class RewardRange(Struct):
    """What stands for the [0, 1] of frequentist analyses."""

    low: Array
    """The least mean reward."""
    high: Array
    noise: Array
    """The rewards' sub-Gaussian standard deviation."""
    is_bounded: bool = static()
    """Whether every reward lies in the range, and not just the likely means."""

    @property
    def span(self) -> Array:
        return self.high - self.low

    def check_observed(self, name: str, rewards: Any) -> None:
        if self.is_bounded and not checks.is_traced(self, rewards):
            low, high = float(self.low), float(self.high)
            rounding = 1e-6 * (high - low)
            demand = f"must lie between {low:g} and {high:g}"
            checks.require(
                name, rewards, lambda x: (x >= low - rounding) & (x <= high + rounding), demand
            )
