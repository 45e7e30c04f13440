"""LinUCB with OFUL's confidence ellipsoid.

Ridge regression is a Gaussian posterior: V^-1 is its covariance over the noise variance, and
log(det V / det V_0) / 2 is the information gained. So a period costs one rank-one update.
"""

from typing import Any, Self, cast

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from itcb_jax.agents.base import require_model
from itcb_jax.agents.ucb import Optimist
from itcb_jax.models.linear.belief import LinearBandit
from itcb_jax.numerics import checks
from itcb_jax.numerics.choice import random_argmax
from itcb_jax.numerics.compensated import CompensatedSum
from itcb_jax.numerics.struct import Struct, compiled
from itcb_jax.protocols import Belief


class Ellipsoid(Struct):
    belief: LinearBandit
    log_term: CompensatedSum
    """log(det(V)^(1/2) / (det(V_0)^(1/2) delta))."""
    bias: Array
    """How many of the regulariser's standard deviations theta may lie from its centre."""

    @property
    def radius(self) -> Array:
        """In posterior standard deviations."""
        return jnp.sqrt(2 * self.log_term.value) + self.bias

    def update(self, action: Any, outcome: Any) -> Self:
        action, outcome = self.belief.checked(action, outcome)
        log_term = self.log_term.add(self.belief.information(action))
        return self.replace(belief=self.belief.update(action, outcome), log_term=log_term)

    def with_context(self, context: Any) -> Self:
        return self.replace(belief=self.belief.with_context(context))


class LinUCB(Optimist, kind="lin_ucb"):
    ridge: Any
    norm_bound: Any

    def init(self, key: Array, prior: LinearBandit, periods: ArrayLike) -> Ellipsoid:
        needs = "a linear or Gaussian-process bandit"
        require_model("lin_ucb", prior, isinstance(prior, LinearBandit), needs)
        log_term = checks.floats(-jnp.log(self.resolved(periods).delta))
        bound = self.norm_bound
        if bound is None:
            # A Gaussian vector's norm concentrates like its widest coordinate.
            typical, widest = self._norm_under(prior)
            bound = typical + widest * jnp.sqrt(2 * log_term)
        if self.ridge is not None:
            bound = bound / (prior.noise_std / jnp.sqrt(self.ridge))
            prior = cast(LinearBandit, self.assumed_prior(prior))
        return Ellipsoid(
            prior.tracking(), CompensatedSum.starting_at(log_term), checks.floats(bound)
        )

    def assumed_prior(self, prior: Belief) -> Belief:
        if self.ridge is None or not isinstance(prior, LinearBandit):
            return prior
        return prior.isotropic(prior.noise_std / jnp.sqrt(self.ridge))

    def _norm_under(self, prior: LinearBandit) -> tuple[Array, Array | float]:
        """The root mean square of theta's norm, and a bound on its widest standard deviation."""
        if self.ridge is None:
            directions = jnp.any(jnp.atleast_2d(prior.gaussian.basis) != 0, axis=0)
            return jnp.sqrt(directions.sum()), 1.0
        cov = prior.cov
        typical = jnp.sqrt(jnp.square(prior.mean).sum() + jnp.trace(cov))
        return typical, jnp.sqrt(jnp.minimum(jnp.abs(cov).sum(0).max(), jnp.trace(cov)))

    def scores(self, state: Ellipsoid) -> Array:
        """Each action's upper confidence bound."""
        widths = self.scale * state.radius * jnp.sqrt(state.belief.action_variances())
        return state.belief.action_means() + widths

    @compiled
    def act(self, key: Array, state: Ellipsoid) -> Array:
        return random_argmax(key, self.scores(state))

    def caveats(self, prior: Belief) -> list[str]:
        if self.norm_bound is None or checks.is_traced(self) or not isinstance(prior, LinearBandit):
            return []
        typical, bound = float(self._norm_under(prior)[0]), float(self.norm_bound)
        message = (
            f"norm_bound is {bound:.3g}, but theta's norm is about {typical:.3g} under the prior"
        )
        return [message] if typical > bound else []

    def posterior(self, state: Ellipsoid) -> Belief | None:
        return state.belief if self.ridge is None else None


def lin_ucb(
    delta: float | None = None,
    scale: float = 1.0,
    ridge: float | None = None,
    norm_bound: float | None = None,
) -> LinUCB:
    """Choose the action that is best for some theta in an ellipsoid around the ridge estimate.

    With V = lambda I + sum a a' and noise R, action a has the bonus sqrt(a' V^-1 a) times
    R sqrt(log(det V / det(lambda I)) + 2 log(1 / delta)) + sqrt(lambda) S. This is OFUL, from
    Theorem 2 of Abbasi-Yadkori, Pál and Szepesvári, "Improved algorithms for linear stochastic
    bandits", NeurIPS 2011.

    Args:
        delta: the chance that the ellipsoid ever misses a theta within ``norm_bound``. The default
            is 1 / periods.
        scale: multiplies every bonus. Anything but 1 voids the guarantee.
        ridge: lambda. By default the prior regularises: lambda is R^2, in coordinates where the
            prior is standard normal, so that the estimate is the posterior mean.
        norm_bound: S, a bound on theta's norm, in those coordinates unless ``ridge`` is given. The
            default is one that the prior exceeds with probability ``delta`` at most.
    """
    return LinUCB.create(
        delta,
        scale,
        None if ridge is None else checks.positive("ridge", ridge),
        None if norm_bound is None else checks.nonnegative("norm_bound", norm_bound),
    )
