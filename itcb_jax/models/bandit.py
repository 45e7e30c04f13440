"""What bandits share: their actions are indices, and each has a mean outcome."""

from typing import Any, Self

import jax
import jax.numpy as jnp
from jax import Array, lax

from itcb_jax.numerics import checks, random
from itcb_jax.numerics.choice import random_argmax
from itcb_jax.protocols import Belief, ConfidenceSet, Environment


class BanditEnvironment(Environment):
    """Subclasses have ``means``: the mean outcome of each action."""

    means: Array

    def value(self, action: Array) -> Array:
        return self.means[action]

    def best_action(self, key: Array) -> Array:
        return random_argmax(key, self.means)

    def optimal_value(self) -> Array:
        return self.means.max()

    def admits(self, action: Array) -> Array:
        checks.indices("a bandit's action", action, len(self.means), shape=())
        return (action >= 0) & (action < len(self.means))


class BanditBelief(Belief):
    """A belief about a bandit, with the marginal of each action's mean outcome."""

    @property
    def arms(self) -> int:
        """The number of actions."""
        raise NotImplementedError

    def action_means(self) -> Array:
        """The posterior mean of each action's mean outcome."""
        raise NotImplementedError

    def action_variances(self) -> Array:
        """The posterior variance of each action's mean outcome."""
        raise NotImplementedError

    def action_quantiles(self, tail: Array) -> Array:
        """The value that each action's mean outcome exceeds with probability ``tail``."""
        raise NotImplementedError

    def action_information(self) -> Array:
        """The information that each action's outcome would give."""
        raise NotImplementedError

    def sample_means(self, key: Array, count: int) -> Array:
        """Independent posterior draws of every action's mean outcome, [action, draw]."""
        keys = jax.vmap(random.fold_in, (None, 0))(key, jnp.arange(count))
        return jax.vmap(lambda key: self.sample(key).means, out_axes=1)(keys)  # type: ignore[attr-defined]

    def tracking(self) -> Self:
        """The same belief, set up for an agent that reads every action's variance each period."""
        return self

    def random_action(self, key: Array) -> Array:
        return random.integers(key, self.arms)

    def checked(self, action: Any, outcome: Any, ndim: int = 0) -> tuple[Array, Array]:
        """One observation, or a log of them, as arrays."""
        outcome = checks.finite("outcome", outcome, ndim)
        return checks.indices("action", action, self.arms, outcome.shape), checks.floats(outcome)

    def update_from_log(self, actions: Any, outcomes: Any) -> Self:
        return _replay(self, *self.checked(actions, outcomes, 1))

    def check_world(self, environment: Environment) -> None:
        if not isinstance(environment, BanditEnvironment):
            raise ValueError(
                f"world must be a bandit, as the prior is, not {type(environment).__name__}"
            )
        if len(environment.means) != self.arms:
            raise ValueError(
                f"world has {len(environment.means)} actions, but the prior has {self.arms}"
            )


@jax.jit
def _replay(belief: Any, actions: Array, outcomes: Array) -> Any:
    return lax.scan(lambda b, seen: (b.update(*seen), None), belief, (actions, outcomes))[0]


class Intervals(ConfidenceSet):
    """For each action, its mean outcome lies within ``width`` of ``centre``."""

    @property
    def centre(self) -> Array:
        return self.belief.action_means()

    @property
    def width(self) -> Array:
        raise NotImplementedError

    def contains(self, environment: BanditEnvironment) -> Array:
        return jnp.all(jnp.abs(environment.means - self.centre) <= self.width)

    def optimistic_action(self, key: Array) -> Array:
        return random_argmax(key, self.centre + self.width)
