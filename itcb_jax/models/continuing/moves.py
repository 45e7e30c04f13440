"""A continuing MDP's action space, and the checking of its steps."""

from typing import Any, ClassVar, NamedTuple

import jax.numpy as jnp
from jax import Array

from itcb_jax.models.mdp.policies import Trajectory
from itcb_jax.numerics import checks, random
from itcb_jax.numerics.axes import Count, Flag, Key
from itcb_jax.numerics.struct import static
from itcb_jax.planning.layout import Layout
from itcb_jax.protocols import ActionSpace

MOST_STATES = 1000
"""An exact gain takes time as the cube of the states."""


class Transition(NamedTuple):
    """The outcome of a step in an MDP that never ends. In a log, each part has an entry a step."""

    state: Array
    reward: Array
    next_state: Array


def as_episodes(action: Array, outcome: Transition) -> Trajectory:
    """Checked steps, each as an episode of its own."""
    states = jnp.stack([outcome.state, outcome.next_state], -1)
    return Trajectory(states, action[..., None], outcome.reward[..., None])


class Moves(ActionSpace[Array, Transition]):
    """An action is an index, which is taken in the present state."""

    layout: Layout = static()
    has_history: ClassVar[bool] = True
    is_continuing: ClassVar[bool] = True

    def sample(self, key: Key) -> Count:
        return random.integers(key, self.layout.actions)

    def admits(self, action: Array) -> Flag:
        return self.checked_action(action).astype(jnp.uint32) < self.layout.actions

    def row(self, state: Array, action: Array) -> Array:
        """A pair's row in the layout's tables."""
        return action * self.layout.states + state

    def checked_action(self, action: Any) -> Count:
        return checks.indices("action", action, self.layout.actions, ())

    def checked_state(self, state: Any) -> Count:
        return checks.indices("the context, which is the state,", state, self.layout.states, ())

    def checked(self, action: Any, outcome: Any, ndim: int = 0) -> tuple[Array, Transition]:
        if not isinstance(outcome, tuple | list) or len(outcome) != 3:
            raise ValueError(
                "a continuing MDP's outcome must be a Transition(state, reward, next_state), not "
                f"{outcome!r:.60}"
            )
        name = "actions" if ndim else "action"
        actions = checks.indices(name, action, self.layout.actions)
        if actions.ndim != ndim:
            wanted = "a list, with one for each step" if ndim else "one: update_from_log takes many"
            raise ValueError(f"{name} has the shape {actions.shape}, but must be {wanted}")
        state = checks.indices("state", outcome[0], self.layout.states, actions.shape)
        reached = checks.indices("next_state", outcome[2], self.layout.states, actions.shape)
        reward = checks.finite("reward", outcome[1])
        if reward.shape != actions.shape:
            raise ValueError(f"reward must have the shape {actions.shape}, not {reward.shape}")
        return actions, Transition(state, checks.floats(reward), reached)
