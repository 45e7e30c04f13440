"""Randomised least-squares value iteration, with one parameter for each step, state and action."""

import math

import jax.numpy as jnp
from jax.typing import ArrayLike

from itcb_jax.agents.tabular import TabularFrequentist
from itcb_jax.models.mdp.history import EpisodeHistory
from itcb_jax.models.mdp.posterior import MDPPosterior
from itcb_jax.numerics import checks, random
from itcb_jax.numerics.axes import Key, PerPair, PerState, Policy, Scalar, Setting, Step
from itcb_jax.numerics.struct import compiled
from itcb_jax.planning import greedy_policy
from itcb_jax.planning.induction import Backup


class RLSVI(TabularFrequentist[EpisodeHistory], kind="rlsvi"):
    noise_std: Setting | None
    prior_mean: Setting
    prior_count: Setting

    def init(self, key: Key, prior: MDPPosterior, periods: ArrayLike) -> EpisodeHistory:
        return self.empty_history(prior, periods)

    def _noise_std(self, state: EpisodeHistory) -> Scalar:
        if self.noise_std is not None:
            return checks.floats(self.noise_std)
        states, actions, horizon = state.layout.states, state.layout.actions, state.layout.horizon
        episodes = state.episodes.astype(float)
        log_term = math.log(2 * horizon * states * actions) + jnp.log1p(episodes)
        return state.reward_range.span * jnp.sqrt(states * horizon**3 / 2 * log_term)

    def backup(self, key: Key, state: EpisodeHistory) -> Backup:
        """A draw from the Bayesian regression of one step's Q on reward plus next value."""
        layout = state.layout
        dynamics = state.dynamics()
        counts = state.rewards.counts.astype(float)
        mass = counts + self.prior_count
        offsets = (state.rewards.sums.value + self.prior_count * self.prior_mean) / mass
        tables = offsets, counts / mass, self._noise_std(state) / jnp.sqrt(mass)

        def backup(step: Step, values: PerState) -> PerPair:
            offset, weight, std = (layout.pairs_at(table, step) for table in tables)
            noise = random.normal(random.fold_in(key, step), (layout.actions, layout.states)).T
            return offset + weight * dynamics.expect(values, step) + std * noise

        return backup

    @compiled
    def act(self, key: Key, state: EpisodeHistory) -> Policy:
        noise_key, tie_key = random.split(key)
        return greedy_policy(tie_key, state.layout, self.backup(noise_key, state))

    def caveats(self, prior: MDPPosterior) -> list[str]:
        return super().caveats(prior) if self.noise_std is None else []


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
