"""A semi-bandit's confidence set: an interval for each item."""

from typing import TYPE_CHECKING, Any

import jax.numpy as jnp
from jax import Array

from itcb_jax.models.bandit import BanditEnvironment
from itcb_jax.models.semi.environment import SemiEnvironment
from itcb_jax.models.semi.space import Chosen
from itcb_jax.numerics.axes import Flag, Key, PerArm, Scalar
from itcb_jax.protocols import ConfidenceSet, Construction

if TYPE_CHECKING:
    from itcb_jax.models.semi.belief import SemiBandit  # noqa: F401


class ItemIntervals(ConfidenceSet["SemiBandit", Array]):
    """The ordinary bandit's set, with items for arms. No union over the actions is needed."""

    delta: Scalar
    construction: Construction
    scale: Scalar

    @property
    def intervals(self) -> Any:
        return self.belief.as_bandit().confidence_set(self.delta, self.construction, self.scale)

    @property
    def centre(self) -> PerArm:
        return self.belief.action_means()

    @property
    def width(self) -> PerArm:
        return self.intervals.width

    def contains(self, environment: SemiEnvironment) -> Flag:
        return self.intervals.contains(BanditEnvironment(environment.means))

    def optimistic_action(self, key: Key) -> Chosen:
        space, ceiling = self.belief.space, self.belief.rewards.ceiling
        if space.is_binary and self.construction == "tight":
            return space.best(key, -jnp.maximum(self.intervals.margins[1], 0), ceiling)
        return space.best(key, jnp.minimum(self.centre + self.width, ceiling))
