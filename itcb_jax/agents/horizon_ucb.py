"""A UCB whose bonus is the root of the information that the remaining periods could bring."""

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from itcb_jax.agents.base import Agent
from itcb_jax.agents.timed import TimedPosterior
from itcb_jax.capabilities import ARM_NOISE, Capability
from itcb_jax.models.bandit import BanditBelief
from itcb_jax.numerics.axes import Arm, Key
from itcb_jax.numerics.choice import random_argmax
from itcb_jax.numerics.struct import compiled
from itcb_jax.protocols import Belief


class HorizonUCB(Agent[BanditBelief, TimedPosterior, Array, Array], kind="horizon_ucb"):
    def needs(self) -> list[Capability]:
        return [ARM_NOISE]

    def init(self, key: Key, prior: BanditBelief, periods: ArrayLike) -> TimedPosterior:
        self.check_prior(prior)
        return TimedPosterior.starting_from(prior, periods)

    @compiled
    def act(self, key: Key, state: TimedPosterior) -> Arm:
        belief, later = state.belief, jnp.maximum(state.constant - state.period, 0)
        variances = belief.action_variances()
        information = jnp.log1p(later * variances / belief.noise_variances())
        return random_argmax(key, belief.action_means() + jnp.sqrt(variances * information))

    def posterior(self, state: TimedPosterior) -> Belief:
        return state.belief


def horizon_ucb() -> HorizonUCB:
    """Choose the highest posterior mean plus the root of the information still to be had."""
    return HorizonUCB()
