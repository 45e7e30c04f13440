"""MOSS."""

import jax.numpy as jnp

from itcb_jax.agents.sample_index import SampleIndex, Samples
from itcb_jax.numerics import checks
from itcb_jax.numerics.axes import PerArm
from itcb_jax.numerics.elementary import logarithm


class MOSS(SampleIndex, kind="moss"):
    def indices(self, state: Samples) -> PerArm:
        level = logarithm(jnp.maximum(state.planned / state.space.count / state.pulls, 1))
        return state.means + self.scale * 2 * state.noise * jnp.sqrt(level / state.pulls)


def moss(scale: float = 1.0) -> MOSS:
    """Choose the highest m + sqrt(max(0, log(T / (K n))) / n), with K arms and T periods."""
    return MOSS(checks.nonnegative("scale", scale))
