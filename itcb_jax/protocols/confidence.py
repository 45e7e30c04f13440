"""Confidence sets, and the settings that choose one."""

from typing import Any, Literal, NamedTuple, Self

import jax.numpy as jnp

from itcb_jax.numerics import checks
from itcb_jax.numerics.axes import Flag, Key, Scalar, Setting
from itcb_jax.numerics.struct import Struct
from itcb_jax.protocols.errors import UnsupportedError, lacks, optional
from itcb_jax.protocols.space import Learner

Construction = Literal["information", "tight"]
"""The paper's confidence sets, or the narrower ones that are valid too."""


class SetSettings(NamedTuple):
    """The arguments of ``confidence_set``."""

    delta: Setting
    construction: Construction
    scale: Setting


class Confidence(NamedTuple):
    """Some of the :class:`SetSettings`. None leaves one open."""

    delta: Setting | None = None
    construction: Construction | None = None
    scale: Setting | None = None

    def or_else(self, other: "Confidence") -> "Confidence":
        chosen: list[Any] = [b if a is None else a for a, b in zip(self, other, strict=True)]
        return Confidence(*chosen)

    def with_defaults(self, periods: Any) -> SetSettings:
        """The paper's set, unscaled, which fails with probability 1 / periods."""
        # A run that never reads the number can go on to more periods.
        delta = 1 / periods if self.delta is None else self.delta
        filled: Any = self.or_else(Confidence(delta, "information", 1.0))
        return SetSettings(*filled)

    def checked(self) -> "Confidence":
        delta, construction, scale = self
        if construction is not None:
            checks.one_of("construction", construction, "information", "tight")
        return Confidence(
            None if delta is None else checks.failure_probability(delta),
            construction,
            None if scale is None else checks.nonnegative("scale", scale),
        )


class ConfidenceSet[Around: Learner, Action](Struct):
    """The environments that a belief finds plausible. Each has a ``centre`` and a ``width``."""

    belief: Around

    @optional
    def contains(self, environment: Any) -> Flag:
        """Whether the environment meets every constraint of the set."""
        lacks(self, "contains")

    @optional
    def optimistic_action(self, key: Key) -> Action:
        """The action that is best in the most favourable member, with ties broken at random."""
        lacks(self, "optimistic_action")

    def mean_width(self) -> Scalar:
        """What the recorder ``width`` measures."""
        if not hasattr(self, "width"):
            raise UnsupportedError(f"{type(self).__name__} has no width to record: define it")
        return jnp.mean(self.width)

    def update(self, action: Action, outcome: Any) -> Self:
        """The posterior's set. It recomputes only what the outcome changed."""
        return self.replace(belief=self.belief.update(action, outcome))

    def with_context(self, context: Any) -> Self:
        return self.replace(belief=self.belief.with_context(context))
