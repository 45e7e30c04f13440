"""Logistic bandits whose actions are drawn: once for each seed, or afresh in each period."""

from typing import Self

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from itcb_jax.models.arms import Arms
from itcb_jax.models.linear.actions import (
    checked_context,
    checked_contextual_log,
)
from itcb_jax.models.linear.drawn_actions import ContextualActions, DrawnActions
from itcb_jax.models.logistic.belief import LogisticBandit
from itcb_jax.models.logistic.evidence import Counts, History
from itcb_jax.numerics import checks
from itcb_jax.numerics.axes import Numbers


class DrawnLogisticBandit(DrawnActions, LogisticBandit, kind="logistic_bandit"):
    """Each seed draws its own actions, which are unknown until :meth:`with_context`."""

    def get_action_space(self) -> Arms:
        return Arms(self.arms, "once", is_binary=True)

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


class ContextualLogisticBandit(ContextualActions, DrawnLogisticBandit, kind="logistic_bandit"):
    """Made by :func:`contextual_logistic_bandit`."""

    evidence: History

    def get_action_space(self) -> Arms:
        return Arms(self.arms, "each period", is_binary=True)

    def with_context(self, context: Numbers) -> Self:
        return self.replace(known_actions=checked_context(context, self.dim))

    def check_periods(self, periods: int) -> None:
        self.evidence.length_for(periods)

    def with_room(self, periods: ArrayLike) -> Self:
        if checks.is_traced(periods):
            return self
        evidence = self.evidence.with_room(checks.count("periods", periods, least=0))
        return self if evidence is self.evidence else self.replace(evidence=evidence)

    def checked_log(
        self, actions: Numbers, outcomes: Numbers, contexts: Numbers | None = None
    ) -> tuple[Array, Array, Array | None]:
        if contexts is None:
            return super().checked_log(actions, outcomes)
        chosen, _, shown = checked_contextual_log(actions, outcomes, contexts, self.dim)
        return *Arms(shown.shape[1], is_binary=True).checked(chosen, outcomes, 1), shown
