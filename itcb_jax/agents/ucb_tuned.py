"""UCB-Tuned."""

import math

import jax.numpy as jnp

from itcb_jax.agents.sample_index import SampleIndex, Samples
from itcb_jax.numerics import checks
from itcb_jax.numerics.axes import PerArm
from itcb_jax.numerics.elementary import smaller
from itcb_jax.numerics.entries import Terms


class UCBTuned(SampleIndex, kind="ucb_tuned", revision=2):
    def indices(self, state: Samples, terms: Terms) -> PerArm:
        means, weights = terms
        widths, deviations = jnp.sqrt(state.log_time) * weights, state.noise
        if state.space.is_binary:
            variances = jnp.abs(means * (1 - means))  # An untried arm's would be minus infinity.
            deviations = jnp.sqrt(smaller(variances + math.sqrt(2) * widths, 1 / 4))
        return means + self.scale * widths * deviations


def ucb_tuned(scale: float = 1.0) -> UCBTuned:
    """Choose the highest m + sqrt(V log t / n), with V = min(1/4, m (1 - m) + sqrt(2 log t / n)).

    An arm has the sample mean m after n of t pulls, and an untried one comes first. V bounds its
    variance. This is UCB1-Tuned, from the experiments of Auer, Cesa-Bianchi and Fischer,
    "Finite-time analysis of the multiarmed bandit problem", Machine Learning, 2002, cited from
    memory of the literature. It has no guarantee. SMPyBandits' version leaves out the 1/4.

    Where outcomes are not 0 or 1, ours estimates no variance: V is that of the prior's noise.

    Args:
        scale: multiplies every bonus.
    """
    return UCBTuned(checks.nonnegative("scale", scale))
