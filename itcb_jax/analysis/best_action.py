"""Russo and Van Roy's bound on Thompson sampling's information ratio, about the best action."""

from typing import Any

from itcb_jax.capabilities import ARM_NOISE, LINEAR_FEATURES
from itcb_jax.numerics.struct import is_built_in


def best_action_limit(prior: Any) -> float | None:
    """The most squared regret for each nat: 2 n s^2, for n directions and rewards of scale s."""
    if not is_built_in(type(prior)):
        return None
    if prior.marginal_family == "beta":
        return float(prior.arms / 2)
    if LINEAR_FEATURES.is_offered_by(prior):
        actions = prior.extremes()
        directions = prior.arms if prior.clip is not None else min(prior.arms, actions.rank)
        variance = actions.variance + float(prior.noise_std) ** 2
        return None if actions.faults else float(2 * directions * variance)
    if prior.marginal_family == "normal" and ARM_NOISE.is_offered_by(prior):
        return float(2 * prior.arms * (prior.action_variances() + prior.noise_variances()).max())
    return None
