"""Each action's posterior mean and variance, kept up to date in O(actions x dim) a period."""

from typing import Self

import jax.numpy as jnp
from jax import Array, lax

from itcb_jax.conjugate.gaussian import Correction, Gaussian, product
from itcb_jax.numerics.axes import Count, Features, PerArm
from itcb_jax.numerics.struct import Struct

# Subtracting leaves errors of the size of the old variance's rounding. So recompute once a variance
# has shrunk this many times over, and after this many updates in any case.
_SHRINKAGE = 256
_UPDATES = 1024


class ActionMoments(Struct):
    prior_means: PerArm
    shifts: PerArm
    """Kept apart from the prior means, whose rounding would swallow small steps."""
    variances: PerArm
    floors: PerArm
    age: Count

    @property
    def means(self) -> PerArm:
        return self.prior_means + self.shifts

    @classmethod
    def exact(cls, gaussian: Gaussian, actions: Features) -> Self:
        return cls(product(actions, gaussian.origin), *_recomputed(gaussian, actions), jnp.int32(0))

    def corrected(self, correction: Correction, posterior: Gaussian, actions: Features) -> Self:
        covariances = product(actions, correction.gain)
        variances = self.variances - covariances * (covariances * (1 / correction.total))
        age = (self.age + 1) % _UPDATES
        stale = (age == 0) | ((variances - self.floors).min() < 0)
        tracked = self.shifts + covariances * correction.step, variances, self.floors
        kept: tuple[Array, Array, Array] = lax.cond(
            stale, lambda: _recomputed(posterior, actions), lambda: tracked
        )
        return type(self)(self.prior_means, *kept, age)


def _recomputed(gaussian: Gaussian, actions: Features) -> tuple[PerArm, PerArm, PerArm]:
    variances = gaussian.variance(actions)
    return (
        product(actions, gaussian.lift(gaussian.whitened_mean)),
        variances,
        variances / _SHRINKAGE,
    )
