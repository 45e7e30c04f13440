"""The protocols that carry every model. Each is written for one seed.

A period is one decision: a pull of a bandit's arm, or an MDP's whole episode, whose action is a
policy and whose outcome is a trajectory.
"""

from typing import Any, Literal, NoReturn, Self

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from itcb_jax.numerics import checks
from itcb_jax.numerics.resolution import ValueScale
from itcb_jax.numerics.struct import Struct, compiled

Construction = Literal["information", "tight"]
"""The paper's confidence sets, or the narrower ones that are valid too."""


class UnsupportedError(ValueError):
    """An agent or recorder needs something that this model does not offer."""


class AssumptionWarning(UserWarning):
    """A prior breaks an assumption that an agent's guarantee needs."""


def lacks(model: object, method: str) -> NoReturn:
    raise UnsupportedError(f"{type(model).__name__} does not define {method}(), which this needs")


class Environment(Struct):
    """One true parameter. Define ``step``, ``value`` and ``best_action``."""

    def step(self, key: Array, action: Any) -> Any:
        """Draw the outcome of an action."""
        lacks(self, "step")

    def value(self, action: Any) -> Array:
        """The action's exact expected reward."""
        lacks(self, "value")

    def best_action(self, key: Array) -> Any:
        """An action of the highest value, with ties broken at random."""
        lacks(self, "best_action")

    def optimal_value(self) -> Array:
        """The highest value of any action."""
        return self.value(self.best_action(jax.random.key(0)))

    def reward(self, outcome: Any) -> Array:
        """The total reward that an outcome paid."""
        return jnp.asarray(outcome, float)

    def admits(self, action: Any) -> Array:
        """Whether an action is valid. Negative integers are not: they stand for NaN scores."""
        valid = [
            jnp.all(part >= 0 if jnp.issubdtype(part.dtype, jnp.integer) else ~jnp.isnan(part))
            for part in map(jnp.asarray, jax.tree.leaves(action))
        ]
        return jnp.stack(valid).all()

    def context(self) -> Any:
        """What agents may see before they act, such as the actions drawn for this seed."""
        return None

    def advance(self, key: Array) -> Self | None:
        """The environment for a new period, or None if it never changes."""
        return None

    def known_values(self) -> Array:
        """The values of the best action, and of any others that can be listed."""
        return jnp.asarray(self.optimal_value(), float)[None]

    def value_scale(self) -> ValueScale | None:
        """What decides a run's precision, or None to have it measured."""
        return None


class Belief(Struct):
    """A prior or posterior. Define ``sample`` and ``update``; the rest enable more agents."""

    def sample(self, key: Array) -> Environment:
        """Draw an environment."""
        lacks(self, "sample")

    def update(self, action: Any, outcome: Any) -> Self:
        """The posterior after one period."""
        lacks(self, "update")

    def update_from_log(self, actions: Any, outcomes: Any) -> Self:
        """The posterior after many periods, stacked on a leading axis."""
        lacks(self, "update_from_log")

    def information(self, action: Any, outcome: Any) -> Array:
        """The period's path sum: the one-step information just before each observation."""
        lacks(self, "information")

    def divergence(self) -> Array:
        """KL(this posterior || the prior that it was updated from), in nats."""
        lacks(self, "divergence")

    def as_prior(self) -> Self:
        """The same distribution, from which :meth:`divergence` measures anew."""
        return self

    def mean_environment(self) -> Environment:
        """The environment with the posterior mean for its parameter."""
        lacks(self, "mean_environment")

    def random_action(self, key: Array) -> Any:
        """A uniformly random action."""
        lacks(self, "random_action")

    def confidence_set(
        self, delta: ArrayLike, construction: Construction = "information", scale: ArrayLike = 1.0
    ) -> "ConfidenceSet":
        """A set that holds the environment with probability 1 - delta/2, if ``scale`` is 1."""
        lacks(self, "confidence_set")

    @staticmethod
    def checked_confidence(delta: Any, construction: Any, scale: Any) -> tuple[Array, Any, Array]:
        """The arguments of :meth:`confidence_set`, checked."""
        return (
            checks.floats(checks.failure_probability(delta)),
            checks.one_of("construction", construction, "information", "tight"),
            checks.floats(checks.nonnegative("scale", scale)),
        )

    def with_context(self, context: Any) -> Self:
        """This belief once it has seen :meth:`Environment.context`."""
        return self

    def broken_assumptions(self) -> list[str]:
        """The assumptions of the paper's confidence sets that this prior breaks, in words."""
        return []

    def check_world(self, environment: Environment) -> None:
        """Raise a ValueError if this belief cannot learn from the environment's outcomes."""

    def explains(self, outcome: Any) -> Array | bool:
        """Whether an outcome is possible. It is asked of users' worlds, whose outcomes are unknown."""
        return True

    def check_periods(self, periods: int) -> None:
        """Raise a ValueError if this belief's counts cannot hold so long a run."""

    def value_scale(self) -> ValueScale | None:
        """What decides a run's precision, or None to have it measured from draws."""
        return None


class ConfidenceSet(Struct):
    """The environments that a belief finds plausible. Each has a ``centre`` and a ``width``."""

    belief: Any

    def contains(self, environment: Any) -> Array:
        """Whether the environment meets every constraint of the set."""
        lacks(self, "contains")

    def optimistic_action(self, key: Array) -> Any:
        """The action that is best in the most favourable member, with ties broken at random."""
        lacks(self, "optimistic_action")

    def update(self, action: Any, outcome: Any) -> Self:
        """The posterior's set. It recomputes only what the outcome changed."""
        return self.replace(belief=self.belief.update(action, outcome))

    def with_context(self, context: Any) -> Self:
        return self.replace(belief=self.belief.with_context(context))


def optimal_value(world: Environment) -> Array:
    """The highest expected reward of one period in an environment."""
    if not isinstance(world, Environment):
        mend = ": draw one with world.sample(key)" if isinstance(world, Belief) else ""
        raise ValueError(f"world must be one environment, not {type(world).__name__}{mend}")
    return _optimal_value(world)


_optimal_value = compiled(lambda world: world.optimal_value())
