"""A bandit's posterior with the period's number, for bonuses that grow with time."""

from typing import Any, Self

import jax.numpy as jnp
from jax import Array

from itcb_jax.models.bandit import BanditBelief
from itcb_jax.numerics import checks
from itcb_jax.numerics.struct import Struct


class TimedPosterior(Struct):
    belief: BanditBelief
    constant: Array
    """The part of the bonus that depends on the number of periods."""
    updates: Array

    @classmethod
    def starting_from(cls, prior: BanditBelief, constant: Any) -> Self:
        return cls(prior.tracking(), checks.floats(constant), jnp.int32(0))

    @property
    def period(self) -> Array:
        """t, which is 1 for the first action."""
        return self.updates.astype(float) + 1

    def update(self, action: Any, outcome: Any) -> Self:
        return self.replace(belief=self.belief.update(action, outcome), updates=self.updates + 1)

    def with_context(self, context: Any) -> Self:
        return self.replace(belief=self.belief.with_context(context))
