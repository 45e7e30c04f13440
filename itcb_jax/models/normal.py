"""What bandits with a Gaussian posterior and Gaussian noise share."""

from typing import Self

import jax.numpy as jnp
import numpy as np
from jax.scipy.special import ndtri
from jax.typing import ArrayLike

from itcb_jax.conjugate.diagonal_gaussian import DiagonalGaussian
from itcb_jax.conjugate.gaussian import Gaussian, variance_information
from itcb_jax.models.bandit import BanditBelief, BanditEnvironment
from itcb_jax.models.linear.confidence import LinearIntervals
from itcb_jax.numerics.axes import PerArm, Scalar
from itcb_jax.numerics.maximum import normal_maximum_ceiling
from itcb_jax.numerics.resolution import ValueScale
from itcb_jax.protocols import Construction


class NormalBandit[Bandit: BanditEnvironment](BanditBelief[Bandit]):
    gaussian: Gaussian | DiagonalGaussian
    noise_std: Scalar | PerArm
    marginal_family = "normal"

    def divergence(self) -> Scalar:
        return self.gaussian.divergence()

    def as_prior(self) -> Self:
        return self.replace(gaussian=self.gaussian.as_prior())

    def action_quantiles(self, tail: Scalar) -> PerArm:
        std = jnp.sqrt(self.action_variances())
        return self.action_means() - jnp.where(std > 0, ndtri(tail) * std, 0)

    def action_information(self) -> PerArm:
        return variance_information(self.action_variances(), self.noise_std)

    def term_sizes(self) -> PerArm:
        """The size of the terms that each action's mean is a sum of, which sets its rounding."""
        return jnp.abs(self.action_means())

    def confidence_set(
        self, delta: ArrayLike, construction: Construction = "information", scale: ArrayLike = 1.0
    ) -> LinearIntervals:
        return LinearIntervals(
            self.tracking(), *self.checked_confidence(delta, construction, scale)
        )


def best_arm_ceiling(means: PerArm, variances: PerArm) -> Scalar:
    """At least the mean of the best of independent arms.

    Taking the leader's deviation from every arm leaves that mean as it is. It tightens the bound
    once one arm leads, and loosens it before.
    """
    is_leader = jnp.arange(len(means), dtype=jnp.int32) == means.argmax().astype(jnp.int32)
    relative = jnp.where(is_leader, 0, variances + jnp.where(is_leader, variances, 0).sum())
    return jnp.minimum(*(normal_maximum_ceiling(means, x) for x in (variances, relative)))


def independent_scale(
    means: ArrayLike, variances: ArrayLike, terms: ArrayLike, noise_std: ArrayLike
) -> ValueScale:
    """For independent arms, whose means are sums of ``terms`` that large at most."""
    means, stds = np.asarray(means, float), np.sqrt(np.asarray(variances, float))
    size = float(max((np.abs(means) + 2 * stds).max(), np.max(np.asarray(terms))))
    gaps = np.abs(means[1:] - means[0]) + np.hypot(stds[1:], stds[0])
    return ValueScale(
        size, size, float(np.min(np.asarray(noise_std))), gaps.mean() if gaps.size else np.inf
    )
