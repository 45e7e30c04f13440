"""One true semi-bandit."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from itcb_jax.conjugate.rewards import Rewards
from itcb_jax.models.semi.space import Chosen, Combinations, marked_sum
from itcb_jax.numerics import random
from itcb_jax.numerics.axes import Flag, Key, Numbers, PerArm, Scalar
from itcb_jax.numerics.fold import fold
from itcb_jax.numerics.resolution import ValueScale
from itcb_jax.protocols import Environment


class SemiEnvironment(Environment[Array, Array], kind="semi_bandit.environment"):
    """Each chosen item pays independently, and the reward is the sum."""

    space: Combinations
    rewards: Rewards

    @property
    def means(self) -> PerArm:
        """Each item's mean outcome."""
        return self.rewards.mean

    def specification(self) -> dict[str, Any]:
        return self.space.specification() | {"rewards": self.rewards}

    def named_arrays(self) -> Rewards:
        return self.rewards

    def step(self, key: Key, action: Numbers) -> PerArm:
        means, chosen = self.means, self.space.marks(action)
        if self.space.is_binary:
            uniform = random.paired_uniforms if means.dtype == jnp.float32 else random.uniform
            paid = (self.space.per_item(partial(uniform, key), chosen) < means).astype(means.dtype)
        else:
            noise = self.space.per_item(partial(random.normal, key, dtype=means.dtype), chosen)
            paid = means + jnp.sqrt(self.rewards.variance()) * noise
        return jnp.where(chosen, paid, 0)

    def value(self, action: Numbers) -> Scalar:
        return marked_sum(self.space.marks(action), self.means)

    def best_action(self, key: Key) -> Chosen:
        return self.space.best(key, self.means)

    def reward(self, outcome: Numbers) -> Scalar:
        return fold(jnp.add, jnp.asarray(outcome, float))

    def admits(self, action: Array) -> Flag:
        return self.space.admits(action)

    def stakes(self) -> tuple[Array, Array]:
        gaps = self.space.gaps(self.means)
        return gaps, gaps

    def value_scale(self) -> ValueScale:
        rewards = jax.tree.map(lambda x: np.asarray(x, float), self.rewards)
        variances = np.asarray(rewards.variance())
        noise = variances.min(initial=np.inf, where=variances > 0) ** 0.5
        size = 1.0 if self.space.is_binary else float(np.abs(rewards.mean).max())
        gap = ValueScale.of_arms(rewards.mean, noise).typical_gap
        return ValueScale(size, size * self.space.most_chosen, float(noise), gap)
