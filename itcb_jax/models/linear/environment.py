"""A linear bandit with a known parameter."""

from typing import Self

import jax.numpy as jnp
from jax import Array

from itcb_jax.conjugate.gaussian import product
from itcb_jax.models.bandit import BanditEnvironment
from itcb_jax.models.linear.actions import ActionDrawer
from itcb_jax.numerics import checks, random
from itcb_jax.numerics.axes import Arm, Features, Key, Scalar, Vector
from itcb_jax.numerics.overrides import overrides
from itcb_jax.numerics.resolution import ValueScale
from itcb_jax.numerics.special import clipped_normal_mean
from itcb_jax.numerics.struct import static
from itcb_jax.protocols import Environment


class HasFeatures:
    """An environment whose context is its actions' features."""

    redraw: ActionDrawer | None
    drawn: bool


class LinearEnvironment(BanditEnvironment, HasFeatures, kind="linear_bandit.environment"):
    """The outcome of action a is ``actions[a] @ parameter`` plus Gaussian noise."""

    parameter: Vector
    actions: Features
    noise_std: Scalar
    clip: Array | None = None
    """The bounds of the reward, if it is the clipped outcome."""
    redraw: ActionDrawer | None = None
    """Draws each period's actions, in a contextual bandit."""
    drawn: bool = static(default=False)
    """Whether the actions were drawn, so that an agent must be shown them."""

    def step(self, key: Key, action: Arm) -> Scalar:
        return self.means[action] + self.noise_std * random.normal(key, (), self.means.dtype)

    def mean_reward(self, mean: Array) -> Array:
        """The expected reward of an action with this mean outcome."""
        return mean if self.clip is None else clipped_normal_mean(mean, self.noise_std, *self.clip)

    def value(self, action: Arm) -> Scalar:
        return self.mean_reward(self.means[action])

    def is_ranked_by_means(self) -> bool:
        return not overrides(self, LinearEnvironment, "mean_reward", "value", "best_action")

    def optimal_value(self) -> Scalar:
        best = super().optimal_value()
        return self.mean_reward(best) if self.is_ranked_by_means() else best

    def reward(self, outcome: Scalar) -> Scalar:
        return outcome if self.clip is None else jnp.clip(outcome, *self.clip)

    def value_scale(self) -> ValueScale:
        scale = ValueScale.of_arms(self.means, self.noise_std)
        # Other actions will have other gaps.
        return scale if self.redraw is None else scale._replace(least_gap=0.0)

    def context(self) -> Features:
        return self.actions

    def advance(self, key: Key) -> Self | None:
        if self.redraw is None:
            return None
        actions = checks.floats(self.redraw(key))
        return self.replace(actions=actions, means=product(actions, self.parameter))


def check_actions(environment: Environment, drawn: str, model: str) -> None:
    """Refuse a world whose actions do not suit a ``model`` prior's, which are ``drawn`` so often."""
    if not isinstance(environment, HasFeatures):
        if drawn != "never":
            raise ValueError(f"the prior's actions are drawn, so world must be a {model} bandit")
    elif environment.redraw is not None and drawn != "each period":
        raise ValueError(
            f"world's actions change each period: use a contextual_{model}_bandit prior"
        )
    elif environment.drawn and drawn == "never":
        raise ValueError(
            "world's actions are drawn, but the prior's are fixed: draw both, or neither. "
            "prior.environment(theta) is a world with the prior's actions"
        )
