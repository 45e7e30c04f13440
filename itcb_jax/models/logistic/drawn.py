"""Logistic bandits whose actions are drawn: once for each seed, or afresh in each period."""

from typing import Any, Self

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from itcb_jax.engine.batching import call_on
from itcb_jax.models.arms import Arms
from itcb_jax.models.linear.actions import (
    ActionDrawer,
    checked_context,
    checked_contextual_log,
    drawn_count,
    first_draw,
)
from itcb_jax.models.logistic.belief import LogisticBandit
from itcb_jax.models.logistic.environment import LogisticEnvironment
from itcb_jax.models.logistic.evidence import Counts, History
from itcb_jax.numerics import checks, random
from itcb_jax.numerics.axes import Arm, Features, Key, Numbers, Vector
from itcb_jax.numerics.recipe import remembered


class DrawnLogisticBandit(LogisticBandit, kind="logistic_bandit"):
    """Each seed draws its own actions, which are unknown until :meth:`with_context`."""

    draw_actions: ActionDrawer

    @property
    def arms(self) -> int:
        known = self.known_actions
        return drawn_count(self.draw_actions) if known is None else len(known)

    def get_action_space(self) -> Arms:
        return Arms(self.arms, "once", is_binary=True)

    def specification(self) -> dict[str, Any]:
        return super().specification() | {"drawn_by": self.draw_actions}

    def with_context(self, context: Numbers) -> Self:
        actions, known = checked_context(context, self.dim), self.known_actions
        if known is None or (not checks.is_traced(self) and not np.asarray(self.evidence.count)):
            return self.replace(known_actions=actions, evidence=Counts.empty(len(actions)))
        is_traced = checks.is_traced(self, actions)
        if known.shape != actions.shape or not (is_traced or np.array_equal(known, actions)):
            raise ValueError(
                "this posterior counts the outcomes of other actions: for actions that change, "
                "use contextual_logistic_bandit"
            )
        # Compiled code cannot raise that error, so there the run fails.
        is_stale = (self.evidence.count > 0) & (known != actions).any()
        laplace = self.laplace.replace(centre=jnp.where(is_stale, jnp.nan, self.laplace.centre))
        return self.replace(known_actions=actions, laplace=laplace)

    def sample(self, key: Key) -> LogisticEnvironment:
        if self.known_actions is None:
            actions_key, key = random.split(key)
            return self.with_context(self.draw_actions(actions_key)).sample(key)
        return super().sample(key)

    def environment_at(self, theta: Vector) -> LogisticEnvironment:
        return super().environment_at(theta).replace(drawn=True)

    def logged_action(self, action: Arm) -> Vector:
        """An action's number says nothing without its features."""
        return self.actions[action]

    def typical_actions(self) -> Features:
        return call_on("vmap", first_draw, self.draw_actions)


class ContextualLogisticBandit(DrawnLogisticBandit, kind="logistic_bandit"):
    """Made by :func:`contextual_logistic_bandit`."""

    evidence: History

    def get_action_space(self) -> Arms:
        return Arms(self.arms, "each period", is_binary=True)

    def specification(self) -> dict[str, Any]:
        return super().specification() | {"contextual": True}

    def with_context(self, context: Numbers) -> Self:
        return self.replace(known_actions=checked_context(context, self.dim))

    def environment_at(self, theta: Vector) -> LogisticEnvironment:
        return super().environment_at(theta).replace(redraw=self.draw_actions)

    def check_periods(self, periods: int) -> None:
        self.evidence.length_for(periods)

    def with_room(self, periods: ArrayLike) -> Self:
        if checks.is_traced(periods):
            return self
        evidence = self.evidence.with_room(checks.count("periods", periods, least=0))
        return self if evidence is self.evidence else self.replace(evidence=evidence)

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

    def checked_log(
        self, actions: Numbers, outcomes: Numbers, contexts: Numbers | None = None
    ) -> tuple[Array, Array, Array | None]:
        if contexts is None:
            return super().checked_log(actions, outcomes)
        chosen, _, shown = checked_contextual_log(actions, outcomes, contexts, self.dim)
        return *Arms(shown.shape[1], is_binary=True).checked(chosen, outcomes, 1), shown
