"""Confidence sets around MDPs, and planning with the best member of each."""

import math
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from itcb_jax.conjugate.dirichlet import DirichletTable, refreshed
from itcb_jax.conjugate.reward_beliefs import BetaTable, RewardBelief
from itcb_jax.models.mdp.environment import MDPEnvironment, Trajectory
from itcb_jax.models.rates import Rates, factored_rates, tabular_rates
from itcb_jax.numerics.struct import compiled
from itcb_jax.planning import induction
from itcb_jax.planning.elimination import expected_values, total_rewards
from itcb_jax.planning.layout import Layout
from itcb_jax.planning.optimism import fixed_value_deviation, nested_optimism
from itcb_jax.protocols import Belief, ConfidenceSet, Construction

if TYPE_CHECKING:
    from itcb_jax.models.mdp.belief import MDP


class Parts(NamedTuple):
    """Arrays shaped as an environment's are. A transition width has no axis of next states."""

    rewards: Any
    transitions: Any


def table_rows(layout: Layout) -> tuple[int, int]:
    """D_R and D_P: the rows of all reward factors, and of all transition factors."""
    rewards, transitions = map(layout.offsets, (layout.reward_scopes, layout.transition_scopes))
    return rewards[-1] * layout.blocks, transitions[-1] * layout.blocks


def mdp_rates(belief: "MDP", delta: ArrayLike) -> Rates:
    """The paper's constants for this MDP, for rewards in [0, 1]."""
    layout = belief.layout
    if not belief.factored:
        return tabular_rates(layout.states, layout.actions, layout.horizon, delta)
    factors = len(layout.reward_scopes), len(layout.state_sizes)
    return factored_rates(
        *factors, max(layout.sizes), sum(table_rows(layout)), layout.horizon, delta
    )


class MDPConfidenceSet(ConfidenceSet):
    """Holds one bonus for each row of each table. Subclasses say what the transitions' means."""

    delta: Array
    construction: Construction
    scale: Array
    reward_bonus: Array
    reward_shortfall: Array | None
    """For a tight set around Beta rewards: how far each bound lies below the ceiling."""
    transition_bonus: Array
    transition_means: Array

    @property
    def layout(self) -> Layout:
        return self.belief.layout

    @property
    def centre(self) -> Parts:
        """The posterior means."""
        mean = self.belief.mean_environment()
        return Parts(mean.rewards, mean.transitions)

    @property
    def width(self) -> Parts:
        """How far from the centre each row may lie. It is infinite for a cold row."""
        transitions = self.layout.transition_arrays(self.transition_bonus)
        return Parts(self.layout.reward_arrays(self.reward_bonus), transitions)

    @property
    def vacuous_width(self) -> float:
        """A transition width from which on a row is not constrained."""
        raise NotImplementedError

    def log_term(self) -> Array:
        """Each constraint of a tight set fails with probability exp(-log_term)."""
        raise NotImplementedError

    def transition_bonus_of(self, table: DirichletTable) -> Array:
        raise NotImplementedError

    def best_expectation(self, centre: Array, step: Array, values: Array) -> Array:
        """The highest expectation of ``values`` that the set allows, [action, state]."""
        raise NotImplementedError

    def contains_transitions(self, environment: MDPEnvironment) -> Array:
        raise NotImplementedError

    def reward_margins_of(self, table: RewardBelief) -> Array:
        """[1 or 2, row]: the bonus, and the shortfall if this set has one."""
        if self.construction == "information":
            rate = self.scale * mdp_rates(self.belief, self.delta).reward
            return table.information_width(rate, self.layout.horizon)[None]
        tail = jnp.exp(-self.log_term())
        if isinstance(table, BetaTable):
            return table.bonus_and_shortfall(tail, self.scale)
        return self.scale * (table.upper_quantile(tail) - table.mean())[None]

    def with_reward_margins(self, margins: Array) -> Self:
        shortfall = margins[1] if len(margins) == 2 else None
        return self.replace(reward_bonus=margins[0], reward_shortfall=shortfall)

    def paper_bonus(self, table: DirichletTable) -> Array:
        """Gamma_P sqrt(I^min), or infinity for a cold row."""
        horizon, rate = self.layout.horizon, mdp_rates(self.belief, self.delta).transition
        bonus = self.scale * rate * jnp.sqrt(table.min_information(horizon))
        return jnp.where(table.is_cold(horizon), jnp.inf, bonus)

    def _backup(self, rewards: Array) -> induction.Backup:
        expectation = partial(self.best_expectation, self.transition_means)
        future = partial(induction.future_values, self.layout, expectation)
        return lambda step, values: total_rewards(self.layout, rewards, step) + future(step, values)

    def _upper_rewards(self) -> Array:
        rewards = self.belief.rewards
        return jnp.minimum(rewards.mean() + self.reward_bonus, rewards.ceiling)

    def optimistic_values(self) -> Array:
        """An upper bound on the optimal Q of every member, [horizon, state, action]."""
        backup = self._backup(self._upper_rewards())
        return induction.action_values(self.layout, backup).swapaxes(1, 2)

    def optimistic_action(self, key: Array) -> Array:
        if self.reward_shortfall is None:
            return induction.greedy_policy(key, self.layout, self._backup(self._upper_rewards()))
        # Measured down from the best reward and value, nearly equal bounds keep their order.
        backup = self._backup(-jnp.maximum(self.reward_shortfall, 0))
        return induction.greedy_policy(
            key, self.layout, lambda step, values: backup(step, values - values.max())
        )

    def contains(self, environment: MDPEnvironment) -> Array:
        if environment.layout != self.layout:
            raise ValueError(
                "the environment's sizes and scopes must be those of the confidence set"
            )
        excess = environment.reward_table.mean - self.belief.rewards.mean()
        deviation = excess if self.construction == "tight" else jnp.abs(excess)
        return jnp.all(deviation <= self.reward_bonus) & self.contains_transitions(environment)

    def update(self, action: Any, outcome: Trajectory) -> Self:
        belief, visits = self.belief.update(action, outcome), self.belief.visits(outcome)
        margins = jnp.stack(jax.tree.leaves([self.reward_bonus, self.reward_shortfall]))
        margins = refreshed(margins, belief.rewards, visits.reward_rows, self.reward_margins_of)
        transitions = belief.transitions, visits.transition_rows
        return self.with_reward_margins(margins).replace(
            belief=belief,
            transition_bonus=refreshed(
                self.transition_bonus, *transitions, self.transition_bonus_of
            ),
            transition_means=refreshed(self.transition_means, *transitions, DirichletTable.mean),
        )


class _TabularSet(MDPConfidenceSet):
    """Constrains the expectation of one value function for each step."""

    def expectation(self, centre: Array, step: Array, values: Array) -> tuple[Array, Array]:
        """The expectation of ``values`` under ``centre``, and how far the true one may be."""
        raise NotImplementedError

    def best_expectation(self, centre: Array, step: Array, values: Array) -> Array:
        expected, bonus = self.expectation(centre, step, values)
        return jnp.minimum(expected + bonus, values.max())

    def deviations(self, environment: MDPEnvironment, q: Array) -> tuple[Array, Array]:
        """For the values that follow each step of ``q``: true less centre, and the bonus."""
        centre = self.transition_means

        def at(now: tuple[Array, Array]) -> tuple[Array, Array]:
            # The difference is exactly 0 where the transition is known, and so is the bonus.
            difference = expected_values(self.layout, environment.transition_table - centre, *now)
            return difference, self.expectation(centre, *now)[1]

        following = jnp.concatenate([q[1:].max(2), jnp.zeros_like(q[:1, :, 0])])
        return jax.lax.map(at, (jnp.arange(self.layout.horizon), following))


class TabularInformationSet(_TabularSet):
    """The paper's set (6): ``width.transitions`` bounds each row's error in expected value.

    Its unit is ``reward_scale``, or for Gaussian rewards the values' span over the horizon.
    """

    @property
    def vacuous_width(self) -> float:
        return self.layout.horizon

    def transition_bonus_of(self, table: DirichletTable) -> Array:
        return self.paper_bonus(table)

    def expectation(self, centre: Array, step: Array, values: Array) -> tuple[Array, Array]:
        # Gamma_P holds the horizon as a bound on the values' span. Gaussian rewards have none.
        rewards, bonus = self.belief.rewards, self.layout.at_step(self.transition_bonus, step)
        span = (values.max() - values.min()) / self.layout.horizon
        unit = rewards.scale if isinstance(rewards, BetaTable) else span
        bonus = jnp.where(jnp.isinf(bonus), bonus, unit * bonus)
        return expected_values(self.layout, centre, step, values), bonus

    def contains_transitions(self, environment: MDPEnvironment) -> Array:
        difference, bonus = self.deviations(environment, environment.action_values())
        return jnp.all(jnp.abs(difference) <= bonus)


class TabularTightSet(_TabularSet):
    """Bounds rewards, and the expectation of the optimistic values, from above only.

    ``width.transitions`` is Hoeffding's bonus for values of span 1. Bernstein's may be less.
    """

    @property
    def vacuous_width(self) -> float:
        return 1

    def log_term(self) -> Array:
        layout = self.layout
        events = layout.states * layout.actions * (layout.horizon + layout.blocks)
        return math.log(2 * events) - jnp.log(self.delta)

    def transition_bonus_of(self, table: DirichletTable) -> Array:
        return self.scale * jnp.sqrt(self.log_term() / (2 * (table.alpha.sum(0) + 1)))

    def expectation(self, centre: Array, step: Array, values: Array) -> tuple[Array, Array]:
        layout, masses = self.layout, self.belief.transitions.alpha.sum(0)
        mass = layout.at_step(masses, step)
        expected, bonus = fixed_value_deviation(layout, centre, mass, self.log_term(), step, values)
        return expected, self.scale * bonus

    def contains_transitions(self, environment: MDPEnvironment) -> Array:
        q = self.optimistic_values()
        difference, bonus = self.deviations(environment, q - q.max((1, 2), keepdims=True))
        return jnp.all(difference <= bonus)


class FactoredSet(MDPConfidenceSet):
    """Each transition row lies in an L1 ball, whose radius is ``width.transitions``."""

    @property
    def vacuous_width(self) -> float:
        return 2

    def log_term(self) -> Array:
        return math.log(2 * sum(table_rows(self.layout))) - jnp.log(self.delta)

    def transition_bonus_of(self, table: DirichletTable) -> Array:
        if self.construction == "information":
            return self.paper_bonus(table)
        # Pinsker's inequality bounds the mean distance, and Azuma's its deviation.
        deviation = jnp.sqrt(2 * self.log_term() / table.alpha.sum(0))
        return self.scale * (jnp.sqrt(2 * table.min_information(1)) + deviation)

    def best_expectation(self, centre: Array, step: Array, values: Array) -> Array:
        return nested_optimism(self.layout, centre, self.transition_bonus, step, values)

    def contains_transitions(self, environment: MDPEnvironment) -> Array:
        distance = jnp.abs(environment.transition_table - self.transition_means).sum(0)
        return jnp.all(distance <= self.transition_bonus)


@jax.jit(static_argnames="construction")
def confidence_set(
    belief: "MDP", delta: Array, construction: Construction, scale: Array
) -> MDPConfidenceSet:
    tabular = TabularTightSet if construction == "tight" else TabularInformationSet
    unset = (FactoredSet if belief.factored else tabular)(
        belief, delta, construction, scale, scale, None, scale, belief.transitions.mean()
    )
    return unset.with_reward_margins(unset.reward_margins_of(belief.rewards)).replace(
        transition_bonus=unset.transition_bonus_of(belief.transitions)
    )


def optimistic_values(belief: "MDP", delta: ArrayLike) -> Array:
    """An MDP's optimistic Q under the paper's confidence sets, [horizon, state, action]."""
    confidence = belief.confidence_set(delta) if isinstance(belief, Belief) else None
    if not isinstance(confidence, MDPConfidenceSet):
        raise ValueError(f"belief must be about an MDP, not {type(belief).__name__}")
    return compiled(MDPConfidenceSet.optimistic_values)(confidence)
