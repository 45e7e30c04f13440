"""Confidence intervals for a linear bandit's mean outcomes."""

from typing import TYPE_CHECKING

import jax.numpy as jnp
from jax import Array
from jax.scipy.special import ndtri
from jax.typing import ArrayLike

from itcb_jax.models.bandit import BanditEnvironment, Intervals
from itcb_jax.numerics.axes import Flag, PerArm, Scalar
from itcb_jax.protocols import Construction

if TYPE_CHECKING:
    from itcb_jax.models.normal import NormalBandit  # noqa: F401


def linear_rate(
    max_variance: ArrayLike, noise_std: ArrayLike, count: int, delta: ArrayLike
) -> Array:
    """Gamma of Lemma 5: 4 sqrt(v / log(1 + v / noise_std^2) log(4 count / delta)), v the largest."""
    ratio = _signal_over_information(max_variance, noise_std)
    return 4 * noise_std * jnp.sqrt(ratio * (jnp.log(4.0 * count) - jnp.log(delta)))


def thompson_rate(max_variance: ArrayLike, noise_std: ArrayLike, rank: int) -> float:
    """Gamma without delta: sqrt(2 rank v / log(1 + v / noise_std^2)), at the arm where it is most."""
    ratio = _signal_over_information(max_variance, noise_std)
    return float(jnp.max(noise_std * jnp.sqrt(2 * rank * ratio)))


def _signal_over_information(variance: ArrayLike, noise_std: ArrayLike) -> Array:
    signal = jnp.asarray(variance) / jnp.square(noise_std)
    safe = jnp.where(signal > 0, signal, 1)
    return jnp.where(signal > 0, safe / jnp.log1p(safe), 1)


class LinearIntervals(Intervals["NormalBandit"]):
    """Lemma 5's half-widths, (Gamma / 2) sqrt(I), or exact normal quantiles if ``tight``."""

    delta: Scalar
    construction: Construction
    scale: Scalar

    @property
    def width(self) -> PerArm:
        belief = self.belief
        variances = self.belief.action_variances()
        if self.construction == "tight":
            return -self.scale * ndtri(self.delta / (4 * belief.arms)) * jnp.sqrt(variances)
        rate = linear_rate(variances.max(), belief.noise_std, belief.arms, self.delta)
        return self.scale * rate / 2 * jnp.sqrt(belief.action_information())

    def contains(self, environment: BanditEnvironment) -> Flag:
        # Under a singular prior, an action's interval may be narrower than its mean's rounding.
        size = jnp.maximum(self.belief.term_sizes(), jnp.abs(environment.means).max())
        rounding = 4 * jnp.finfo(size.dtype).eps * size
        return jnp.all(jnp.abs(environment.means - self.centre) <= self.width + rounding)
