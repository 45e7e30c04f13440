"""What the frequentist agents for bandits share: sample means, and an index of each arm."""

from typing import Self

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from itcb_jax.agents.base import Agent
from itcb_jax.capabilities import NOISE_SCALES, Capability
from itcb_jax.models.arms import ArmHistory
from itcb_jax.models.bandit import BanditBelief
from itcb_jax.numerics import checks
from itcb_jax.numerics.axes import Arm, Count, Key, Numbers, PerArm, Scalar, Setting
from itcb_jax.numerics.choice import random_argmax
from itcb_jax.numerics.struct import compiled


class Samples(ArmHistory):
    noise: PerArm
    """Each arm's sub-Gaussian standard deviation: 1/2 for outcomes in [0, 1]."""
    planned: Scalar
    updates: Count

    @property
    def means(self) -> PerArm:
        return self.outcomes.mean()

    @property
    def pulls(self) -> PerArm:
        return self.outcomes.counts.astype(float)

    @property
    def log_time(self) -> Scalar:
        return jnp.log(jnp.maximum(self.updates, 1).astype(float))

    def update(self, action: Numbers, outcome: Numbers) -> Self:
        return super().update(action, outcome).replace(updates=self.updates + 1)

    def best_by_estimate(self, key: Key) -> Arm:
        return random_argmax(key, jnp.where(self.pulls > 0, self.means, -jnp.inf))


class SampleIndex(Agent[BanditBelief, Samples, Array, Array]):
    """Try each arm once, and then choose the highest index. Of the prior it reads only the noise."""

    scale: Setting

    def needs(self) -> list[Capability]:
        return [NOISE_SCALES]

    def init(self, key: Key, prior: BanditBelief, periods: ArrayLike) -> Samples:
        self.check_prior(prior)
        history, planned = prior.empty_history(), checks.floats(checks.positive("periods", periods))
        return Samples(history.space, history.outcomes, prior.noise_scales(), planned, jnp.int32(0))

    def indices(self, state: Samples) -> PerArm:
        """Those of untried arms are ignored."""
        raise NotImplementedError

    def scores(self, state: Samples) -> PerArm:
        """Each arm's index, which is infinite until it is tried."""
        return jnp.where(state.pulls > 0, self.indices(state), jnp.inf)

    @compiled
    def act(self, key: Key, state: Samples) -> Arm:
        return random_argmax(key, self.scores(state))
