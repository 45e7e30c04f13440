"""One true parameter, and anything that draws one."""

from typing import Any, ClassVar, Self

import jax
import jax.numpy as jnp
from jax import Array

from itcb_jax.numerics.axes import Flag, Key, Scalar
from itcb_jax.numerics.resolution import ValueScale
from itcb_jax.numerics.struct import Struct, compiled
from itcb_jax.protocols.errors import lacks, optional
from itcb_jax.protocols.space import ActionSpace


class Environment[Action, Outcome](Struct):
    """One true parameter. Define ``step``, ``value`` and ``best_action``."""

    is_continuing: ClassVar[bool] = False
    """Whether ``optimal_value`` is a long-run average, which one period's value may exceed."""

    @optional
    def step(self, key: Key, action: Action) -> Outcome:
        """Draw the outcome of an action."""
        lacks(self, "step")

    @optional
    def value(self, action: Action) -> Scalar:
        """The action's exact expected reward."""
        lacks(self, "value")

    @optional
    def best_action(self, key: Key) -> Action:
        """An action of the highest value, with ties broken at random."""
        lacks(self, "best_action")

    def optimal_value(self) -> Scalar:
        """The highest value of any action."""
        return self.value(self.best_action(jax.random.key(0)))

    def reward(self, outcome: Outcome) -> Scalar:
        """The total reward that an outcome paid."""
        return jnp.asarray(outcome, float)

    def admits(self, action: Action) -> Flag:
        """Whether an action is valid. Negative integers are not: they stand for NaN scores."""
        return ActionSpace[Action, Outcome]().admits(action)

    def context(self) -> Any:
        """What agents may see before they act, such as the actions drawn for this seed."""
        return None

    def react(self, action: Action, outcome: Outcome) -> Self:
        """The environment after a period, if what was done in it leaves a mark."""
        return self

    def advance(self, key: Key) -> Self | None:
        """The environment for a new period, or None if time alone never changes it."""
        return None

    def present(self) -> "Environment[Action, Outcome]":
        """What priors and recorders see: itself, or the one that it holds for this period."""
        return self

    def named_arrays(self) -> Any:
        """Its numbers, as ``itcb replay`` saves them."""
        return self

    def known_values(self) -> Array:
        """The values of the best action, and of any others that can be listed."""
        return jnp.asarray(self.optimal_value(), float)[None]

    def stakes(self) -> tuple[Array, Array]:
        """For each choice: what it loses in a period, and how plainly one period shows that.

        The second is the loss over its noise, up to a constant. They need only be roughly right:
        ``analysis.bayesian_regret`` judges from them how hard the environment is.
        """
        gaps = jnp.abs(self.optimal_value() - self.known_values())
        return gaps, gaps

    def value_scale(self) -> ValueScale | None:
        """What decides a run's precision, or None to have it measured."""
        return None


class World[Drawn: Environment](Struct):
    """A distribution of environments, from which each seed draws its own. Define ``sample``."""

    @optional
    def sample(self, key: Key) -> Drawn:
        """Draw an environment."""
        lacks(self, "sample")

    def as_prior(self) -> Self:
        """The same distribution, from which a belief's ``divergence`` measures anew."""
        return self

    def value_scale(self) -> ValueScale | None:
        """What decides a run's precision, or None to have it measured from draws."""
        return None


def drawn_from(world: World | Environment, key: Key) -> Environment:
    """A fixed world is its own draw."""
    return world.sample(key) if isinstance(world, World) else world


def optimal_value(world: Environment) -> Scalar:
    """The highest expected reward of one period in an environment."""
    if not isinstance(world, Environment):
        mend = ": draw one with world.sample(key)" if isinstance(world, World) else ""
        raise ValueError(f"world must be one environment, not {type(world).__name__}{mend}")
    return _optimal_value(world)


_optimal_value = compiled(lambda world: world.optimal_value())
