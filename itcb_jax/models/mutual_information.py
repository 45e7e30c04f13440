"""The mutual information between which action is best and each action's next outcome."""

import jax.numpy as jnp
from jax import Array

from itcb_jax.models.best_arm import BestArm
from itcb_jax.numerics.axes import PerArm
from itcb_jax.numerics.barrier import computed_once
from itcb_jax.numerics.elementary import logarithm, polynomial

# Of ((1 + u) log(1 + u) - u) / u^2.
_SERIES = [(-1) ** k / ((k + 1) * (k + 2)) for k in range(6)]


def divergence_terms(chances: Array, changes: Array) -> Array:
    """Terms that sum to KL(chances + changes || chances). None is negative, so none cancels."""
    ratio = jnp.maximum(changes / jnp.maximum(chances, 1e-30), -1)
    direct = (chances + changes) * logarithm(jnp.maximum(1 + ratio, 1e-30), ratio) - changes
    is_small = jnp.abs(ratio) < (0.1 if ratio.dtype == jnp.float32 else 0.005)
    series = changes * ratio * polynomial(_SERIES, ratio)
    return jnp.where(is_small, series, jnp.where(ratio > -1, direct, chances))


@computed_once
def of_coins(best: BestArm, successes: PerArm, failures: PerArm) -> PerArm:
    """For outcomes of 1 and 0, which have these chances."""
    shifts = jnp.clip(best.conditional_shifts(), -successes[None], failures[None])
    terms = divergence_terms(successes[None], shifts) + divergence_terms(failures[None], -shifts)
    return (best.chances[:, None] * terms).sum(0)
