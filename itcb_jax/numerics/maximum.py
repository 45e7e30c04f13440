"""Upper bounds on the mean of a maximum. For any level u, max Y <= u + the sum of (Y - u)+."""

import jax.numpy as jnp
from jax.scipy.stats import norm

from itcb_jax.numerics.axes import PerArm, Scalar


def normal_maximum_ceiling(means: PerArm, variances: PerArm) -> Scalar:
    """At least E max Y, for normal Y with these marginals and any dependence."""
    std = jnp.sqrt(jnp.maximum(variances, 1e-20))
    level = means.max()
    for _ in range(3):
        z = jnp.where(std > 1e-9, (level - means) / std, 30)
        level += jnp.maximum(norm.sf(z).sum() - 1, 0) / ((norm.pdf(z) / std).sum() + 1e-9)
    z = jnp.minimum((level - means) / std, 30)
    return level + (std * (norm.pdf(z) - z * norm.sf(z))).sum()
