"""Proposition 6 and Lemma 7 for independent arms, whose noises may differ."""

import dataclasses
import functools
from typing import TYPE_CHECKING

import jax
import numpy as np
from jax import Array

from itcb_jax.conjugate.ceilings import gaussian_ceiling
from itcb_jax.models.linear.confidence import thompson_rate
from itcb_jax.models.linear.guarantee import (
    UNCLIPPED,
    lemma_7_name,
    unclipped_terms,
    worst_unclipped_regret,
)
from itcb_jax.protocols import Ceiling, Form, Guarantee, IndependentArms, Terms

if TYPE_CHECKING:
    from itcb_jax.models.gaussian.bandit import GaussianBandit


@dataclasses.dataclass
class GaussianGuarantee(Guarantee):
    belief: "GaussianBandit"
    name = UNCLIPPED

    @functools.cached_property
    def _columns(self) -> np.ndarray:
        """The arms' means, standard deviations and noises."""
        known = jax.tree.map(lambda x: np.asarray(x, float), self.belief)
        return np.stack([known.gaussian.mean, known.gaussian.variances**0.5, known.noise_std])

    def terms(self, delta: Array) -> Terms:
        """Each arm's interval has the Gamma of its own noise, and the noisiest has the largest."""
        belief = self.belief
        largest = belief.action_variances().max()
        return unclipped_terms(largest, belief.noise_std.max(), belief.arms, delta)

    def thompson_rate(self) -> float:
        _, stds, noise = self._columns[:, self._columns[1] > 0]
        return thompson_rate(stds**2, noise, len(stds)) if len(stds) else 0.0

    def independent_arms(self) -> IndependentArms:
        return IndependentArms("normal", self._columns.T)

    def worst_regret(self) -> float:
        means, stds, _ = self._columns
        return worst_unclipped_regret(float(np.ptp(means)), stds.max() ** 2, len(means))

    def ceiling(self, periods: np.ndarray, form: Form) -> Ceiling:
        name = lemma_7_name(form)
        _, stds, noise = self._columns
        signal = float((stds / noise).max() ** 2)
        if form == "paper":
            return Ceiling(name, len(stds) / 2 * np.log1p(signal * periods), [])
        return Ceiling(
            name, gaussian_ceiling(int(np.count_nonzero(stds)) or 1, signal, periods), []
        )
