"""Thompson sampling's bound from variances alone. docs/unknown_noise.md proves it."""

import dataclasses
from typing import TYPE_CHECKING

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from itcb_jax.capabilities import FINITE_VARIANCE, require
from itcb_jax.conjugate.ceilings import normal_gamma_ceiling
from itcb_jax.conjugate.normal_gamma import NormalGamma
from itcb_jax.numerics import checks
from itcb_jax.protocols import Ceiling, Form, Guarantee, Terms

if TYPE_CHECKING:
    from itcb_jax.models.normal_gamma.bandit import NormalGammaBandit


@dataclasses.dataclass
class NormalGammaGuarantee(Guarantee):
    belief: "NormalGammaBandit"
    name = "Thompson sampling's bound, for unknown noise"
    covers_ucb = False

    @property
    def _parameters(self) -> NormalGamma:
        known: NormalGammaBandit = jax.tree.map(lambda x: np.asarray(x, float), self.belief)
        return known.parameters

    def terms(self, delta: Array) -> Terms:
        """A later Gamma may be higher, but not in mean square, which is all that the proof needs."""
        return _without_failure(checks.floats(self.thompson_rate()))

    def next_terms(self, delta: Array) -> Terms:
        belief = self.belief
        require("Gamma", [FINITE_VARIANCE], belief)
        ratios = belief.action_variances() / belief.action_information()
        return _without_failure(jnp.sqrt(belief.arms * ratios.max()))

    def thompson_rate(self) -> float:
        require("The regret bound", [FINITE_VARIANCE], self.belief)
        _, count, shape, rate = self._parameters
        per_nat = 2 / (count.min() * np.log1p(1 / count.min()))
        return float(np.sqrt(len(count) * per_nat * _largest_variance(shape, rate)))

    def ceiling(self, periods: np.ndarray, form: Form) -> Ceiling:
        """The paper has none for unknown noise, so every form is this one."""
        _, count, shape, _ = self._parameters
        return Ceiling(
            "The ceiling for unknown noise", normal_gamma_ceiling(count, shape, periods), []
        )


def _without_failure(rate: Array) -> Terms:
    return Terms(rate, rate, jnp.zeros_like(rate))


def _largest_variance(shape: np.ndarray, rate: np.ndarray) -> float:
    """At least the mean of the largest of the arms' noise variances: a level plus their excesses."""
    from scipy import optimize, special  # Slow to import, and only bounds need it.

    (shape, rate), arms = np.unique([shape, rate], axis=1, return_counts=True)
    means = rate / (shape - 1)

    def bound(log_level: float) -> float:
        level = np.exp(log_level)
        above, weighted = (special.gammainc(x, rate / level) for x in (shape, shape - 1))
        return float(level + arms @ (means * weighted - level * above))

    highest = np.log(arms @ means)
    lowest = np.log((rate / shape).max()) - 10
    return float(optimize.minimize_scalar(bound, bounds=(lowest, highest), method="bounded").fun)
