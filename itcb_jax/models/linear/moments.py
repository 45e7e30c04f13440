"""Each action's posterior mean and variance, kept up to date in O(actions x dim) a period."""

from typing import Self

import jax.numpy as jnp
from jax import Array, lax

from itcb_jax.conjugate.gaussian import Correction, Gaussian, product
from itcb_jax.numerics.struct import Struct

# Subtracting leaves errors of the size of the old variance's rounding. So recompute once a variance
# has shrunk this many times over, and after this many updates in any case.
_SHRINKAGE = 256
_UPDATES = 1024


class ActionMoments(Struct):
    means: Array
    variances: Array
    floors: Array
    age: Array

    @classmethod
    def exact(cls, gaussian: Gaussian, actions: Array, age: Array | int = 0) -> Self:
        means, variances = product(actions, gaussian.mean), gaussian.variance(actions)
        return cls(means, variances, variances / _SHRINKAGE, jnp.asarray(age, jnp.int32))

    def corrected(self, correction: Correction, posterior: Gaussian, actions: Array) -> Self:
        covariances = product(actions, correction.gain)
        variances = self.variances - covariances**2 * (1 / correction.total)
        age = (self.age + 1) % _UPDATES
        stale = (age == 0) | ((variances - self.floors).min() < 0)
        moments = type(self)(
            self.means + covariances * correction.step, variances, self.floors, age
        )
        return lax.cond(stale, lambda: self.exact(posterior, actions, age), lambda: moments)
