"""The settings that every UCB shares."""

from typing import Any, Self

from jax.typing import ArrayLike

from itcb_jax.agents.base import Agent
from itcb_jax.numerics import checks
from itcb_jax.numerics.axes import Setting
from itcb_jax.protocols import Belief, Confidence, SetSettings


class Optimist[Prior: Belief, State, Action, Outcome](Agent[Prior, State, Action, Outcome]):
    delta: Setting | None
    """The confidence bounds' failure probability, or None for 1 / periods."""
    scale: Setting
    """Multiplies every bonus. Anything but 1 voids the guarantee."""

    @classmethod
    def create(cls, delta: float | None, scale: float, **others: Any) -> Self:
        checked = Confidence(delta).checked().delta
        return cls(checked, checks.nonnegative("scale", scale), **others)

    def settings_for(self, periods: ArrayLike) -> SetSettings:
        planned = periods if checks.is_traced(periods) else checks.count("periods", periods)
        return self.confidence_settings().with_defaults(planned)

    def resolved(self, periods: ArrayLike) -> Self:
        return self.replace(delta=self.settings_for(periods).delta)
