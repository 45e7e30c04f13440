"""The finite-horizon Gittins index."""

import jax.numpy as jnp

from itcb_jax.agents.lookahead import Lookahead
from itcb_jax.agents.timed import Countdown
from itcb_jax.capabilities import INDEPENDENT_ARMS, Capability
from itcb_jax.models.bandit import BanditBelief
from itcb_jax.numerics import checks
from itcb_jax.numerics.axes import PerArm


class Gittins(Lookahead, kind="gittins"):
    def needs(self) -> list[Capability]:
        return [INDEPENDENT_ARMS]

    def bonuses(self, state: Countdown) -> PerArm:
        belief: BanditBelief = state.belief
        variances = belief.action_variances()
        worth = jnp.where(variances > 0, state.later * variances / belief.noise_variances(), 0)
        return jnp.sqrt(0.7 * variances * jnp.log1p(worth))


def gittins(scale: float = 1.0) -> Gittins:
    """Choose the highest finite-horizon Gittins index: for now, by a rough closed form."""
    return Gittins(checks.nonnegative("scale", scale))
