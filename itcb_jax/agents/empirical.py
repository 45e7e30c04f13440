"""Counts and sample means: the states of agents that take only their sizes from the prior."""

import math
from typing import Any, Self

import jax.numpy as jnp
from jax import Array

from itcb_jax.models.bandit import BanditBelief
from itcb_jax.models.mdp.belief import MDP
from itcb_jax.models.mdp.environment import Trajectory
from itcb_jax.numerics.barrier import materialise
from itcb_jax.numerics.choice import random_argmax
from itcb_jax.numerics.compensated import CompensatedSum
from itcb_jax.numerics.struct import Struct
from itcb_jax.planning import induction
from itcb_jax.planning.elimination import expected_values, total_rewards
from itcb_jax.planning.layout import Layout


class Tally(Struct):
    """The number and the sum of the rewards seen in each row."""

    counts: Array
    sums: CompensatedSum

    @classmethod
    def empty(cls, rows: int) -> Self:
        return cls(jnp.zeros(rows, jnp.int32), CompensatedSum.starting_at(jnp.zeros(rows)))

    def add(self, rows: Array, rewards: Array) -> Self:
        seen = jnp.zeros_like(self.sums.value).at[rows].add(rewards)
        return type(self)(self.counts.at[rows].add(1), self.sums.add(seen))

    def mean(self) -> Array:
        """It is 0 in a row that was never seen."""
        return self.sums.value / jnp.maximum(self.counts, 1).astype(float)


class EmpiricalBandit(Struct):
    """Each action's own outcomes, whatever features the actions have."""

    belief: BanditBelief
    """The prior, which is never updated."""
    outcomes: Tally

    @classmethod
    def empty(cls, prior: BanditBelief) -> Self:
        return cls(prior, Tally.empty(prior.arms))

    def update(self, action: Any, outcome: Any) -> Self:
        return self.replace(outcomes=self.outcomes.add(*self.belief.checked(action, outcome)))

    def with_context(self, context: Any) -> Self:
        return self

    def best_action(self, key: Array) -> Array:
        return random_argmax(key, self.outcomes.mean())


class EmpiricalMDP(Struct):
    """Tables with the prior's rows. A row that was never visited pays 0 and leads nowhere."""

    belief: MDP
    """The prior, which is never updated."""
    transition_counts: Array
    """[next value, row]."""
    rewards: Tally
    episodes: Array

    @classmethod
    def empty(cls, prior: MDP) -> Self:
        rewards = Tally.empty(len(prior.rewards.mean()))
        return cls(prior, jnp.zeros_like(prior.transitions.counts), rewards, jnp.int32(0))

    @property
    def layout(self) -> Layout:
        return self.belief.layout

    def update(self, action: Any, outcome: Trajectory) -> Self:
        visits = self.belief.visits(outcome)
        counts = self.transition_counts.at[visits.successors, visits.transition_rows].add(1)
        return self.replace(
            transition_counts=counts,
            rewards=self.rewards.add(visits.reward_rows, visits.rewards),
            episodes=self.episodes + math.prod(visits.rewards.shape[:-2]),
        )

    def transitions(self) -> Array:
        """The observed frequencies, [next value, row]."""
        counts = self.transition_counts
        visits = jnp.maximum(counts.sum(0, keepdims=True), 1)
        return materialise(counts.astype(float) / visits.astype(float))

    def best_action(self, key: Array) -> Array:
        layout, rewards, transitions = self.layout, self.rewards.mean(), self.transitions()

        def backup(step: Array, values: Array) -> Array:
            future = expected_values(layout, transitions, step, values)
            return total_rewards(layout, rewards, step) + future

        return induction.greedy_policy(key, layout, backup)
