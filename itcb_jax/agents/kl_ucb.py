"""KL-UCB."""

import jax.numpy as jnp

from itcb_jax.agents.sample_index import SampleIndex, Samples
from itcb_jax.numerics import checks
from itcb_jax.numerics.axes import PerArm
from itcb_jax.numerics.kl_bound import kl_shortfall


class KLUCB(SampleIndex, kind="kl_ucb"):
    def indices(self, state: Samples) -> PerArm:
        level = self.scale**2 * state.log_time / jnp.maximum(state.pulls, 1)
        if state.space.is_binary:
            return -kl_shortfall(state.means, level)
        return state.means + state.noise * jnp.sqrt(2 * level)


def kl_ucb(scale: float = 1.0) -> KLUCB:
    """Choose the highest q with n KL(m, q) <= log t."""
    return KLUCB(checks.nonnegative("scale", scale))
