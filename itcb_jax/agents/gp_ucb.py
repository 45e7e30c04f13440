"""GP-UCB."""

import math

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from itcb_jax.agents.optimist import Optimist
from itcb_jax.agents.timed import TimedPosterior
from itcb_jax.capabilities import ARM_VARIANCES, FINITE_VARIANCE, Capability
from itcb_jax.models.assumptions import pulls_one_arm
from itcb_jax.models.bandit import BanditBelief
from itcb_jax.numerics.axes import Key, PerArm
from itcb_jax.numerics.struct import compiled
from itcb_jax.protocols import Belief


class GPUCB(Optimist[BanditBelief, TimedPosterior, Array, Array], kind="gp_ucb"):
    def needs(self) -> list[Capability]:
        return [ARM_VARIANCES, FINITE_VARIANCE]

    def init(self, key: Key, prior: BanditBelief, periods: ArrayLike) -> TimedPosterior:
        self.check_prior(prior)
        return TimedPosterior.starting_from(prior, self.settings_for(periods).delta)

    def scores(self, state: TimedPosterior) -> PerArm:
        """Each action's upper confidence bound."""
        belief = state.belief
        delta = state.constant
        events = math.log(belief.arms * math.pi**2 / 6) + 2 * jnp.log(state.period)
        beta = 2 * (events - jnp.log(delta))
        return belief.action_means() + self.scale * jnp.sqrt(beta * belief.action_variances())

    @compiled
    def act(self, key: Key, state: TimedPosterior) -> Array:
        choice: Array = state.belief.get_action_space().best(key, self.scores(state))
        return choice

    def caveats(self, prior: BanditBelief) -> list[str]:
        if prior.marginal_family == "normal" and pulls_one_arm(prior):
            return []
        return ["GP-UCB's bound is for Gaussian arms of known noise, pulled one at a time"]

    def posterior(self, state: TimedPosterior) -> Belief:
        return state.belief


def gp_ucb(delta: float | None = None, scale: float = 1.0) -> GPUCB:
    """Choose the highest posterior mean plus sqrt(beta_t) standard deviations.

    beta_t = 2 log(actions t^2 pi^2 / (6 delta)) is from Theorem 1 of Srinivas, Krause, Kakade and
    Seeger, "Information-theoretic regret bounds for Gaussian process optimization in the bandit
    setting", IEEE Transactions on Information Theory, 2012.

    Args:
        delta: the chance that a bound ever fails. The default is 1 / periods.
        scale: multiplies every bonus. Anything but 1 voids the guarantee.
    """
    return GPUCB.create(delta, scale)
