"""Linear bandits whose actions are drawn: once for each seed, or afresh in each period."""

from typing import Self

from jax import Array

from itcb_jax.models.arms import Arms
from itcb_jax.models.linear.actions import (
    checked_context,
    checked_contextual_log,
)
from itcb_jax.models.linear.belief import LinearBandit
from itcb_jax.models.linear.drawn_actions import ContextualActions, DrawnActions
from itcb_jax.models.linear.extremes import Extremes
from itcb_jax.numerics.axes import Numbers


class DrawnLinearBandit(DrawnActions, LinearBandit, kind="linear_bandit"):
    """Each seed draws its own actions, which are unknown until :meth:`with_context`."""

    guarantee = LinearBandit.guarantee

    def get_action_space(self) -> Arms:
        return Arms(self.arms, "once")

    def with_context(self, context: Numbers) -> Self:
        actions = checked_context(context, len(self.gaussian.origin))
        return self.replace(known_actions=actions, moments=None)

    def tracking(self) -> Self:
        return self if self.known_actions is None else super().tracking()

    def extremes(self) -> Extremes:
        if self.known_actions is None:
            return Extremes.of_drawn(self.gaussian, self.draw_actions)
        return super().extremes()


class ContextualLinearBandit(ContextualActions, DrawnLinearBandit, kind="linear_bandit"):
    """Made by :func:`contextual_linear_bandit`."""

    guarantee = LinearBandit.guarantee

    def get_action_space(self) -> Arms:
        return Arms(self.arms, "each period")

    def tracking(self) -> Self:
        return self

    def extremes(self) -> Extremes:
        return Extremes.of_drawn(self.gaussian, self.draw_actions)

    def checked_log(
        self, actions: Numbers, outcomes: Numbers, contexts: Numbers | None = None
    ) -> tuple[Array, Array, Array | None]:
        if contexts is None:
            return super().checked_log(actions, outcomes)
        return checked_contextual_log(actions, outcomes, contexts, len(self.gaussian.origin))
