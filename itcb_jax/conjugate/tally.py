"""Rewards as an agent without a prior knows them."""

from typing import Self

import jax.numpy as jnp

from itcb_jax.numerics import checks
from itcb_jax.numerics.axes import Numbers, PerVisit, RowValues, RowVisits, Scalar, VisitIndices
from itcb_jax.numerics.compensated import CompensatedSum, row_sums
from itcb_jax.numerics.struct import Struct, static

RANGE_DEVIATIONS = 3
"""How far from the prior's means Gaussian mean rewards are taken to lie."""


class Tally(Struct):
    """The number and the sum of the rewards seen in each row."""

    counts: RowVisits
    sums: CompensatedSum

    @classmethod
    def empty(cls, rows: int) -> Self:
        return cls(jnp.zeros(rows, jnp.int32), CompensatedSum.starting_at(jnp.zeros(rows)))

    def add(self, rows: VisitIndices, rewards: PerVisit) -> Self:
        seen = row_sums(len(self.counts), rows, rewards)
        return type(self)(self.counts.at[rows].add(1), self.sums.add(seen))

    def mean(self) -> RowValues:
        """It is 0 in a row that was never seen."""
        return self.sums.value / jnp.maximum(self.counts, 1).astype(float)


class RewardRange(Struct):
    """What stands for the [0, 1] of frequentist analyses."""

    low: Scalar
    """The least mean reward."""
    high: Scalar
    noise: Scalar
    """The rewards' sub-Gaussian standard deviation."""
    is_bounded: bool = static()
    """Whether every reward lies in the range, and not just the likely means."""

    @property
    def span(self) -> Scalar:
        return self.high - self.low

    def check_observed(self, name: str, rewards: Numbers) -> None:
        if self.is_bounded and not checks.is_traced(self, rewards):
            low, high = float(self.low), float(self.high)
            rounding = 1e-6 * (high - low)
            demand = f"must lie between {low:g} and {high:g}"
            checks.require(
                name, rewards, lambda x: (x >= low - rounding) & (x <= high + rounding), demand
            )
