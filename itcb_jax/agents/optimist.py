"""The settings that every UCB shares."""

from typing import Any, Self

from itcb_jax.agents.base import Agent, Prior
from itcb_jax.numerics import checks
from itcb_jax.numerics.axes import Setting
from itcb_jax.protocols import Confidence
from itcb_jax.protocols.variables import Action, Outcome, State


class Optimist(Agent[Prior, State, Action, Outcome]):
    delta: Setting | None
    """The confidence bounds' failure probability, or None for 1 / periods."""
    scale: Setting
    """Multiplies every bonus. Anything but 1 voids the guarantee."""

    @classmethod
    def create(cls, delta: float | None, scale: float, **others: Any) -> Self:
        checked = Confidence(delta).checked().delta
        return cls(checked, checks.nonnegative("scale", scale), **others)

    def resolved(self, periods: Any) -> Self:
        periods = periods if checks.is_traced(periods) else checks.count("periods", periods)
        return self.replace(delta=self.confidence_settings().with_defaults(periods).delta)
