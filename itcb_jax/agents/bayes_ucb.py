"""Bayes-UCB."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from itcb_jax.agents.base import Agent, require_model
from itcb_jax.agents.counted import Counted
from itcb_jax.models.bandit import BanditBelief
from itcb_jax.models.bernoulli.bandit import BernoulliBandit
from itcb_jax.numerics import checks
from itcb_jax.numerics.choice import random_argmax
from itcb_jax.numerics.struct import compiled
from itcb_jax.protocols import Belief

_PROVED_POWER = 5


class BayesUCB(Agent, kind="bayes_ucb", revision=2):
    log_power: Any
    scale: Any

    def init(self, key: Array, prior: BanditBelief, periods: ArrayLike) -> Counted:
        require_model("bayes_ucb", prior, isinstance(prior, BanditBelief), "a bandit")
        # Below three periods the logarithm is under 1, and would make the tail exceed 1.
        logarithm = jnp.maximum(jnp.log(checks.positive("periods", periods)), 1)
        return Counted.starting_from(prior, logarithm**-self.log_power)

    def scores(self, state: Counted) -> Array:
        """Each action's upper confidence bound."""
        means = state.belief.action_means()
        quantiles = state.belief.action_quantiles(state.constant / state.period)
        # The first quantile may be minus infinity, and equal quantiles must stay exactly equal.
        scaled = jnp.where(self.scale > 0, self.scale * quantiles, 0)
        return scaled + (1 - self.scale) * means

    @compiled
    def act(self, key: Array, state: Counted) -> Array:
        ranks = state.belief.quantile_ranks(state.constant / state.period, self.scale)
        return random_argmax(key, self.scores(state) if ranks is None else ranks)

    def caveats(self, prior: Belief) -> list[str]:
        is_uniform = isinstance(prior, BernoulliBandit) and np.all(prior.rewards.table.prior == 1)
        if is_uniform or checks.is_traced(self) or self.log_power < _PROVED_POWER:
            return []
        return ["Bayes-UCB's bound is for Bernoulli arms with uniform priors"]

    def posterior(self, state: Counted) -> Belief:
        return state.belief


def bayes_ucb(log_power: float = 0.0, scale: float = 1.0) -> BayesUCB:
    """Choose the highest posterior quantile, of level 1 - 1 / (t log(periods)^c) in period t.

    Kaufmann, Cappé and Garivier, "On Bayesian upper confidence bounds for bandit problems",
    AISTATS 2012. With c = 0 the first level is 0, so all uncertain actions tie in that period.

    Args:
        log_power: c. The paper's experiments use 0. Its bound, which is for Bernoulli arms with
            uniform priors, needs at least 5.
        scale: multiplies each quantile's excess over the mean. Anything but 1 voids the guarantee.
    """
    return BayesUCB(checks.nonnegative("log_power", log_power), checks.nonnegative("scale", scale))
