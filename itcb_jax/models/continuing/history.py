"""What both a posterior and a plain history offer an agent in an MDP that never ends."""

from typing import Any, Self

import jax.numpy as jnp
from jax import Array

from itcb_jax.models.continuing.moves import Moves, Transition, as_episodes
from itcb_jax.models.mdp.history import EpisodeHistory
from itcb_jax.numerics.axes import Count, Key, PerPair, RowVisits, Rule
from itcb_jax.planning import Transitions
from itcb_jax.planning.bellman import total_rewards
from itcb_jax.planning.gains import best_rule
from itcb_jax.protocols import Learner


class StepLearner(Learner[Array, Transition]):
    """It learns from each step as from an episode of that one step, and knows the present state."""

    one_step: Any
    state: Count

    def visits(self) -> RowVisits:
        """How often each row was visited."""
        raise NotImplementedError

    def estimate(self) -> tuple[Transitions, PerPair]:
        """A point estimate of the transitions and mean rewards."""
        raise NotImplementedError

    def get_action_space(self) -> Moves:
        return Moves(self.one_step.layout)

    def random_action(self, key: Key) -> Count:
        return self.get_action_space().sample(key)

    def with_context(self, context: Any) -> Self:
        return self.replace(state=self.get_action_space().checked_state(context))

    def rule_by_estimate(self, key: Key) -> Rule:
        return best_rule(key, *self.estimate())

    def best_by_estimate(self, key: Key) -> Count:
        return self.rule_by_estimate(key)[self.state]


class StepHistory(StepLearner):
    """Counts and sample means. A pair that was never tried pays 0 and stays where it is."""

    one_step: EpisodeHistory

    def checked(self, action: Any, outcome: Any, ndim: int = 0) -> tuple[Array, Transition]:
        self.get_action_space().checked(action, outcome, ndim)
        self.one_step.reward_range.check_observed("reward", outcome[1])
        return super().checked(action, outcome, ndim)

    def update(self, action: Array, outcome: Transition) -> Self:
        episode = as_episodes(*self.checked(action, outcome))
        return self.replace(one_step=self.one_step.update(None, episode))

    def visits(self) -> RowVisits:
        return self.one_step.rewards.counts

    def estimate(self) -> tuple[Transitions, PerPair]:
        layout, seen = self.one_step.layout, self.one_step.dynamics()
        stays = jnp.tile(jnp.eye(layout.states), (1, layout.actions))
        table = jnp.where(self.visits()[None] > 0, seen.table, stays)
        return seen.replace(table=table), total_rewards(layout, self.one_step.rewards.mean(), 0)
