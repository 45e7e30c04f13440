"""What a semi-bandit asks of each kind of reward table."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from itcb_jax.conjugate.diagonal_gaussian import DiagonalGaussian
from itcb_jax.conjugate.normal_gamma_table import NormalGammaTable
from itcb_jax.conjugate.reward_beliefs import BetaTable, NormalTable, RewardBelief
from itcb_jax.models.bandit import BanditBelief
from itcb_jax.models.bernoulli.bandit import BernoulliBandit
from itcb_jax.models.gaussian.bandit import GaussianBandit
from itcb_jax.models.normal_gamma.bandit import NormalGammaBandit
from itcb_jax.models.semi.space import Chosen
from itcb_jax.numerics.axes import PerArm
from itcb_jax.numerics.elementary import flat_root


def updated(rewards: RewardBelief, chosen: Chosen, paid: PerArm) -> RewardBelief:
    """After an outcome of each chosen row. Rewriting every row is faster than scattering."""
    if isinstance(rewards, BetaTable):
        new = jnp.stack([chosen & (paid > 1 / 2), chosen & (paid < 1 / 2)]).astype(jnp.int32)
        return rewards.replace(table=rewards.table.replace(counts=rewards.table.counts + new))
    if isinstance(rewards, NormalGammaTable):
        seen = chosen.astype(paid.dtype), jnp.where(chosen, rewards.sums.surprise(paid), 0)
        return rewards.replace(sums=rewards.sums.add(rewards.prior.count, *seen))
    excess = rewards.excess.add(jnp.where(chosen, paid - rewards.prior_mean, 0))
    return rewards.replace(counts=rewards.counts + chosen.astype(jnp.int32), excess=excess)


@jax.jit
def replayed(rewards: RewardBelief, chosen: Array, paid: Array) -> RewardBelief:
    return lax.scan(lambda table, seen: (updated(table, *seen), None), rewards, (chosen, paid))[0]


def bandit_of(rewards: RewardBelief) -> BanditBelief:
    """The ordinary bandit with an arm for each row."""
    if isinstance(rewards, BetaTable):
        return BernoulliBandit(rewards)
    if isinstance(rewards, NormalGammaTable):
        return NormalGammaBandit(rewards)
    gaussian = DiagonalGaussian.from_prior(rewards.mean(), flat_root(rewards.variance()))
    return GaussianBandit(gaussian, jnp.broadcast_to(rewards.noise_std, rewards.counts.shape))


def specification(rewards: RewardBelief) -> Any:
    rewards = rewards.as_prior()
    if isinstance(rewards, NormalTable):
        moments = {"mean": rewards.prior_mean, "variance": rewards.prior_variance}
        return moments | {"noise_std": rewards.noise_std}
    if isinstance(rewards, NormalGammaTable):
        return rewards.parameters._asdict()
    return rewards.table.alpha.T
