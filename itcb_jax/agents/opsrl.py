"""Optimistic posterior sampling for reinforcement learning."""

import jax.numpy as jnp
from jax import Array

from itcb_jax.agents.bootstrap import MOST_SAMPLES, Bootstrap
from itcb_jax.numerics import checks
from itcb_jax.numerics.fold import fold


class OPSRL(Bootstrap, kind="opsrl"):
    def upper_value(self, draws: Array) -> Array:
        return fold(jnp.maximum, draws)


def opsrl(samples: int = 8, prior_count: float = 1.0, scale: float = 1.0) -> OPSRL:
    """Plan with the best of several posterior draws of each pair's reward and transitions.

    From Tiapkin and others, "Optimistic posterior sampling for reinforcement learning with few
    samples and tight guarantees", NeurIPS 2022. Each episode draws J rewards r and rows p for every
    pair, and Q = max over j of r_j + p_j V. A row is Dirichlet, with the counts of the next states
    seen, and ``prior_count`` for a made-up state that pays the highest reward at every later step.
    That takes the place of the run's prior over transitions.

    The defaults are those of the authors' code for their experiments. The paper's bound needs more
    samples, a larger prior count and wider draws, and it knows the rewards. Their code draws the
    rewards from a Beta(1, 1) prior's posterior, and ours from the run's posterior.

    Args:
        samples: J.
        prior_count: the made-up state's count, n_0.
        scale: multiplies each draw's distance from the mean reward and the observed frequencies.
            It is our addition, for tuning.
    """
    return OPSRL(
        checks.positive("prior_count", prior_count),
        checks.nonnegative("scale", scale),
        checks.count("samples", samples, most=MOST_SAMPLES),
    )
