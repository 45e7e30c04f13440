"""Proposition 6, and Lemmas 5 and 7."""

import dataclasses
import functools
from typing import TYPE_CHECKING

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from itcb_jax.conjugate.ceilings import gaussian_ceiling
from itcb_jax.conjugate.dirichlet import ROUNDING
from itcb_jax.models.linear.confidence import linear_rate, thompson_rate
from itcb_jax.models.linear.extremes import Extremes, largest_eigenvalue
from itcb_jax.models.rates import ceiling_name
from itcb_jax.protocols import Ceiling, Form, Guarantee, IndependentArms, Terms, UnsupportedError

if TYPE_CHECKING:
    from itcb_jax.models.linear.belief import LinearBandit


@dataclasses.dataclass
class LinearGuarantee(Guarantee):
    belief: "LinearBandit"

    @property
    def name(self) -> str:  # type: ignore[override]
        return "Proposition 6, unclipped" if self.belief.clip is None else "Proposition 6"

    @functools.cached_property
    def _actions(self) -> Extremes:
        return self.belief.extremes()

    def terms(self, delta: Array) -> Terms:
        """They hold in every period, since variances only fall."""
        return self._terms(self._actions.variance, delta)

    def next_terms(self, delta: Array) -> Terms:
        return self._terms(self.belief.action_variances().max(), delta)

    def _terms(self, max_variance: ArrayLike, delta: Array) -> Terms:
        """Lemmas 4 and 5. Unclipped rewards have no range, so a Gaussian tail pays for failures."""
        belief = self.belief
        rate = linear_rate(max_variance, belief.noise_std, belief.arms, delta)
        if belief.clip is None:
            return Terms(rate, rate / 2, 0.1 * delta * jnp.sqrt(max_variance))
        return Terms(rate, rate, delta * (belief.clip[1] - belief.clip[0]))

    def thompson_rate(self) -> float:
        belief = self.belief
        if belief.clip is not None:
            return super().thompson_rate()
        # One period's actions differ in no more directions than any of these.
        rank = min(self._actions.rank, int(belief.rank), belief.arms)
        return thompson_rate(self._actions.variance, belief.noise_std, rank)

    def independent_arms(self) -> IndependentArms:
        belief = self.belief
        if belief.clip is not None or belief.get_action_space().drawn != "never":
            raise UnsupportedError(
                "the least regret is known only for fixed actions whose rewards are not clipped"
            )
        root = np.asarray(belief.gaussian.project(belief.actions), float)
        stds = np.linalg.norm(root, axis=1)
        root = root[stds > 0]
        if len(root) > root.shape[1] or np.count_nonzero(root @ root.T) > len(root):
            raise UnsupportedError(
                "the least regret is known only for independent arms, but this prior's actions "
                "are correlated"
            )
        columns = np.broadcast_arrays(belief.action_means(), stds, belief.noise_std)
        return IndependentArms("normal", np.stack(columns, 1))

    def caveats(self) -> list[str]:
        return self._actions.faults

    def worst_regret(self) -> float:
        if self.belief.clip is not None:
            return float(np.ptp(np.asarray(self.belief.clip)))
        # The largest of n centred Gaussians averages sqrt(2 variance log n) at most, as does the least.
        spread = np.sqrt(2 * self._actions.variance * np.log(self.belief.arms))
        return self._actions.span + 2 * float(spread)

    def ceiling(self, periods: np.ndarray, form: Form) -> Ceiling:
        if form == "mass":
            raise ValueError("form 'mass' is for Dirichlet priors: use 'sharp' or 'paper' here")
        name = ceiling_name(7, form)
        actions = self._actions
        noise = float(self.belief.noise_std) ** 2
        if form == "sharp":
            value = gaussian_ceiling(actions.rank, actions.variance / noise, periods)
            return Ceiling(name, value, actions.faults)
        signal = largest_eigenvalue(self.belief.cov) * periods / noise
        long = [f"Lemma 7 needs actions of norm at most 1, but one may reach {actions.norm:.3g}"]
        faults = actions.faults + (long if actions.norm > 1 + ROUNDING else [])
        return Ceiling(name, len(self.belief.mean) / 2 * np.log1p(signal), faults)
