"""UCBVI: value iteration with a bonus."""

import math
from typing import Literal

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from itcb_jax.agents.optimist import Optimist
from itcb_jax.agents.tabular import TabularFrequentist
from itcb_jax.models.mdp.history import EpisodeHistory
from itcb_jax.models.mdp.policies import Trajectory
from itcb_jax.models.mdp.posterior import MDPPosterior
from itcb_jax.numerics import checks
from itcb_jax.numerics.axes import (
    Key,
    PerPair,
    PerRewardRow,
    PerState,
    Policy,
    Scalar,
    Step,
)
from itcb_jax.numerics.choice import random_argmax
from itcb_jax.numerics.limits import require_fits
from itcb_jax.numerics.struct import Struct, compiled, static
from itcb_jax.planning import action_values
from itcb_jax.planning.induction import Backup

Bonus = Literal["hoeffding", "bernstein"]


class UCBVIState(Struct):
    history: EpisodeHistory
    log_term: Scalar
    """L."""
    arrivals: Array
    """How often each step ended in each state, [step, state]: the paper's N'."""
    q: Array
    """[step, action, state]."""


class UCBVI(TabularFrequentist[UCBVIState], Optimist, kind="ucbvi"):
    bonus: Bonus
    monotone: bool = static()

    def init(self, key: Key, prior: MDPPosterior, periods: ArrayLike) -> UCBVIState:
        history = self.empty_history(prior, periods)
        shape = prior.horizon, prior.actions, prior.states
        require_fits("this MDP", "Q for ucbvi", math.prod(shape))
        events = 5.0 * prior.layout.reward_rows * prior.horizon * jnp.asarray(periods, float)
        log_term = checks.floats(jnp.log(events) - jnp.log(self.settings_for(periods).delta))
        most = jnp.arange(prior.horizon, 0, -1, dtype=float) * history.reward_range.high
        q = jnp.broadcast_to(most[:, None, None], shape)
        arrivals = jnp.zeros((prior.horizon, prior.states), jnp.int32)
        return UCBVIState(history, log_term, arrivals, q)

    @compiled
    def act(self, key: Key, state: UCBVIState) -> Policy:
        return random_argmax(key, state.q, axis=1)

    def update(self, state: UCBVIState, action: Array | None, outcome: Trajectory) -> UCBVIState:
        return self._replanned(state, self.checked_period(state, None, outcome)[1])

    def learner_in(self, state: UCBVIState) -> EpisodeHistory:
        return state.history

    @compiled
    def _replanned(self, state: UCBVIState, outcome: Trajectory) -> UCBVIState:
        reached = outcome.states[1 : len(state.arrivals) + 1]
        arrivals = state.arrivals.at[jnp.arange(len(reached)), reached].add(1)
        state = state.replace(history=state.history.update(None, outcome), arrivals=arrivals)
        q = action_values(state.history.layout, self.backup(state))
        return state.replace(q=q.swapaxes(1, 2))

    def backup(self, state: UCBVIState) -> Backup:
        """Q = min(reward + bonus + E[V], the cap)."""
        history = state.history
        layout = state.history.layout
        dynamics = history.dynamics()
        rewards = self._upper_rewards(state)
        rates = 8 / jnp.maximum(history.rewards.counts, 1).astype(float)

        def backup(step: Step, values: PerState) -> PerPair:
            gaps = values - values.max()
            mean_gap = dynamics.expect(gaps, step)
            q = layout.pairs_at(rewards, step) + mean_gap
            if self.bonus == "bernstein":
                variance = jnp.maximum(dynamics.expect(gaps**2, step) - mean_gap**2, 0)
                errors = dynamics.expect(_squared_errors(state, step), step)
                rate = layout.pairs_at(rates, step)
                for_errors = history.reward_range.span * jnp.sqrt(rate * errors)
                q += self.scale * (jnp.sqrt(rate * state.log_term * variance) + for_errors)
            remaining = (layout.horizon - step).astype(float)
            cap = state.q[step].T if self.monotone else history.reward_range.high * remaining
            return jnp.minimum(q + values.max(), cap)

        return backup

    def _upper_rewards(self, state: UCBVIState) -> PerRewardRow:
        """Each pair's mean reward, plus the parts of its bonus that do not depend on the values."""
        rewards = state.history.rewards
        limits = state.history.reward_range
        inverse = 1 / jnp.maximum(rewards.counts, 1).astype(float)
        factor = 7 * jnp.sqrt(inverse) if self.bonus == "hoeffding" else 14 / 3 * inverse
        for_rewards = limits.noise * jnp.sqrt(2 * state.log_term * inverse)
        for_moves = factor * limits.span * state.history.layout.horizon * state.log_term
        upper = rewards.mean() + self.scale * (for_rewards + for_moves)
        return jnp.where(rewards.counts > 0, upper, jnp.inf)


def _squared_errors(state: UCBVIState, step: Step) -> PerState:
    """A bound on the square of each next state's error in value, for rewards in [0, 1]."""
    layout = state.history.layout
    size = 1e4 * layout.horizon**3 * layout.states * layout.reward_rows * state.log_term**2
    return jnp.minimum(size / state.arrivals[step].astype(float), layout.horizon**2)


def ucbvi(
    bonus: Bonus = "bernstein",
    delta: float | None = None,
    scale: float = 1.0,
    monotone: bool = True,
) -> UCBVI:
    """Plan in the empirical MDP, with a bonus b added to each pair that has N visits.

    From Azar, Osband and Munos, "Minimax regret bounds for reinforcement learning", ICML 2017,
    with L = log(5 S A T / delta) for T steps in all::

        hoeffding  b = 7 H L / sqrt(N)
        bernstein  b = sqrt(8 L Var[V(y)] / N) + 14 H L / (3 N)
                       + sqrt(8 E[min(100^2 H^3 S^2 A L^2 / N'(y), H^2)] / N)

    The next state y has its observed frequencies, and N'(y) counts the episodes that were in y at
    the next step. The paper knows the rewards: here they are estimated, and b gains Hoeffding's
    sqrt(L / (2 N)). Q is capped by the steps that remain, where the paper has H. With ``by_step``,
    S A counts the pairs of all steps.

    Args:
        bonus: which of the two.
        delta: the chance that the bound fails. The default is 1 / periods.
        scale: multiplies every bonus. Anything but 1 voids the guarantee.
        monotone: whether Q never rises between episodes, as in the paper. With a small ``scale``,
            False lets an unlucky estimate recover.
    """
    kind = checks.one_of("bonus", bonus, "hoeffding", "bernstein")
    return UCBVI.create(delta, scale, bonus=kind, monotone=checks.flag("monotone", monotone))
