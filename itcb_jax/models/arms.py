"""A bandit's action space, and each arm's own outcomes."""

from typing import ClassVar, Literal, Self

import jax.numpy as jnp
from jax import Array

from itcb_jax.conjugate.tally import Tally
from itcb_jax.models.semi.space import Combinations
from itcb_jax.numerics import checks, random
from itcb_jax.numerics.axes import Arm, Flag, Key, Numbers
from itcb_jax.numerics.struct import static
from itcb_jax.protocols import ActionSpace, History


class Arms(ActionSpace[Array, Array]):
    """An action is a number below ``count``, and an outcome is one real number."""

    count: int = static()
    drawn: Literal["never", "once", "each period"] = "never"
    """When the arms' features are drawn, to be shown to the agent as a context."""
    is_binary: bool = static(default=False)
    """Whether every outcome is 0 or 1."""

    most_chosen: ClassVar[int] = 1

    @property
    def has_history(self) -> bool:  # type: ignore[override]
        return self.drawn != "each period"

    def sample(self, key: Key) -> Arm:
        return random.integers(key, self.count)

    def admits(self, action: Arm) -> Flag:
        checks.indices("a bandit's action", action, self.count, shape=())
        return jnp.asarray((action >= 0) & (action < self.count))

    def checked(self, action: Numbers, outcome: Numbers, ndim: int = 0) -> tuple[Array, Array]:
        outcome = checks.finite("outcome", outcome, ndim)
        if self.is_binary:
            demand = "must be 0 or 1 under a Beta or logistic prior"
            checks.require("outcome", outcome, lambda x: (x == 0) | (x == 1), demand)
        return checks.indices("action", action, self.count, outcome.shape), checks.floats(outcome)


class ArmHistory(History[Array, Array]):
    """Each arm's own outcomes, whatever features the arms have."""

    space: Arms | Combinations
    outcomes: Tally

    def get_action_space(self) -> Arms | Combinations:
        return self.space

    def update(self, action: Numbers, outcome: Numbers) -> Self:
        chosen, paid = self.checked(action, outcome)
        if isinstance(self.space, Arms):
            return self.replace(outcomes=self.outcomes.add(chosen, paid))
        counts = self.outcomes.counts + chosen.astype(jnp.int32)
        return self.replace(outcomes=Tally(counts, self.outcomes.sums.add(paid)))

    def best_by_estimate(self, key: Key) -> Array:
        return self.space.best(key, self.outcomes.mean())
