"""What an agent may do, and what can be learned from doing it with no prior."""

from typing import Any, ClassVar, Self, cast

import jax
import jax.numpy as jnp
from jax import Array

from itcb_jax.numerics.axes import Flag, Key
from itcb_jax.numerics.choice import random_argmax
from itcb_jax.numerics.struct import Struct
from itcb_jax.protocols.errors import lacks, optional


class ActionSpace[Action, Outcome](Struct):
    """It owns random actions, validity and the checking of observations. This one knows no sizes."""

    is_factored: ClassVar[bool] = False
    """Whether the actions are the policies of an MDP that has no one table."""
    is_continuing: ClassVar[bool] = False
    """Whether an action leads to a state, and nothing ever resets."""
    has_history: ClassVar[bool] = False
    """Whether an action means the same in every period, so that its outcomes can be averaged."""

    @optional
    def sample(self, key: Key) -> Action:
        """A uniformly random action."""
        lacks(self, "sample")

    def best(self, key: Key, scores: Array, offset: float = 0.0) -> Action:
        """The action whose arms' scores have the highest sum, with ties broken at random.

        Each arm's score is ``offset`` more than is given: near a ceiling, only the shortfalls keep
        their order. It matters only where actions hold different numbers of arms.
        """
        return cast(Action, random_argmax(key, scores))

    def admits(self, action: Action) -> Flag:
        """Whether an action is valid. Negative integers are not: they stand for NaN scores."""
        valid = [
            jnp.all(part >= 0 if jnp.issubdtype(part.dtype, jnp.integer) else ~jnp.isnan(part))
            for part in map(jnp.asarray, jax.tree.leaves(action))
        ]
        return jnp.stack(valid).all()

    def other_forms(self) -> list[jax.ShapeDtypeStruct]:
        """What an action may look like, besides a best action."""
        return []

    def decisions(self) -> tuple[int, ...]:
        """The shape of an action's separate decisions, each of which may explore by itself."""
        return ()

    def checked(self, action: Any, outcome: Any, ndim: int = 0) -> tuple[Action, Outcome]:
        """One period's action and outcome as arrays, or a log of them if ``ndim`` is 1."""
        return action, outcome


class Learner[Action, Outcome](Struct):
    """What takes in observations: a belief, or a history."""

    def get_action_space(self) -> ActionSpace[Action, Outcome]:
        """What an agent may do."""
        return ActionSpace()

    @optional
    def update(self, action: Action, outcome: Outcome) -> Self:
        """What is known after one more period."""
        lacks(self, "update")

    def with_context(self, context: Any) -> Self:
        """This, once it has seen :meth:`Environment.context`."""
        return self

    @optional
    def random_action(self, key: Key) -> Action:
        """A uniformly random action."""
        lacks(self, "random_action")

    @optional
    def best_by_estimate(self, key: Key) -> Action:
        """The action that is best if the estimate of the environment is true."""
        lacks(self, "best_by_estimate")

    def checked(self, action: Any, outcome: Any, ndim: int = 0) -> tuple[Action, Outcome]:
        """Real observations, checked while their values are visible: compiled code sees only shapes."""
        return self.get_action_space().checked(action, outcome, ndim)

    def checked_log(
        self, actions: Any, outcomes: Any, contexts: Any = None
    ) -> tuple[Action, Outcome, Array | None]:
        """Many periods' actions, outcomes and contexts, checked."""
        return *self.checked(actions, outcomes, 1), contexts


class History[Action, Outcome](Learner[Action, Outcome]):
    """Counts and sample means: the knowledge of an agent that takes only sizes from the prior."""

    def random_action(self, key: Key) -> Action:
        return self.get_action_space().sample(key)
