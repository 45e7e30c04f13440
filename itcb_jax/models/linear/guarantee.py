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

UNCLIPPED = "Proposition 6, unclipped"


def unclipped_terms(max_variance: ArrayLike, noise_std: Array, count: int, delta: Array) -> Terms:
    """Lemmas 4 and 5. Unclipped rewards have no range, so a Gaussian tail pays for failures."""
    rate = linear_rate(max_variance, noise_std, count, delta)
    return Terms(rate, rate / 2, 0.1 * delta * jnp.sqrt(max_variance))


def worst_unclipped_regret(span: float, max_variance: float, count: int) -> float:
    # The largest of n centred Gaussians averages sqrt(2 variance log n) at most, as does the least.
    return span + 2 * float(np.sqrt(2 * max_variance * np.log(count)))


def lemma_7_name(form: Form) -> str:
    if form == "mass":
        raise ValueError("form 'mass' is for Dirichlet priors: use 'sharp' or 'paper' here")
    return ceiling_name(7, form)


@dataclasses.dataclass
class LinearGuarantee(Guarantee):
    belief: "LinearBandit"

    @property
    def name(self) -> str:  # type: ignore[override]
        return UNCLIPPED if self.belief.clip is None else "Proposition 6"

    @functools.cached_property
    def _actions(self) -> Extremes:
        return self.belief.extremes()

    def terms(self, delta: Array) -> Terms:
        """They hold in every period, since variances only fall."""
        return self._terms(self._actions.variance, delta)

    def next_terms(self, delta: Array) -> Terms:
        return self._terms(self.belief.action_variances().max(), delta)

    def _terms(self, max_variance: ArrayLike, delta: Array) -> Terms:
        belief = self.belief
        terms = unclipped_terms(max_variance, belief.noise_std, belief.arms, delta)
        if belief.clip is None:
            return terms
        return Terms(terms.rate, terms.rate, delta * (belief.clip[1] - belief.clip[0]))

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
        if _are_correlated(root[stds > 0]):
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
        return worst_unclipped_regret(self._actions.span, self._actions.variance, self.belief.arms)

    def ceiling(self, periods: np.ndarray, form: Form) -> Ceiling:
        name = lemma_7_name(form)
        actions = self._actions
        noise = float(self.belief.noise_std) ** 2
        if form == "sharp":
            value = gaussian_ceiling(actions.rank, actions.variance / noise, periods)
            return Ceiling(name, value, actions.faults)
        signal = largest_eigenvalue(self.belief.cov) * periods / noise
        long = [f"Lemma 7 needs actions of norm at most 1, but one may reach {actions.norm:.3g}"]
        faults = actions.faults + (long if actions.norm > 1 + ROUNDING else [])
        return Ceiling(name, len(self.belief.mean) / 2 * np.log1p(signal), faults)


def _are_correlated(root: np.ndarray) -> bool:
    """Whether any two of these rows, none of which is zero, fail to be exactly orthogonal."""
    if len(root) > root.shape[1]:
        return True
    shared = root[:, np.count_nonzero(root, axis=0) > 1]
    products = shared @ shared.T
    return bool(np.count_nonzero(products) > np.count_nonzero(products.diagonal()))
