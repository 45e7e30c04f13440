"""KL-UCB."""

import jax.numpy as jnp

from itcb_jax.agents.sample_index import SampleIndex, Samples
from itcb_jax.numerics import checks
from itcb_jax.numerics.axes import PerArm
from itcb_jax.numerics.entries import Terms
from itcb_jax.numerics.kl_bound import kl_shortfall


class KLUCB(SampleIndex, kind="kl_ucb", revision=2):
    def indices(self, state: Samples, terms: Terms) -> PerArm:
        """For outcomes of 0 or 1 they are q - 1, since q would round to false ties at 1."""
        means, weights = terms
        levels = state.log_time * (self.scale * weights) ** 2
        if state.space.is_binary:
            return jnp.where(means == jnp.inf, means, -kl_shortfall(jnp.minimum(means, 1), levels))
        return means + state.noise * jnp.sqrt(2 * levels)

    def offset(self, state: Samples) -> float:
        return float(state.space.is_binary)


def kl_ucb(scale: float = 1.0) -> KLUCB:
    """Choose the highest q with n KL(m, q) <= log t, for an arm's sample mean m after n of t pulls.

    An untried arm comes first. Garivier and Cappé, "The KL-UCB algorithm for bounded stochastic
    bandits and beyond", COLT 2011, cited from memory of the literature. Their bound adds
    3 log log t to the level; they recommend leaving it out, as ours does. KL is between coins if
    outcomes are 0 or 1. Otherwise it is between normals with the prior's noise s, so that
    q = m + s sqrt(2 log t / n).

    Args:
        scale: its square multiplies log t, so that it multiplies a small bonus. Above about 3,
            float32 ties the arms that have failed only once or twice.
    """
    return KLUCB(checks.nonnegative("scale", scale))
