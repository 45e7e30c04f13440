"""What the frequentist agents for tabular MDPs share."""

from typing import Any, NamedTuple

import jax.numpy as jnp

from itcb_jax.agents.base import require_model
from itcb_jax.agents.empirical import EmpiricalMDP
from itcb_jax.conjugate.reward_beliefs import BetaTable
from itcb_jax.models.mdp.belief import MDP

_DEVIATIONS = 3


class RewardRange(NamedTuple):
    """What stands for the papers' [0, 1]."""

    high: Any
    """The largest mean reward."""
    span: Any
    """The largest less the least."""
    noise: Any
    """The rewards' sub-Gaussian standard deviation."""

    @classmethod
    def of(cls, prior: MDP) -> "RewardRange":
        rewards = prior.rewards
        if isinstance(rewards, BetaTable):
            return cls(rewards.scale, rewards.scale, rewards.scale / 2)
        reach = _DEVIATIONS * jnp.sqrt(rewards.prior_variance)
        low, high = (rewards.prior_mean - reach).min(), (rewards.prior_mean + reach).max()
        return cls(high, high - low, rewards.noise_std)


def no_experience(agent: str, prior: Any) -> EmpiricalMDP:
    needs = "a tabular_mdp prior"
    require_model(agent, prior, isinstance(prior, MDP), needs)
    mend = f"{needs}, which can learn a factored world as world=itcb.flatten(world)"
    require_model(agent, prior, prior.layout.is_tabular, mend)
    return EmpiricalMDP.empty(prior)


def unbounded_rewards(prior: Any) -> list[str]:
    """The caveat for Gaussian rewards."""
    if not isinstance(prior, MDP) or isinstance(prior.rewards, BetaTable):
        return []
    return [
        "Its bound needs bounded rewards, but these are Gaussian: it takes their means to lie "
        f"within {_DEVIATIONS} standard deviations of the prior's"
    ]
