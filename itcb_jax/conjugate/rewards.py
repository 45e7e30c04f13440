"""True rewards, with one row for each arm or state-action pair."""

import jax.numpy as jnp
import numpy as np
from jax import Array

from itcb_jax.numerics import random
from itcb_jax.numerics.axes import Key, PerVisit, RowValues, VisitIndices
from itcb_jax.numerics.choice import categorical, running_total
from itcb_jax.numerics.struct import Struct, static


class Rewards(Struct):
    """True rewards."""

    mean: RowValues

    def draw(self, key: Key, rows: VisitIndices, successors: Array | None = None) -> PerVisit:
        """The rewards paid in some rows. ``successors`` are the states that those steps led to."""
        raise NotImplementedError

    def variance(self) -> RowValues:
        """The variance of each row's reward."""
        raise NotImplementedError

    @property
    def success(self) -> float | None:
        """The one non-zero reward that is ever paid, if there is only one."""
        return None


class BernoulliRewards(Rewards, kind="bernoulli"):
    """Pays ``scale`` or nothing."""

    scale: float = static(default=1.0)

    def draw(self, key: Key, rows: VisitIndices, successors: Array | None = None) -> PerVisit:
        uniform = random.uniform(key, rows.shape, self.mean.dtype)
        return (uniform * self.scale < self.mean[rows]).astype(self.mean.dtype) * self.scale

    def variance(self) -> RowValues:
        return self.mean * (self.scale - self.mean)

    @property
    def success(self) -> float:
        return self.scale


class GaussianRewards(Rewards, kind="gaussian"):
    """Pays the mean plus noise, of which there may be none."""

    noise_std: Array
    """One number, or one for each row."""

    def draw(self, key: Key, rows: VisitIndices, successors: Array | None = None) -> PerVisit:
        std = self.noise_std[rows] if jnp.ndim(self.noise_std) else self.noise_std
        return self.mean[rows] + std * random.normal(key, rows.shape, self.mean.dtype)

    def variance(self) -> RowValues:
        return jnp.broadcast_to(self.noise_std**2, self.mean.shape)


class BranchRewards(Rewards, kind="by_branch"):
    """Rewards that depend on the next state, in a tabular MDP. Arrays are [branch, row].

    A branch is one way in which a step can go. Several may lead to one state and pay differently.
    """

    successors: Array
    chances: Array
    paid: Rewards
    """What each branch pays, with [branch, row] flattened."""

    def draw(self, key: Key, rows: VisitIndices, successors: Array | None = None) -> PerVisit:
        assert successors is not None
        branch_key, reward_key = random.split(key)
        agrees = self.successors[:, rows] == successors.reshape(1, *rows.shape)
        totals = running_total(jnp.where(agrees, self.chances[:, rows], 0))
        branch = categorical(random.uniform(branch_key, rows.shape, self.mean.dtype), totals)
        return self.paid.draw(reward_key, branch * len(self.mean) + rows)

    def variance(self) -> RowValues:
        means, noise = (
            x.reshape(self.chances.shape) for x in (self.paid.mean, self.paid.variance())
        )
        return (self.chances * (jnp.square(means - self.mean[None]) + noise)).sum(0)

    @property
    def success(self) -> float | None:
        return self.paid.success


def typical_gap(means: np.ndarray, variances: np.ndarray) -> float:
    """The root mean square of the difference between two rows' mean rewards, under a prior."""
    return float(np.sqrt(2 * (means.var() + variances.mean()))) if len(means) > 1 else np.inf
