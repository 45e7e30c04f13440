"""LinUCB with OFUL's confidence ellipsoid.

Ridge regression is a Gaussian posterior: V^-1 is its covariance over the noise variance, and
log(det V / det V_0) / 2 is the information gained. So a period costs one rank-one update.
"""

from typing import Self

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from itcb_jax.agents.optimist import Optimist
from itcb_jax.capabilities import LINEAR_FEATURES, Capability
from itcb_jax.models.linear.belief import LinearBandit
from itcb_jax.numerics import checks
from itcb_jax.numerics.axes import Arm, Index, Key, Number, Numbers, PerArm, Scalar, Setting
from itcb_jax.numerics.choice import random_argmax
from itcb_jax.numerics.compensated import CompensatedSum
from itcb_jax.numerics.struct import Struct, compiled
from itcb_jax.protocols import Belief


class Ellipsoid(Struct):
    belief: LinearBandit
    log_term: CompensatedSum
    """log(det(V)^(1/2) / (det(V_0)^(1/2) delta))."""
    bias: Scalar
    """How many of the regulariser's standard deviations theta may lie from its centre."""

    @property
    def radius(self) -> Scalar:
        """In posterior standard deviations."""
        return jnp.sqrt(2 * self.log_term.value) + self.bias

    def update(self, action: Index, outcome: Number) -> Self:
        action, outcome = self.belief.checked(action, outcome)
        log_term = self.log_term.add(self.belief.information(action))
        return self.replace(belief=self.belief.update(action, outcome), log_term=log_term)

    def with_context(self, context: Numbers) -> Self:
        return self.replace(belief=self.belief.with_context(context))


class LinUCB(Optimist[LinearBandit, Ellipsoid, Array, Array], kind="lin_ucb"):
    ridge: Setting | None
    norm_bound: Setting | None

    def needs(self) -> list[Capability]:
        return [LINEAR_FEATURES]

    def init(self, key: Key, prior: LinearBandit, periods: ArrayLike) -> Ellipsoid:
        self.check_prior(prior)
        log_term = checks.floats(-jnp.log(self.settings_for(periods).delta))
        bound = self.norm_bound
        if bound is None:
            # A Gaussian vector's norm concentrates like its widest coordinate.
            typical, widest = self._parameter_norm(prior)
            bound = typical + widest * jnp.sqrt(2 * log_term)
        if self.ridge is not None:
            bound = bound / (prior.noise_std / jnp.sqrt(self.ridge))
            prior = self.prior_assumed_from(prior)
        return Ellipsoid(
            prior.tracking(), CompensatedSum.starting_at(log_term), checks.floats(bound)
        )

    def prior_assumed_from(self, prior: LinearBandit) -> LinearBandit:
        if self.ridge is None:
            return prior
        return prior.isotropic(prior.noise_std / jnp.sqrt(self.ridge))

    def _parameter_norm(self, prior: LinearBandit) -> tuple[Scalar, Scalar | float]:
        """The root mean square of theta's norm, and a bound on its widest standard deviation."""
        if self.ridge is None:
            return jnp.sqrt(jnp.asarray(prior.rank, float)), 1.0
        cov = prior.cov
        typical = jnp.sqrt(jnp.square(prior.mean).sum() + jnp.trace(cov))
        return typical, jnp.sqrt(jnp.minimum(jnp.abs(cov).sum(0).max(), jnp.trace(cov)))

    def scores(self, state: Ellipsoid) -> PerArm:
        """Each action's upper confidence bound."""
        widths = self.scale * state.radius * jnp.sqrt(state.belief.action_variances())
        return state.belief.action_means() + widths

    @compiled
    def act(self, key: Key, state: Ellipsoid) -> Arm:
        return random_argmax(key, self.scores(state))

    def caveats(self, prior: LinearBandit) -> list[str]:
        if self.norm_bound is None or checks.is_traced(self):
            return []
        typical = float(self._parameter_norm(prior)[0])
        bound = float(self.norm_bound)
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
        ridge=None if ridge is None else checks.positive("ridge", ridge),
        norm_bound=None if norm_bound is None else checks.nonnegative("norm_bound", norm_bound),
    )
