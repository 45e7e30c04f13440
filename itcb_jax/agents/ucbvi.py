"""UCBVI: value iteration with a bonus."""

from typing import Any, Literal

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from itcb_jax.agents.empirical import EmpiricalMDP
from itcb_jax.agents.logs import checked_period
from itcb_jax.agents.tabular import RewardRange, no_experience, unbounded_rewards
from itcb_jax.agents.ucb import Optimist
from itcb_jax.models.mdp.belief import MDP
from itcb_jax.models.mdp.environment import Trajectory
from itcb_jax.numerics import checks
from itcb_jax.numerics.barrier import materialise
from itcb_jax.numerics.choice import random_argmax
from itcb_jax.numerics.limits import require_fits
from itcb_jax.numerics.struct import Struct, compiled, static
from itcb_jax.planning import induction
from itcb_jax.planning.elimination import expected_values
from itcb_jax.protocols import Belief

Bonus = Literal["hoeffding", "bernstein"]


class UpperValues(Struct):
    experience: EmpiricalMDP
    log_term: Array
    """L."""
    arrivals: Array
    """How often each step ended in each state, [step, state]: the paper's N'."""
    q: Array
    """[step, action, state]."""

    @property
    def belief(self) -> MDP:
        return self.experience.belief


class UCBVI(Optimist, kind="ucbvi"):
    bonus: Bonus
    monotone: bool = static()

    def init(self, key: Array, prior: MDP, periods: ArrayLike) -> UpperValues:
        experience, layout = no_experience("ucbvi", prior), prior.layout
        require_fits("this MDP", "Q for ucbvi", layout.horizon * layout.actions * layout.states)
        events = 5.0 * len(experience.rewards.counts) * layout.horizon
        log_term = jnp.log(events * jnp.asarray(periods, float)) - jnp.log(
            self.resolved(periods).delta
        )
        most = jnp.arange(layout.horizon, 0, -1, dtype=float) * RewardRange.of(prior).high
        q = jnp.broadcast_to(most[:, None, None], (layout.horizon, layout.actions, layout.states))
        arrivals = jnp.zeros((layout.horizon, layout.states), jnp.int32)
        return UpperValues(experience, checks.floats(log_term), arrivals, q)

    @compiled
    def act(self, key: Array, state: UpperValues) -> Array:
        return random_argmax(key, state.q, axis=1)

    def update(self, state: UpperValues, action: Any, outcome: Trajectory) -> UpperValues:
        return self._replanned(state, checked_period(state.belief, None, outcome)[1])

    @compiled
    def _replanned(self, state: UpperValues, outcome: Trajectory) -> UpperValues:
        layout = state.experience.layout
        reached = outcome.states[1 : layout.horizon + 1]
        arrivals = state.arrivals.at[jnp.arange(len(reached)), reached].add(1)
        state = state.replace(experience=state.experience.update(None, outcome), arrivals=arrivals)
        return state.replace(q=induction.action_values(layout, self._backup(state)))

    def _backup(self, state: UpperValues) -> induction.Backup:
        experience, log_term = state.experience, state.log_term
        layout, counts = experience.layout, experience.rewards.counts
        horizon, transitions = layout.horizon, experience.transitions()
        high, span, noise = RewardRange.of(experience.belief)
        inverse = 1 / jnp.maximum(counts, 1).astype(float)
        # The terms that do not depend on the next step's values. The first is for the rewards.
        bonus = noise * jnp.sqrt(2 * log_term * inverse)
        if self.bonus == "hoeffding":
            bonus += 7 * span * horizon * log_term * jnp.sqrt(inverse)
        else:
            bonus += 14 / 3 * span * horizon * log_term * inverse
        rewards = jnp.where(counts > 0, experience.rewards.mean() + self.scale * bonus, jnp.inf)
        rewards, inverse = materialise((rewards, inverse))

        def bernstein(step: Array, gaps: Array, mean_gap: Array) -> Array:
            square = expected_values(layout, transitions, step, gaps**2)
            pairs = layout.states * len(counts)
            error = 1e4 * horizon**3 * pairs * log_term**2 / state.arrivals[step].astype(float)
            errors = expected_values(layout, transitions, step, jnp.minimum(error, horizon**2))
            rate = 8 * layout.at_step(inverse, step)
            variance = jnp.maximum(square - mean_gap**2, 0)
            return jnp.sqrt(rate * log_term * variance) + span * jnp.sqrt(rate * errors)

        def backup(step: Array, values: Array) -> Array:
            gaps = values.max() - values
            mean_gap = expected_values(layout, transitions, step, gaps)
            q = layout.at_step(rewards, step) + (values.max() - mean_gap)
            if self.bonus == "bernstein":
                q += self.scale * bernstein(step, gaps, mean_gap)
            most = state.q[step] if self.monotone else high * (horizon - step).astype(float)
            return jnp.minimum(q, most)

        return backup

    def caveats(self, prior: Belief) -> list[str]:
        return unbounded_rewards(prior)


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
    return UCBVI.create(delta, scale, kind, checks.flag("monotone", monotone))
