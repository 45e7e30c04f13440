"""An MDP with known transitions and rewards."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from itcb_jax.conjugate.rewards import Rewards
from itcb_jax.numerics import checks, random
from itcb_jax.numerics.choice import categorical, running_total
from itcb_jax.numerics.overrides import overrides
from itcb_jax.numerics.recipe import in_working_precision, remade
from itcb_jax.numerics.resolution import ValueScale
from itcb_jax.numerics.struct import compiled, static
from itcb_jax.planning import induction
from itcb_jax.planning.elimination import expected_values, total_rewards
from itcb_jax.planning.layout import Layout
from itcb_jax.planning.occupancy import occupancy_value, prefers_occupancy
from itcb_jax.protocols import Environment

_EXACT_TIE = 1e-12


class Trajectory(NamedTuple):
    """An episode's outcome. States and actions are row-major numbers of their variables."""

    states: Array
    """[horizon + 1]: it includes the state that the last step led to."""
    actions: Array
    """[horizon]."""
    rewards: Array
    """[horizon], or [horizon, factor] if there are several reward factors."""


class MDPEnvironment(Environment, kind="from_arrays"):
    """Its actions are policies: integer arrays [horizon, state]."""

    transition_table: Array
    """[next value, row], with rows as in :class:`Layout`."""
    transition_totals: Array
    reward_table: Rewards
    start: Array
    layout: Layout = static()

    @staticmethod
    def create(
        layout: Layout, transitions: Array, rewards: Rewards, start: Array
    ) -> "MDPEnvironment":
        fields = transitions, running_total(transitions), rewards, start, layout
        if prefers_occupancy(layout):
            return LargeTabularEnvironment(*fields, transitions.T)
        return MDPEnvironment(*fields)

    @property
    def transitions(self) -> Array | list[Array]:
        """[state, action, next state], or one [*scope sizes, next value] array for each factor."""
        return self.layout.transition_arrays(self.transition_table)

    @property
    def rewards(self) -> Array | list[Array]:
        """Mean rewards [state, action], or one [*scope sizes] array for each factor."""
        return self.layout.reward_arrays(self.reward_table.mean)

    def specification(self) -> dict[str, Any]:
        tables = {"transitions": self.transitions, "rewards": self.rewards, "start": self.start}
        return self.layout.specification() | tables | {"payments": self.reward_table}

    def backup(self, step: Array, values: Array) -> Array:
        expectation = partial(expected_values, self.layout, self.transition_table)
        future = induction.future_values(self.layout, expectation, step, values)
        return total_rewards(self.layout, self.reward_table.mean, step) + future

    def action_values(self) -> Array:
        """The optimal Q, [horizon, state, action]."""
        return induction.action_values(self.layout, self.backup).swapaxes(1, 2)

    def best_action(self, key: Array) -> Array:
        return induction.greedy_policy(key, self.layout, self.backup)

    def value(self, action: Array) -> Array:
        return (
            self.start * induction.policy_values(self.layout, self.backup, self._policy(action))
        ).sum()

    def optimal_value(self) -> Array:
        if overrides(self, MDPEnvironment, "value", "best_action"):
            return super().optimal_value()
        return (self.start * induction.optimal_values(self.layout, self.backup)).sum()

    def _policy(self, action: Array) -> Array:
        layout = self.layout
        return checks.indices("a policy", action, layout.actions, (layout.horizon, layout.states))

    def admits(self, action: Array) -> Array:
        return jnp.all(self._policy(action).astype(jnp.uint32) < self.layout.actions)

    def step(self, key: Array, action: Array) -> Trajectory:
        layout, dtype = self.layout, self.start.dtype
        start_key, move_key, reward_key = random.split(key, 3)

        def move(state: Array, now: tuple[Array, Array]) -> tuple[Array, tuple[Array, Array]]:
            step, uniforms = now
            chosen = policy[step, state]
            rows = layout.rows(layout.transition_scopes, step, state, chosen)
            successor = layout.state_of(categorical(uniforms, self.transition_totals[:, rows]))
            return successor, (successor, chosen)

        policy, steps = self._policy(action), jnp.arange(layout.horizon, dtype=jnp.int32)
        first = categorical(random.uniform(start_key, (), dtype), running_total(self.start))
        uniforms = random.uniform(move_key, (layout.horizon, len(layout.state_sizes)), dtype)
        successors, actions = lax.scan(move, first, (steps, uniforms))[1]
        states = jnp.concatenate([first[None], successors])
        rows = layout.rows(layout.reward_scopes, steps, states[:-1], actions)
        rewards = self.reward_table.draw(reward_key, rows, successors)
        return Trajectory(states, actions, rewards[:, 0] if rewards.shape[1] == 1 else rewards)

    def reward(self, outcome: Trajectory) -> Array:
        return outcome.rewards.sum()

    def value_scale(self) -> ValueScale:
        # In float64, where actions that float32 would round to a tie still differ.
        with jax.enable_x64(True):
            exact = in_working_precision(remade(self))
            q, variances = map(np.asarray, _values_and_variances(exact))
        values, table = q.max(2, keepdims=True), exact.reward_table
        size, gaps = float(np.abs(values).max()), values - q
        is_certain = np.isin(exact.transition_table, (0, 1)).all() and not variances.any()
        return ValueScale(
            reward=table.success or min(size, float(np.abs(np.asarray(table.mean)).max())),
            value=size,
            noise=0.0 if is_certain else variances.min(initial=np.inf, where=variances > 0) ** 0.5,
            typical_gap=float(gaps.mean()) if self.layout.actions > 1 else np.inf,
            least_gap=float(gaps.min(initial=np.inf, where=gaps > _EXACT_TIE * size)),
            visits=self.layout.horizon / self.layout.blocks,
        )


@compiled
def _values_and_variances(world: MDPEnvironment) -> tuple[Array, Array]:
    return world.action_values(), world.reward_table.variance()


class LargeTabularEnvironment(MDPEnvironment, kind="from_arrays"):
    """Evaluates a policy on its own rows."""

    transition_rows: Array
    """[row, next state]: the table's transpose, in which a row is contiguous."""

    def value(self, action: Array) -> Array:
        if overrides(self, MDPEnvironment, "backup"):
            return super().value(action)
        tables = self.transition_rows, self.reward_table.mean
        return occupancy_value(self.layout, *tables, self.start, self._policy(action))

    def optimal_value(self) -> Array:
        if overrides(self, MDPEnvironment, "best_action"):
            return super().optimal_value()
        # The same sums as for any policy, so that their rounding cancels in the best one's regret.
        return self.value(induction.action_values(self.layout, self.backup).argmax(1))
