"""The finite-horizon Gittins index."""

from typing import Any

import jax
import jax.numpy as jnp

from itcb_jax.agents.lookahead import Lookahead, Outlook
from itcb_jax.capabilities import GITTINS_INDICES, Capability
from itcb_jax.models.bandit import BanditBelief
from itcb_jax.numerics import checks
from itcb_jax.numerics.axes import Flag, PerArm, Scalar
from itcb_jax.numerics.entries import Terms
from itcb_jax.numerics.gittins_index import knot_and_gap


class Gittins(Lookahead, kind="gittins", revision=2):
    def needs(self) -> list[Capability]:
        return [GITTINS_INDICES]

    def bonuses(self, state: Outlook) -> PerArm:
        belief: BanditBelief = state.belief
        if not state.terms:
            return belief.gittins_bonuses(state.later)
        _, bonuses, slopes = state.terms
        return bonuses + (state.later - knot_and_gap(state.later)[0]) * slopes

    def terms(self, belief: Any, later: Scalar) -> Terms:
        """Each arm's mean, and the line through its bonuses at the knots around ``later``."""
        knot, gap = knot_and_gap(later)
        below, above = jax.vmap(belief.gittins_bonuses)(jnp.stack([knot, knot + gap]))
        return belief.action_means(), below, (above - below) / gap

    def outdates_terms(self, earlier: Scalar, later: Scalar) -> Flag:
        return later < knot_and_gap(earlier)[0]


def gittins(scale: float = 1.0) -> Gittins:
    """Choose the arm with the highest mean reward a pull, if it may be left at the best time.

    That is the largest E(total reward) / E(pulls) of any rule that pulls one arm at least once, and
    stops by the last planned period. From that period on it is the posterior mean. Unlike the
    discounted index it is not optimal, though it comes close. See Lattimore, "Regret analysis of
    the finite-horizon Gittins index strategy for multi-armed bandits", COLT 2016, cited from memory
    of the literature.

    Ours evaluates a formula that was fitted to backward induction, so a period takes O(arms) time
    for any priors and any number of periods. The index's excess over the mean is within 0.3% for
    Gaussian arms. For Beta arms it is typically within 0.1%, in 99 cases of 100 within 0.7%, and at
    worst about 2%. That was measured up to 4e9 periods, and parameters from 1e-8 to 1e8. Among more
    than 32 Beta arms, unless they forget, it interpolates between numbers of periods. In 99 cases of
    100 that adds at most 0.06%, and at worst about 1%. Under ``clip``, it is in outcomes.

    Args:
        scale: multiplies each index's excess over the posterior mean.

    >>> import jax, itcb_jax as itcb
    >>> agent = gittins()
    >>> state = agent.init(jax.random.key(0), itcb.bernoulli_bandit(1), periods=100)
    >>> round(agent.scores(state).item(), 2)
    0.87
    """
    return Gittins(checks.nonnegative("scale", scale))
