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
    PerStepPair,
    Policy,
    Scalar,
    Step,
)
from itcb_jax.numerics.choice import random_argmax
from itcb_jax.numerics.limits import require_fits
from itcb_jax.numerics.struct import Struct, compiled, static
from itcb_jax.planning import Transitions, action_values
from itcb_jax.planning.induction import Backup

Bonus = Literal["hoeffding", "bernstein"]


class UCBVIState(Struct):
    history: EpisodeHistory
    log_term: Scalar
    """L."""
    arrivals: Array
    """How often each step ended in each state, [step, state]: the paper's N'."""
    q: PerStepPair


class UCBVI(TabularFrequentist[UCBVIState], Optimist, kind="ucbvi"):
    bonus: Bonus
    monotone: bool = static()

    def init(self, key: Key, prior: MDPPosterior, periods: ArrayLike) -> UCBVIState:
        history = self.empty_history(prior)
        shape = prior.horizon, prior.states, prior.actions
        require_fits("this MDP", "Q for ucbvi", math.prod(shape))
        events = 5.0 * prior.layout.reward_rows * prior.horizon * jnp.asarray(periods, float)
        log_term = checks.floats(jnp.log(events) - jnp.log(self.settings_for(periods).delta))
        most = jnp.arange(prior.horizon, 0, -1, dtype=float) * history.reward_range.high
        q = jnp.broadcast_to(most[:, None, None], shape)
        return UCBVIState(history, log_term, jnp.zeros(shape[:2], jnp.int32), q)

    @compiled
    def act(self, key: Key, state: UCBVIState) -> Policy:
        return random_argmax(key, state.q, axis=-1)

    def update(self, state: UCBVIState, action: Array | None, outcome: Trajectory) -> UCBVIState:
        return self._replanned(state, self.checked_period(state, None, outcome)[1])

    def learner_in(self, state: UCBVIState) -> EpisodeHistory:
        return state.history

    @compiled
    def _replanned(self, state: UCBVIState, outcome: Trajectory) -> UCBVIState:
        reached = outcome.states[1 : len(state.arrivals) + 1]
        arrivals = state.arrivals.at[jnp.arange(len(reached)), reached].add(1)
        state = state.replace(history=state.history.update(None, outcome), arrivals=arrivals)
        return state.replace(q=action_values(state.history.layout, self.backup(state)))

    def backup(self, state: UCBVIState) -> Backup:
        """Q = min(reward + bonus + E[V], the cap)."""
        history = state.history
        layout = state.history.layout
        dynamics = history.dynamics()
        rewards = self._upper_rewards(state)

        def backup(step: Step, values: PerState) -> PerPair:
            q = layout.pairs_at(rewards, step) + dynamics.expect(values - values.max(), step)
            if self.bonus == "bernstein":
                q += self.scale * _variance_bonus(state, dynamics, values, step)
            remaining = (layout.horizon - step).astype(float)
            cap = state.q[step] if self.monotone else history.reward_range.high * remaining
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


def _variance_bonus(
    state: UCBVIState, dynamics: Transitions, values: PerState, step: Step
) -> PerPair:
    """Bernstein's first and last terms: for the values' variance, and for their own errors."""
    history = state.history
    layout = state.history.layout
    log_term = state.log_term
    gaps = values - values.max()
    variance = jnp.maximum(dynamics.expect(gaps**2, step) - dynamics.expect(gaps, step) ** 2, 0)
    size = 1e4 * layout.horizon**3 * layout.states * layout.reward_rows
    error = jnp.minimum(size * log_term**2 / state.arrivals[step].astype(float), layout.horizon**2)
    rate = 8 / jnp.maximum(layout.pairs_at(history.rewards.counts, step), 1).astype(float)
    for_errors = history.reward_range.span * jnp.sqrt(rate * dynamics.expect(error, step))
    return jnp.sqrt(rate * log_term * variance) + for_errors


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
