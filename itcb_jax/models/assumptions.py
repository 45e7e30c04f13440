"""What agents and bounds assume of a prior: finite variance, and the paper's Assumptions 1 and 2."""

import numpy as np
from jax import Array

from itcb_jax.capabilities import Capability
from itcb_jax.conjugate.dirichlet import ROUNDING
from itcb_jax.conjugate.reward_beliefs import BetaTable, RewardBelief

FINITE_VARIANCE = Capability(
    "mean rewards of finite variance",
    condition=lambda prior: getattr(prior, "has_variances", True),
    demand="a normal-gamma prior has none unless its shape is above 1. Raise shape",
)


def concentration_faults(name: str, alpha: Array | np.ndarray) -> list[str]:
    """What is wrong with a prior whose last axis is its categories."""
    least = float(np.min(alpha))
    floor = 2 / np.shape(alpha)[-1]
    # With one category there is nothing to learn.
    if floor == 2 or least * (1 + ROUNDING) >= floor:
        return []
    return [
        f"Assumption 2 needs every entry of {name} to be at least {floor:.3g}, but one is {least:.3g}"
    ]


def reward_faults(rewards: RewardBelief) -> list[str]:
    if isinstance(rewards, BetaTable):
        return concentration_faults("reward_prior", np.asarray(rewards.table.prior).T)
    return ["Assumption 1 needs bounded rewards, but these are Gaussian"]
