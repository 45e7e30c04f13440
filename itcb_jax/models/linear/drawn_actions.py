"""What linear and logistic bandits share when their actions are drawn."""

from typing import Any, Self

import jax.numpy as jnp

from itcb_jax.engine.batching import call_on
from itcb_jax.models.bandit import BanditBelief
from itcb_jax.models.linear.actions import ActionDrawer, drawn_count, first_draw, shown_actions
from itcb_jax.numerics import checks, random
from itcb_jax.numerics.axes import Arm, Features, Key, Numbers, Vector
from itcb_jax.numerics.recipe import remembered


class DrawnActions(BanditBelief[Any]):
    """Each seed draws its own, which are unknown until ``with_context``.

    A model lists this as a base before its own class for fixed actions.
    """

    known_actions: Features | None
    draw_actions: ActionDrawer

    @property
    def arms(self) -> int:
        known = self.known_actions
        return drawn_count(self.draw_actions) if known is None else len(known)

    def specification(self) -> dict[str, Any]:
        return super().specification() | {"drawn_by": self.draw_actions}  # type: ignore[misc]

    def sample(self, key: Key) -> Any:
        if self.known_actions is None:
            actions_key, key = random.split(key)
            return self.with_context(self.draw_actions(actions_key)).sample(key)
        return super().sample(key)

    def environment_at(self, theta: Vector) -> Any:
        return super().environment_at(theta).replace(drawn=True)  # type: ignore[misc]

    def logged_action(self, action: Arm) -> Vector:
        """An action's number says nothing without its features."""
        return shown_actions(self.known_actions)[action]

    def typical_actions(self) -> Features:
        return call_on("vmap", first_draw, self.draw_actions)


class ContextualActions(DrawnActions):
    """They are drawn afresh in each period."""

    def specification(self) -> dict[str, Any]:
        return super().specification() | {"contextual": True}

    def environment_at(self, theta: Vector) -> Any:
        return super().environment_at(theta).replace(redraw=self.draw_actions)

    @remembered
    def update_from_log(
        self, actions: Numbers, outcomes: Numbers, contexts: Numbers | None = None
    ) -> Self:
        """The posterior after many periods. ``contexts`` holds each one's actions."""
        if contexts is None:
            return super().update_from_log(actions, outcomes)
        actions, outcomes, _ = self.checked_log(actions, outcomes, contexts)
        if not len(actions):
            return self
        shown, periods = checks.floats(contexts), jnp.arange(len(actions))
        chosen = self.with_context(shown[periods, actions])
        return chosen.update_from_log(periods, outcomes).with_context(shown[-1])
