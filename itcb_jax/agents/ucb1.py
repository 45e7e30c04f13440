"""UCB1."""

import jax.numpy as jnp
from jax import Array

from itcb_jax.agents.sample_index import SampleIndex, Samples
from itcb_jax.numerics import checks
from itcb_jax.numerics.axes import PerArm
from itcb_jax.numerics.entries import Terms


class UCB1(SampleIndex, kind="ucb1", revision=2):
    def terms(self, state: Samples, means: Array, weights: Array, noise: Array) -> Terms:
        return means, 2 * noise * weights

    def indices(self, state: Samples, terms: Terms) -> PerArm:
        means, widths = terms
        return means + self.scale * jnp.sqrt(2 * state.log_time) * widths


def ucb1(scale: float = 1.0) -> UCB1:
    """Choose the highest m + sqrt(2 log t / n), for an arm's sample mean m after n of t pulls.

    An untried arm comes first. Auer, Cesa-Bianchi and Fischer, "Finite-time analysis of the
    multiarmed bandit problem", Machine Learning, 2002, cited from memory of the literature. That is
    for rewards in [0, 1]. Under Gaussian noise, twice its standard deviation stands for the range
    and multiplies the bonus, which leaves the proof's tail bounds as they are.

    On a semi-bandit it chooses the highest sum of indices. That is CombUCB1, of Kveton, Wen, Ashkan
    and Szepesvári, "Tight regret bounds for stochastic combinatorial semi-bandits", AISTATS 2015,
    also cited from memory. They have 1.5 in place of 2, which is a ``scale`` of sqrt(0.75).

    Args:
        scale: multiplies every bonus. Anything but 1 voids the guarantee.

    >>> import jax, itcb_jax as itcb
    >>> agent = ucb1()
    >>> state = agent.init(jax.random.key(0), itcb.bernoulli_bandit(2), periods=100)
    >>> agent.scores(agent.update(state, 0, 1)).tolist()
    [1.0, inf]
    """
    return UCB1(checks.nonnegative("scale", scale))
