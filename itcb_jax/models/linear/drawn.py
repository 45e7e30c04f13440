"""Linear bandits whose actions are drawn: once for each seed, or afresh in each period."""

from typing import Any, Self

import jax.numpy as jnp
from jax import Array

from itcb_jax.engine.batching import call_on
from itcb_jax.models.arms import Arms
from itcb_jax.models.linear.actions import (
    ActionDrawer,
    checked_context,
    checked_contextual_log,
    drawn_count,
    first_draw,
)
from itcb_jax.models.linear.belief import LinearBandit
from itcb_jax.models.linear.environment import LinearEnvironment
from itcb_jax.models.linear.extremes import Extremes
from itcb_jax.numerics import checks, random
from itcb_jax.numerics.axes import Arm, Features, Key, Numbers, Vector
from itcb_jax.numerics.recipe import remembered


class DrawnLinearBandit(LinearBandit, kind="linear_bandit"):
    """Each seed draws its own actions, which are unknown until :meth:`with_context`."""

    draw_actions: ActionDrawer

    guarantee = LinearBandit.guarantee

    @property
    def arms(self) -> int:
        if self.known_actions is None:
            return drawn_count(self.draw_actions)
        return len(self.known_actions)

    def get_action_space(self) -> Arms:
        return Arms(self.arms, "once")

    def specification(self) -> dict[str, Any]:
        return super().specification() | {"drawn_by": self.draw_actions}

    def with_context(self, context: Numbers) -> Self:
        actions = checked_context(context, len(self.gaussian.origin))
        return self.replace(known_actions=actions, moments=None)

    def tracking(self) -> Self:
        return self if self.known_actions is None else super().tracking()

    def sample(self, key: Key) -> LinearEnvironment:
        if self.known_actions is None:
            actions_key, key = random.split(key)
            return self.with_context(self.draw_actions(actions_key)).sample(key)
        return super().sample(key)

    def environment_at(self, theta: Vector) -> LinearEnvironment:
        return super().environment_at(theta).replace(drawn=True)

    def logged_action(self, action: Arm) -> Vector:
        """An action's number says nothing without its features."""
        return self.actions[action]

    def typical_actions(self) -> Features:
        return call_on("vmap", first_draw, self.draw_actions)

    def extremes(self) -> Extremes:
        if self.known_actions is None:
            return Extremes.of_drawn(self.gaussian, self.draw_actions)
        return super().extremes()


class ContextualLinearBandit(DrawnLinearBandit, kind="linear_bandit"):
    """Made by :func:`contextual_linear_bandit`."""

    guarantee = LinearBandit.guarantee

    def get_action_space(self) -> Arms:
        return Arms(self.arms, "each period")

    def specification(self) -> dict[str, Any]:
        return super().specification() | {"contextual": True}

    def tracking(self) -> Self:
        return self

    def environment_at(self, theta: Vector) -> LinearEnvironment:
        return super().environment_at(theta).replace(redraw=self.draw_actions)

    def extremes(self) -> Extremes:
        return Extremes.of_drawn(self.gaussian, self.draw_actions)

    @remembered
    def update_from_log(
        self, actions: Numbers, outcomes: Numbers, contexts: Numbers | None = None
    ) -> Self:
        """The posterior after many periods. ``contexts`` holds each one's actions."""
        if contexts is None:
            return super().update_from_log(actions, outcomes)
        actions, outcomes, _ = self.checked_log(actions, outcomes, contexts)
        shown = checks.floats(contexts)
        if not len(actions):
            return self
        periods = jnp.arange(len(actions))
        chosen = self.with_context(shown[periods, actions])
        return chosen.update_from_log(periods, outcomes).with_context(shown[-1])

    def checked_log(
        self, actions: Numbers, outcomes: Numbers, contexts: Numbers | None = None
    ) -> tuple[Array, Array, Array | None]:
        if contexts is None:
            return super().checked_log(actions, outcomes)
        return checked_contextual_log(actions, outcomes, contexts, len(self.gaussian.origin))
