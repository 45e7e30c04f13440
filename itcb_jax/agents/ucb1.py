"""UCB1."""

import jax.numpy as jnp

from itcb_jax.agents.sample_index import SampleIndex, Samples
from itcb_jax.numerics import checks
from itcb_jax.numerics.axes import PerArm


class UCB1(SampleIndex, kind="ucb1"):
    def indices(self, state: Samples) -> PerArm:
        width = self.scale * 2 * state.noise
        return state.means + width * jnp.sqrt(2 * state.log_time / state.pulls)


def ucb1(scale: float = 1.0) -> UCB1:
    """Choose the highest m + sqrt(2 log t / n), for an arm's sample mean m after n of t pulls."""
    return UCB1(checks.nonnegative("scale", scale))
