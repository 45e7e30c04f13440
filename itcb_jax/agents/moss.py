"""MOSS."""

import jax.numpy as jnp
from jax import Array

from itcb_jax.agents.sample_index import SampleIndex, Samples
from itcb_jax.numerics import checks
from itcb_jax.numerics.axes import PerArm
from itcb_jax.numerics.elementary import logarithm
from itcb_jax.numerics.entries import Terms


class MOSS(SampleIndex, kind="moss", revision=2):
    is_planned = True
    most_recomputed = 0

    def terms(self, state: Samples, means: Array, weights: Array, noise: Array) -> Terms:
        share = state.planned / (state.space.count / state.space.most_chosen)
        level = logarithm(jnp.maximum(share * weights**2, 1))
        return (means + self.scale * 2 * noise * weights * jnp.sqrt(level),)

    def indices(self, state: Samples, terms: Terms) -> PerArm:
        return terms[0]


def moss(scale: float = 1.0) -> MOSS:
    """Choose the highest m + sqrt(max(0, log(T / (K n))) / n), with K arms and T planned periods.

    An arm has the sample mean m after n pulls, and an untried one comes first. Audibert and Bubeck,
    "Regret bounds and minimax policies under partial monitoring", JMLR, 2010. The formula was checked
    against SMPyBandits' MOSSH, and not the paper. That is for rewards in [0, 1]. Under Gaussian noise,
    twice its standard deviation stands for the range and multiplies the bonus. On a semi-bandit, T
    is the most outcomes that the run can bring: that is our extension, and has no guarantee.

    Args:
        scale: multiplies every bonus. Anything but 1 voids the guarantee.
    """
    return MOSS(checks.nonnegative("scale", scale))
