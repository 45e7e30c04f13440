"""A posterior with the period's number, for bonuses that grow with time."""

from typing import Any, Self

import jax.numpy as jnp

from itcb_jax.numerics import checks
from itcb_jax.numerics.axes import Count, Numbers, Scalar, Setting
from itcb_jax.numerics.struct import Struct
from itcb_jax.protocols import Belief


class TimedPosterior(Struct):
    belief: Any
    constant: Scalar
    """The part of the bonus that depends on the number of periods."""
    updates: Count

    @classmethod
    def starting_from(cls, prior: Belief, constant: Setting) -> Self:
        return cls(prior.tracking(), checks.floats(constant), jnp.int32(0))

    @property
    def period(self) -> Scalar:
        """t, which is 1 for the first action."""
        return self.updates.astype(float) + 1

    def update(self, action: Any, outcome: Any) -> Self:
        return self.replace(belief=self.belief.update(action, outcome), updates=self.updates + 1)

    def with_context(self, context: Numbers) -> Self:
        return self.replace(belief=self.belief.with_context(context))


class Countdown(TimedPosterior):
    """Its constant is the planned number of periods."""

    @property
    def later(self) -> Scalar:
        """The planned periods after this one."""
        return jnp.maximum(self.constant - self.period, 0)
