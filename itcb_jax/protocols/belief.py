"""A world that also learns."""

from typing import Any, ClassVar, Self, cast

import jax
import numpy as np
from jax.typing import ArrayLike

from itcb_jax.numerics import checks
from itcb_jax.numerics.axes import Flag, Key, Scalar, Setting
from itcb_jax.protocols.confidence import Confidence, ConfidenceSet, Construction
from itcb_jax.protocols.environment import Environment, World
from itcb_jax.protocols.errors import lacks, optional
from itcb_jax.protocols.guarantee import Guarantee
from itcb_jax.protocols.space import History, Learner


class Belief[Drawn: Environment, Action, Outcome](World[Drawn], Learner[Action, Outcome]):
    """A prior or posterior. Define ``sample`` and ``update``; the rest enable more agents.

    ``itcb.capabilities`` says which methods each agent and recorder needs.
    """

    is_exact: ClassVar[bool] = True
    """False if ``update`` only approximates Bayes' rule. It then has no information to record."""

    @optional
    def update_from_log(self, actions: Any, outcomes: Any) -> Self:
        """The posterior after many periods, stacked on a leading axis."""
        lacks(self, "update_from_log")

    @optional
    def information(self, action: Action, outcome: Outcome) -> Scalar:
        """The period's path sum: the one-step information just before each observation."""
        lacks(self, "information")

    @optional
    def divergence(self) -> Scalar:
        """KL(this posterior || the prior that it was updated from), in nats."""
        lacks(self, "divergence")

    @optional
    def mean_environment(self) -> Drawn:
        """The environment with the posterior mean for its parameter."""
        lacks(self, "mean_environment")

    @optional
    def optimal_value_ceiling(self) -> Scalar:
        """An upper bound on the posterior mean of the environment's optimal value."""
        lacks(self, "optimal_value_ceiling")

    @optional
    def expected_reward(self, action: Action, outcome: Outcome) -> Scalar:
        """A number whose mean, given this posterior and the action, is the period's mean reward."""
        lacks(self, "expected_reward")

    @optional
    def empty_history(self) -> History[Action, Outcome]:
        """Counts and sample means before any period, for agents that ignore the prior's numbers."""
        lacks(self, "empty_history")

    def tracking(self) -> Self:
        """The same belief, set up for an agent that reads every action's variance each period."""
        return self

    def best_by_estimate(self, key: Key) -> Action:
        return self.mean_environment().best_action(key)

    @optional
    def confidence_set(
        self, delta: ArrayLike, construction: Construction = "information", scale: ArrayLike = 1.0
    ) -> ConfidenceSet:
        """A set that holds the environment with probability 1 - delta/2, if ``scale`` is 1."""
        lacks(self, "confidence_set")

    @staticmethod
    def checked_confidence(
        delta: ArrayLike, construction: Construction, scale: ArrayLike
    ) -> tuple[Scalar, Construction, Scalar]:
        """The arguments of :meth:`confidence_set`, checked."""
        given = Confidence(cast(Setting, delta), construction, cast(Setting, scale))
        for name, value in given._asdict().items():
            if value is None:
                raise ValueError(f"{name} must be given, not None")
        checked = given.checked()
        return checks.floats(checked.delta), construction, checks.floats(checked.scale)

    @optional
    def guarantee(self) -> Guarantee:
        """What is proved about this belief. Only the class that defines it has it, no subclass."""
        lacks(self, "guarantee")

    def broken_assumptions(self) -> list[str]:
        """The assumptions of the paper's confidence sets that this prior breaks, in words."""
        return []

    def check_world(self, environment: Environment) -> None:
        """Raise a ValueError if this belief cannot learn from the environment's outcomes."""

    def explains(self, outcome: Outcome) -> Flag | bool:
        """Whether an outcome is possible. It is asked of users' worlds, whose outcomes are unknown."""
        return True

    def check_periods(self, periods: int) -> None:
        """Raise a ValueError if this belief's counts cannot hold so long a run."""

    def with_room(self, periods: ArrayLike) -> Self:
        """This belief, able to hold so many more periods: itself, unless it keeps a history."""
        return self

    def logged_action(self, action: Action) -> Any:
        """What a log for fitting holds of an action."""
        return action


def is_prior(world: World | Environment | None, prior: Belief) -> bool:
    """Whether a run's world is known to be its prior, as None is."""
    if world is None or world is prior:
        return True
    ours: Any = jax.tree.flatten(prior)
    theirs = jax.tree.flatten(world)
    if ours[1] != theirs[1] or checks.is_traced(prior, world):
        return False
    return all(map(np.array_equal, ours[0], theirs[0]))
