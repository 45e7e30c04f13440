"""An MDP's action space, and the checking of its trajectories."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from itcb_jax.numerics import checks, random
from itcb_jax.numerics.axes import Flag, Key, Policy, VisitIndices
from itcb_jax.numerics.struct import static
from itcb_jax.planning.layout import Layout
from itcb_jax.planning.policies import is_valid
from itcb_jax.protocols import ActionSpace


class Trajectory(NamedTuple):
    """An episode's outcome. States and actions are row-major numbers of their variables."""

    states: Array
    """[horizon + 1]: it includes the state that the last step led to."""
    actions: Array
    """[horizon]."""
    rewards: Array
    """[horizon], or [horizon, factor] if there are several reward factors."""


class Visits(NamedTuple):
    """What trajectories say about each table, as [..., step, factor] arrays."""

    transition_rows: VisitIndices
    successors: VisitIndices
    reward_rows: Array
    rewards: Array


class Steps(NamedTuple):
    """Observed steps, as equally shaped arrays. Rewards have a further axis of factors."""

    steps: Array | np.ndarray
    states: Array
    actions: Array
    successors: Array
    rewards: Array

    @classmethod
    def of(cls, layout: Layout, trajectory: Trajectory) -> "Steps":
        """Trajectories, checked. They may have leading axes, and may end before the horizon."""
        factors = len(layout.reward_scopes)
        if not isinstance(trajectory, tuple | list) or len(trajectory) != 3:
            raise ValueError(
                f"an MDP's outcome must be a Trajectory(states, actions, rewards), not {trajectory!r:.60}"
            )
        actions = checks.indices("actions", trajectory[1], layout.actions)
        if not actions.ndim or (layout.by_step and actions.shape[-1] > layout.horizon):
            raise ValueError(
                f"actions must be [..., steps <= {layout.horizon}], not {actions.shape}"
            )
        *episodes, length = actions.shape
        states = checks.indices("states", trajectory[0], layout.states, (*episodes, length + 1))
        rewards = checks.finite("rewards", trajectory[2])
        shape = (*actions.shape, factors)
        if rewards.shape not in (shape, actions.shape if factors == 1 else shape):
            raise ValueError(f"rewards must be [..., step, factor] = {shape}, not {rewards.shape}")
        if not checks.is_traced(states, actions):
            # Slicing on the device would compile once for each length of log.
            states = np.asarray(states)  # type: ignore[assignment]
        steps = np.broadcast_to(np.arange(length, dtype=np.int32), actions.shape)
        return cls(steps, states[..., :-1], actions, states[..., 1:], rewards.reshape(shape))

    def visits(self, layout: Layout) -> Visits:
        pairs = self.steps, self.states, self.actions
        return Visits(
            layout.rows(layout.transition_scopes, *pairs),
            layout.state_digits(self.successors),
            layout.rows(layout.reward_scopes, *pairs),
            checks.floats(self.rewards),
        )


class Policies(ActionSpace[Array, Trajectory]):
    """An action holds actions, [step, state], or their chances, [step, state, action]."""

    layout: Layout = static()
    has_history = True

    @property
    def is_factored(self) -> bool:  # type: ignore[override]
        return not self.layout.is_tabular

    def decisions(self) -> tuple[int, int]:
        return self.layout.horizon, self.layout.states

    def other_forms(self) -> list[jax.ShapeDtypeStruct]:
        shape = *self.decisions(), self.layout.actions
        return [jax.ShapeDtypeStruct(shape, jnp.result_type(float))]

    def sample(self, key: Key) -> Policy:
        return random.integers(key, self.layout.actions, self.decisions())

    def admits(self, action: Array) -> Flag:
        return is_valid(action, *self.decisions(), self.layout.actions)

    def checked(self, action: Any, outcome: Any, ndim: int = 0) -> tuple[Any, Trajectory]:
        """The policy adds nothing to a trajectory, and may be None."""
        Steps.of(self.layout, outcome)
        states, actions = (jnp.asarray(part, jnp.int32) for part in outcome[:2])
        if actions.ndim != ndim + 1:
            wanted = "[episode, step]" if ndim else "[step]: update_from_log takes many episodes"
            raise ValueError(f"a trajectory's actions are {actions.shape}, but must be {wanted}")
        policy = None if action is None else jnp.asarray(action)
        return policy, Trajectory(states, actions, checks.floats(outcome[2]))
