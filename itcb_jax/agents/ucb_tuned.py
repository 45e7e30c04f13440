"""UCB-Tuned."""

import jax.numpy as jnp

from itcb_jax.agents.sample_index import SampleIndex, Samples
from itcb_jax.numerics import checks
from itcb_jax.numerics.axes import PerArm


class UCBTuned(SampleIndex, kind="ucb_tuned"):
    def indices(self, state: Samples) -> PerArm:
        means, level = state.means, state.log_time / state.pulls
        variances = state.noise**2
        if state.space.is_binary:
            variances = jnp.minimum(variances, means * (1 - means) + jnp.sqrt(2 * level))
        return means + self.scale * jnp.sqrt(level * variances)


def ucb_tuned(scale: float = 1.0) -> UCBTuned:
    """Choose the highest m + sqrt(V log t / n), where V bounds the arm's variance."""
    return UCBTuned(checks.nonnegative("scale", scale))
