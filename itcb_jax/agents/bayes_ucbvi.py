"""Bayes-UCBVI: value iteration with a posterior quantile in place of a bonus."""

import math

from jax import Array

from itcb_jax.agents.bootstrap import MOST_SAMPLES, Bootstrap
from itcb_jax.numerics import checks
from itcb_jax.numerics.struct import static
from itcb_jax.planning.ranks import nth_largest


class BayesUCBVI(Bootstrap, kind="bayes_ucbvi"):
    quantile: float = static()

    def upper_value(self, draws: Array) -> Array:
        # Rounded first, since 0.55 times 100 comes to just over 55.
        below = max(math.ceil(round(self.quantile * self.samples, 6)), 1) - 1
        return nth_largest(draws, self.samples - below)


def bayes_ucbvi(
    quantile: float = 0.85, samples: int = 64, prior_count: float = 1.0, scale: float = 1.0
) -> BayesUCBVI:
    """Plan with a posterior quantile of each pair's reward plus next value.

    From Tiapkin and others, "From Dirichlet to Rubin: optimistic exploration in RL without
    bonuses", ICML 2022. Each episode draws B rewards r and rows p for every pair, as :func:`opsrl`
    does. Q is the least of the B values of r + p V that a share ``quantile`` of them do not exceed.

    The defaults are those of the paper's experiments, from memory of it. Its bound needs an exact
    quantile that rises with the visits, and a larger prior count. It knows the rewards: here they
    are drawn from the run's posterior, and the quantile is that of the sum.

    Args:
        quantile: kappa. Each value compiles a program of its own.
        samples: B.
        prior_count: the count, n_0, of a made-up next state that pays the most at every later step.
        scale: multiplies each draw's distance from the mean reward and the observed frequencies.
            It is our addition, for tuning.
    """
    if checks.is_traced(quantile):
        raise ValueError("quantile cannot be traced: make it a static argument, or vary scale")
    return BayesUCBVI(
        checks.positive("prior_count", prior_count),
        checks.nonnegative("scale", scale),
        checks.count("samples", samples, most=MOST_SAMPLES),
        float(checks.probability("quantile", quantile)),
    )
