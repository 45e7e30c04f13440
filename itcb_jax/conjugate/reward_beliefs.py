"""Beliefs about mean rewards, with one row for each arm or state-action pair."""

from collections.abc import Callable
from typing import Any, Self

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.scipy.special import ndtri

from itcb_jax.conjugate.counts import counts_met
from itcb_jax.conjugate.dirichlet import DirichletTable
from itcb_jax.conjugate.gaussian import variance_information
from itcb_jax.conjugate.normal_gamma_table import NormalGammaTable
from itcb_jax.conjugate.rewards import BernoulliRewards, GaussianRewards, Rewards, typical_gap
from itcb_jax.conjugate.tally import RANGE_DEVIATIONS, RewardRange
from itcb_jax.numerics import checks, gamma, random
from itcb_jax.numerics.axes import (
    Key,
    Margins,
    Numbers,
    PathIndices,
    PathValues,
    PerVisit,
    RowFlags,
    RowValues,
    RowVisits,
    Scalar,
    Setting,
    VisitIndices,
)
from itcb_jax.numerics.beta_quantile import beta_upper_logit, beta_upper_quantile
from itcb_jax.numerics.compensated import CompensatedSum, row_sums
from itcb_jax.numerics.resolution import ValueScale
from itcb_jax.numerics.struct import Struct, static

# Quantiles within 1e-15 of the ceiling tie, in either precision.
_LAST_LOGIT = 34.5


class BetaTable(Struct):
    """Beta beliefs about Bernoulli rewards that pay ``scale`` or nothing."""

    table: DirichletTable
    """Category 0 counts successes, and 1 failures."""
    scale: float = static(default=1.0)
    has_variances = True

    def specification(self, arranged: Callable[[Any], Any]) -> dict[str, Any]:
        """A constructor's arguments for it. ``arranged`` gives an array of rows its users' shape."""
        return {"reward_prior": arranged(self.as_prior().table.alpha), "reward_scale": self.scale}

    @property
    def ceiling(self) -> float:
        return self.scale

    def as_prior(self) -> Self:
        return self.replace(table=self.table.as_prior())

    def value_scale(self) -> ValueScale:
        """For one reward. A draw's chance is rounded as a number near 1 is, however small it is."""
        alpha = np.asarray(self.table.prior, float) + np.asarray(self.table.counts)
        mass = alpha.sum(0)
        chances = alpha[0] / alpha.sum(0)
        total = chances * (1 - chances)
        noise = np.sqrt((total * mass / (mass + 1)).min(initial=1 / 4, where=total > 0))
        gap = typical_gap(chances, total / (mass + 1))
        return ValueScale(self.scale, self.scale, self.scale * noise, self.scale * gap)

    def take(self, rows: VisitIndices) -> Self:
        return self.replace(table=self.table.take(rows))

    def mean(self) -> RowValues:
        return self.scale * self.table.mean()[0]

    def variance(self) -> RowValues:
        return self.scale**2 * self.table.mean().prod(0) / (self.table.alpha.sum(0) + 1)

    def variance_proxy(self) -> RowValues:
        """A sub-Gaussian variance of each mean reward."""
        proxy = self.scale**2 / (4 * (self.table.alpha.sum(0) + 1))
        return jnp.where(self.table.is_known(), 0, proxy)

    def information(self) -> RowValues:
        """The information in each row's next reward."""
        return self.table.information()

    def range(self) -> RewardRange:
        low, high = checks.floats(0), checks.floats(self.scale)
        return RewardRange(low, high, noise=checks.floats(self.scale / 2), is_bounded=True)

    def is_cold(self, horizon: int) -> RowFlags:
        return self.table.is_cold(horizon)

    def with_means(self, mean: RowValues) -> BernoulliRewards:
        return BernoulliRewards(mean, self.scale)

    def sample(self, key: Key) -> BernoulliRewards:
        return self.with_means(self.scale * self.table.sample(key)[0])

    def sample_means(self, key: Key, count: int) -> Array:
        """[draw, row]."""
        alpha = jnp.repeat(self.table.alpha[:, None], count, 1)
        return self.scale * gamma.dirichlet(key, alpha)[0]

    def _categories(self, rewards: PerVisit) -> VisitIndices:
        return (rewards < self.scale / 2).astype(jnp.int32)

    def update(self, rows: VisitIndices, rewards: PerVisit) -> Self:
        return self.replace(table=self.table.update(rows, self._categories(rewards)))

    def update_where(self, is_seen: RowFlags, rewards: RowValues) -> Self:
        """After one reward in each of many rows. Rewriting every row is faster than scattering."""
        is_success = self._categories(rewards) == 0
        new = jnp.stack([is_seen & is_success, is_seen & ~is_success]).astype(jnp.int32)
        return self.replace(table=self.table.replace(counts=self.table.counts + new))

    def path_information(self, rows: PathIndices, rewards: PathValues) -> Scalar:
        return self.table.path_information(rows, self._categories(rewards))

    def divergence(self) -> Scalar:
        return self.table.divergence()

    def upper_quantile(self, tail: Scalar) -> RowValues:
        """The value that each row's mean reward exceeds with probability ``tail``."""
        successes, failures = self.table.alpha
        return self.scale * beta_upper_quantile(successes, failures, tail)

    def bonus_and_shortfall(self, tail: Scalar, scale: Setting) -> Margins:
        """[2, row]: ``scale`` times the quantile's excess over the mean, and the ceiling less their sum.

        Untried rows have quantiles within rounding of the ceiling. Only the shortfalls tell them apart.
        """
        successes, failures = self.table.alpha
        logit = beta_upper_logit(successes, failures, tail)
        mean, rest = self.table.mean()
        gap = jnp.where(logit < _LAST_LOGIT, lax.logistic(-logit), 0)
        bonus = scale * (lax.logistic(logit) - mean)
        return self.scale * jnp.stack([bonus, scale * gap + (1 - scale) * rest])

    def information_width(self, rate: Scalar, horizon: int) -> RowValues:
        """Gamma_R sqrt(I^min) of Lemma 10, or infinity for a cold row."""
        width = self.scale * rate * jnp.sqrt(self.table.min_information(horizon))
        return jnp.where(self.table.is_cold(horizon), jnp.inf, width)

    def explains(self, rewards: Any) -> Any:
        """Whether each reward is possible. A float32 run pays the scale as rounded."""
        return (rewards == 0) | (abs(rewards - self.scale) <= 1e-7 * self.scale)

    def check_observed(self, name: str, rewards: Numbers) -> None:
        demand = f"must be 0 or {self.scale:g} under a Beta prior"
        checks.require(name, rewards, self.explains, demand)

    def check_world(self, rewards: Rewards) -> None:
        if rewards.success != self.scale:
            raise ValueError(
                f"the prior expects rewards of 0 or {self.scale:g}, but the world pays others: "
                "give the prior Gaussian rewards, or use itcb.worlds.default_prior(world)"
            )


class NormalTable(Struct):
    """Independent normal beliefs about mean rewards, observed with known Gaussian noise."""

    prior_mean: RowValues
    prior_variance: RowValues
    noise_std: Scalar
    counts: RowVisits
    excess: CompensatedSum
    """The sum of each row's rewards, less the prior mean each time."""
    has_variances = True

    def specification(self, arranged: Callable[[Any], Any]) -> dict[str, Any]:
        known = self.as_prior()
        moments = {"mean": arranged(known.prior_mean), "variance": arranged(known.prior_variance)}
        return {"reward_prior": moments | {"noise_std": self.noise_std}}

    @classmethod
    def from_prior(cls, mean: RowValues, std: RowValues, noise_std: Setting) -> Self:
        mean, variance, noise_std = map(checks.floats, (mean, std**2, noise_std))
        nothing = CompensatedSum.starting_at(checks.zeros_like(mean))
        return cls(mean, variance, noise_std, checks.zeros_like(mean, np.int32), nothing)

    @property
    def ceiling(self) -> float:
        return jnp.inf

    def as_prior(self) -> Self:
        if checks.is_traced(self) or np.any(np.asarray(self.counts)):
            nothing = CompensatedSum.starting_at(jnp.zeros_like(self.prior_mean))
            counts = jnp.zeros_like(self.counts)
            return type(self)(self.mean(), self.variance(), self.noise_std, counts, nothing)
        return self

    def value_scale(self) -> ValueScale:
        """For one reward."""
        known = self.as_prior()
        means, variances = (np.asarray(x, float) for x in (known.prior_mean, known.prior_variance))
        size = float((np.abs(means) + 2 * np.sqrt(variances)).max())
        return ValueScale(size, size, float(known.noise_std), typical_gap(means, variances))

    def take(self, rows: VisitIndices) -> Self:
        excess = CompensatedSum(self.excess.value[rows], self.excess.residual[rows])
        mean, variance = self.prior_mean[rows], self.prior_variance[rows]
        return type(self)(mean, variance, self.noise_std, self.counts[rows], excess)

    def _variance_after(self, counts: RowVisits | int) -> RowValues:
        seen = jnp.asarray(counts, self.prior_variance.dtype)
        return self.prior_variance / (1 + self.prior_variance / self.noise_std**2 * seen)

    def variance(self) -> RowValues:
        return self._variance_after(self.counts)

    def mean(self) -> RowValues:
        return self.prior_mean + self.variance() / self.noise_std**2 * self.excess.value

    def variance_proxy(self) -> RowValues:
        return self.variance()

    def information(self) -> RowValues:
        return variance_information(self.variance(), self.noise_std)

    def range(self) -> RewardRange:
        reach = RANGE_DEVIATIONS * jnp.sqrt(self.prior_variance)
        low, high = (self.prior_mean - reach).min(), (self.prior_mean + reach).max()
        return RewardRange(low, high, self.noise_std, is_bounded=False)

    def is_cold(self, horizon: int) -> RowFlags:
        return jnp.zeros(self.counts.shape, bool)

    def with_means(self, mean: RowValues) -> GaussianRewards:
        return GaussianRewards(mean, self.noise_std)

    def sample(self, key: Key) -> GaussianRewards:
        noise = random.normal(key, self.counts.shape, self.prior_mean.dtype)
        return self.with_means(self.mean() + jnp.sqrt(self.variance()) * noise)

    def sample_means(self, key: Key, count: int) -> Array:
        noise = random.normal(key, (count, *self.counts.shape), self.prior_mean.dtype)
        return self.mean()[None] + jnp.sqrt(self.variance())[None] * noise

    def update(self, rows: VisitIndices, rewards: PerVisit) -> Self:
        excess = row_sums(len(self.counts), rows, rewards - self.prior_mean[rows])
        return self.replace(counts=self.counts.at[rows].add(1), excess=self.excess.add(excess))

    def update_where(self, is_seen: RowFlags, rewards: RowValues) -> Self:
        excess = self.excess.add(jnp.where(is_seen, rewards - self.prior_mean, 0))
        return self.replace(counts=self.counts + is_seen.astype(jnp.int32), excess=excess)

    def path_information(self, rows: PathIndices, rewards: PathValues) -> Scalar:
        met = counts_met(self.counts[None], rows, jnp.zeros_like(rows))[0]
        before = self.take(rows)._variance_after(met)
        return variance_information(before, self.noise_std).sum()

    def divergence(self) -> Scalar:
        precision = self.prior_variance * self.counts.astype(float) / self.noise_std**2
        scaled = self.excess.value / self.noise_std**2 / (1 + precision)
        spread = jnp.log1p(precision) - precision / (1 + precision)
        return (spread + self.prior_variance * scaled**2).sum() / 2

    def upper_quantile(self, tail: Scalar) -> RowValues:
        std = jnp.sqrt(self.variance())
        return self.mean() - jnp.where(std > 0, ndtri(tail) * std, 0)

    def information_width(self, rate: Scalar, horizon: int) -> RowValues:
        """Gamma sqrt(I^min), with each row's Gamma found as in Lemma 5.

        The Chernoff width is ``rate`` sqrt(variance / 12). Variance over I^min is largest under
        the prior, so that ratio serves for every period.
        """
        least, first = (
            variance_information(self._variance_after(counts + horizon - 1), self.noise_std)
            for counts in (self.counts, 0)
        )
        return rate * jnp.sqrt(self.prior_variance / 12 * least / jnp.where(first > 0, first, 1))

    def explains(self, rewards: Any) -> Any:
        return jnp.isfinite(rewards)

    def check_observed(self, name: str, rewards: Numbers) -> None:
        """Any finite reward is possible."""

    def check_world(self, rewards: Rewards) -> None:
        """Any rewards can be treated as Gaussian."""


RewardBelief = BetaTable | NormalTable | NormalGammaTable
