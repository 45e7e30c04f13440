"""Variance-based information-directed sampling, from posterior draws."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from itcb_jax.agents.base import Agent
from itcb_jax.capabilities import JOINT_DRAWS, Capability
from itcb_jax.models.bandit import BanditBelief
from itcb_jax.numerics import checks, random
from itcb_jax.numerics.axes import Arm, Key, PerArm, Scalar
from itcb_jax.numerics.choice import choose, tie_breakers
from itcb_jax.numerics.struct import compiled, static
from itcb_jax.protocols import Belief

MOST_SAMPLES = 100_000


class Mixture(NamedTuple):
    """Play ``informative`` with probability ``chance``, and otherwise ``cheap``."""

    cheap: Arm
    informative: Arm
    chance: Scalar


@compiled
def best_mixture(key: Key, regrets: PerArm, gains: PerArm) -> Mixture:
    """The distribution over actions with the least (mean regret)^2 / (mean gain).

    It lies on the lower convex hull of the points (gain, regret), along which the ratio is convex.
    So walk the hull from the least regret until the ratio stops falling: no pairs are enumerated.
    """
    tie_breaker = tie_breakers(key)

    def edge_from(corner: Arm) -> Mixture:
        regret, gain = regrets[corner], gains[corner]
        rise, run = regrets - regret, gains - gain
        flattest = choose(tie_breaker, jnp.where(run > 0, -rise / run, -jnp.inf))[1]
        rise, run = rise[flattest], run[flattest]
        chance = jnp.where(rise > 0, regret / rise - 2 * gain / run, 1)
        return Mixture(corner, flattest, jnp.where((run > 0) & (regret > 0), chance, 0))

    start = edge_from(choose(tie_breaker, -regrets)[1])
    edge = lax.while_loop(lambda e: e.chance >= 1, lambda e: edge_from(e.informative), start)
    return edge._replace(chance=jnp.maximum(edge.chance, 0))


class InformationDirected(
    Agent[BanditBelief, BanditBelief, Array, Array], kind="information_directed"
):
    samples: int = static()

    def needs(self) -> list[Capability]:
        return [JOINT_DRAWS]

    def init(self, key: Key, prior: BanditBelief, periods: ArrayLike) -> BanditBelief:
        self.check_prior(prior)
        prior.check_draws(self.samples)
        return prior

    @compiled
    def act(self, key: Key, state: BanditBelief) -> Arm:
        draw_key, tie_key, coin_key = random.split(key, 3)
        regrets, gains = state.best_action_moments(draw_key, self.samples)
        mixture = best_mixture(tie_key, regrets, gains)
        explores = random.uniform(coin_key) < mixture.chance
        return jnp.where(explores, mixture.informative, mixture.cheap)

    def posterior(self, state: BanditBelief) -> Belief:
        return state


def information_directed(samples: int = 256) -> InformationDirected:
    """Randomise between two actions, to minimise (expected regret)^2 / (information gained).

    An action's information is measured by the variance of its mean outcome's conditional
    expectation, given which action is best. This is the sample-based, variance-based algorithm of
    Russo and Van Roy, "Learning to optimize via information-directed sampling", Operations
    Research, 2018. Under ``clip``, regret is in rewards and information is in outcomes.

    Args:
        samples: the posterior draws that estimate both quantities each period. Time grows in
            proportion. The paper's bounds are for the limit of many.
    """
    return InformationDirected(checks.count("samples", samples, 2, MOST_SAMPLES))
