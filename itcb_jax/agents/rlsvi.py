"""Randomised least-squares value iteration, with one parameter for each step, state and action."""

import math
from typing import Any

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from itcb_jax.agents.base import Agent
from itcb_jax.agents.empirical import EmpiricalMDP
from itcb_jax.agents.tabular import RewardRange, no_experience, unbounded_rewards
from itcb_jax.models.mdp.belief import MDP
from itcb_jax.numerics import checks, random
from itcb_jax.numerics.barrier import materialise
from itcb_jax.numerics.struct import compiled
from itcb_jax.planning import induction
from itcb_jax.planning.elimination import expected_values
from itcb_jax.protocols import Belief


class RLSVI(Agent, kind="rlsvi"):
    noise_std: Any
    prior_mean: Any
    prior_count: Any

    def init(self, key: Array, prior: MDP, periods: ArrayLike) -> EmpiricalMDP:
        return no_experience("rlsvi", prior)

    def _noise_std(self, state: EmpiricalMDP) -> Array:
        if self.noise_std is not None:
            return self.noise_std
        states, actions, horizon = state.layout.states, state.layout.actions, state.layout.horizon
        log_term = math.log(2 * horizon * states * actions) + jnp.log1p(
            state.episodes.astype(float)
        )
        return RewardRange.of(state.belief).span * jnp.sqrt(states * horizon**3 / 2 * log_term)

    def backup(self, key: Array, state: EmpiricalMDP) -> induction.Backup:
        """A draw from the Bayesian regression of one step's Q on reward plus next value."""
        layout, transitions = state.layout, state.transitions()
        counts = state.rewards.counts.astype(float)
        mass = counts + self.prior_count
        offsets = (state.rewards.sums.value + self.prior_count * self.prior_mean) / mass
        tables = materialise((offsets, counts / mass, self._noise_std(state) / jnp.sqrt(mass)))

        def backup(step: Array, values: Array) -> Array:
            offset, weight, std = (layout.at_step(table, step) for table in tables)
            noise = random.normal(random.fold_in(key, step), std.shape)
            return (
                offset + weight * expected_values(layout, transitions, step, values) + std * noise
            )

        return backup

    @compiled
    def act(self, key: Array, state: EmpiricalMDP) -> Array:
        noise_key, tie_key = random.split(key)
        return induction.greedy_policy(tie_key, state.layout, self.backup(noise_key, state))

    def caveats(self, prior: Belief) -> list[str]:
        return unbounded_rewards(prior) if self.noise_std is None else []


def rlsvi(
    noise_std: float | None = None, prior_mean: float = 0.0, prior_count: float = 1.0
) -> RLSVI:
    """Act greedily on values fitted to the data with Gaussian noise added.

    Going back through the steps, a pair with N visits draws its Q from a normal distribution. The
    mean averages its N targets, reward plus next value, with ``prior_count`` of ``prior_mean``.
    The variance is beta / (N + ``prior_count``). The defaults are those of Russo, "Worst-case
    regret bounds for exploration via randomized value functions", NeurIPS 2019, and other settings
    void its guarantee. That paper keeps each step's data apart, as ``by_step`` does; otherwise all
    steps share it.

    Args:
        noise_std: sqrt(beta). In episode k the default beta is S H^3 log(2 H S A k) / 2, which is
            far more noise than practice needs.
        prior_mean: the prior mean of every Q.
        prior_count: how many visits the prior is worth: beta over its variance.
    """
    return RLSVI(
        None if noise_std is None else checks.nonnegative("noise_std", noise_std),
        checks.finite("prior_mean", prior_mean, 0),
        checks.positive("prior_count", prior_count),
    )
