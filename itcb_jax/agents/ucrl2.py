"""UCRL2 for episodes of a fixed length."""

import functools
import math

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from itcb_jax.agents.optimist import Optimist
from itcb_jax.agents.tabular import TabularFrequentist
from itcb_jax.models.mdp.history import EpisodeHistory
from itcb_jax.models.mdp.policies import Trajectory
from itcb_jax.models.mdp.posterior import MDPPosterior
from itcb_jax.numerics import checks
from itcb_jax.numerics.axes import Key, Policy, Scalar
from itcb_jax.numerics.struct import Struct, compiled
from itcb_jax.planning import greedy_policy
from itcb_jax.planning.bellman import bellman_backup
from itcb_jax.planning.induction import Backup
from itcb_jax.planning.optimism import nested_optimism


class UCRL2State(Struct):
    history: EpisodeHistory
    delta: Scalar


class UCRL2(TabularFrequentist[UCRL2State], Optimist, kind="ucrl2"):
    def init(self, key: Key, prior: MDPPosterior, periods: ArrayLike) -> UCRL2State:
        return UCRL2State(
            self.empty_history(prior), checks.floats(self.settings_for(periods).delta)
        )

    def backup(self, state: UCRL2State) -> Backup:
        """One step of extended value iteration."""
        history = state.history
        layout = state.history.layout
        limits = state.history.reward_range
        counts = history.rewards.counts
        time = 1 + layout.horizon * history.episodes.astype(float)
        log_term = (
            math.log(2 * layout.actions * layout.blocks) + jnp.log(time) - jnp.log(state.delta)
        )
        width = self.scale * jnp.sqrt(14 / jnp.maximum(counts, 1).astype(float))
        bonus = width * limits.noise * jnp.sqrt(math.log(layout.states) + log_term)
        upper = jnp.minimum(history.rewards.mean() + bonus, limits.high)
        rewards = jnp.where(counts > 0, upper, limits.high)
        radii = width * jnp.sqrt(layout.states * log_term)

        # A pair never visited has no mass to keep, so it gets the best value whatever its radius.
        best = functools.partial(nested_optimism, history.dynamics(), radii)
        return bellman_backup(layout, rewards, best)

    @compiled
    def act(self, key: Key, state: UCRL2State) -> Policy:
        return greedy_policy(key, state.history.layout, self.backup(state))

    def update(self, state: UCRL2State, action: Array | None, outcome: Trajectory) -> UCRL2State:
        return state.replace(history=state.history.update(action, outcome))

    def learner_in(self, state: UCRL2State) -> EpisodeHistory:
        return state.history


def ucrl2(delta: float | None = None, scale: float = 1.0) -> UCRL2:
    """Plan with the best rewards and transitions near the empirical ones.

    At step t of the run, a pair with N visits has its reward within sqrt(7 log(2 S A t / delta) /
    (2 N)), and its transitions within sqrt(14 S log(2 A t / delta) / N) in L1. These sets are from
    Jaksch, Ortner and Auer, "Near-optimal regret bounds for reinforcement learning", JMLR 2010.
    This form plans before every episode, by backward induction. With ``by_step``, A counts the
    actions of all steps.

    Args:
        delta: the chance that the bound fails. The default is 1 / periods.
        scale: multiplies both widths. Anything but 1 voids the guarantee.
    """
    return UCRL2.create(delta, scale)
