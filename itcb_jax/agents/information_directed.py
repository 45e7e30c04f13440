"""Variance-based information-directed sampling, from posterior draws."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.ops import segment_sum
from jax.typing import ArrayLike

from itcb_jax.agents.base import Agent, require_model
from itcb_jax.conjugate.gaussian import product
from itcb_jax.models.bandit import BanditBelief, BanditEnvironment
from itcb_jax.models.linear.belief import LinearBandit
from itcb_jax.numerics import checks, random
from itcb_jax.numerics.barrier import materialise
from itcb_jax.numerics.choice import choose, random_argmax, tie_breakers
from itcb_jax.numerics.struct import compiled, static
from itcb_jax.protocols import Belief

MOST_SAMPLES = 100_000


class Mixture(NamedTuple):
    """Play ``informative`` with probability ``chance``, and otherwise ``cheap``."""

    cheap: Array
    informative: Array
    chance: Array


@compiled
def best_mixture(key: Array, regrets: Array, gains: Array) -> Mixture:
    """The distribution over actions with the least (mean regret)^2 / (mean gain).

    It lies on the lower convex hull of the points (gain, regret), along which the ratio is convex.
    So walk the hull from the least regret until the ratio stops falling: no pairs are enumerated.
    """
    tie_breaker = tie_breakers(key)

    def edge_from(corner: Array) -> Mixture:
        regret, gain = regrets[corner], gains[corner]
        rise, run = regrets - regret, gains - gain
        flattest = choose(tie_breaker, jnp.where(run > 0, -rise / run, -jnp.inf))[1]
        rise, run = rise[flattest], run[flattest]
        chance = jnp.where(rise > 0, regret / rise - 2 * gain / run, 1)
        return Mixture(corner, flattest, jnp.where((run > 0) & (regret > 0), chance, 0))

    start = edge_from(choose(tie_breaker, -regrets)[1])
    edge = lax.while_loop(lambda e: e.chance >= 1, lambda e: edge_from(e.informative), start)
    return edge._replace(chance=jnp.maximum(edge.chance, 0))


def between_groups(draws: Array, best: Array, actions: int) -> Array:
    """F, such that F'F is the covariance of E[draw | best action], for draws [dim, draw]."""
    count = len(best)
    if actions > count:
        # Most actions are best in no draw: name each group by its first draw instead.
        best = jnp.argmax(best[:, None] == best[None], axis=0)
    groups, centred = min(actions, count), draws - draws.mean(1, keepdims=True)
    sizes, sums = (segment_sum(x, best, groups) for x in (jnp.ones(count), centred.T))
    return sums * lax.rsqrt(jnp.maximum(sizes, 1) * count)[:, None]


class InformationDirected(Agent, kind="information_directed"):
    samples: int = static()

    def init(self, key: Array, prior: BanditBelief, periods: ArrayLike) -> BanditBelief:
        require_model("information_directed", prior, isinstance(prior, BanditBelief), "a bandit")
        checks.count("samples times actions", self.samples * prior.arms, most=checks.LARGEST_TABLE)
        if isinstance(prior, LinearBandit):
            entries = self.samples * len(prior.mean)
            checks.count("samples times the dimension", entries, most=checks.LARGEST_TABLE)
        return prior

    def regrets_and_gains(self, key: Array, belief: BanditBelief) -> tuple[Array, Array]:
        """Each action's expected regret, and the variance of E[its mean outcome | best action]."""
        if not jax.eval_shape(belief.sample, key).is_ranked_by_means():
            return self._by_own_values(key, belief)
        if not isinstance(belief, LinearBandit):
            draw_key, tie_key = random.split(key)
            means = belief.sample_means(draw_key, self.samples)
            factor = between_groups(means, random_argmax(tie_key, means, axis=0), belief.arms)
            return _regrets(means), jnp.square(factor).sum(0)
        actions, thetas = belief.actions, belief.sample_parameters(key, self.samples)
        means = materialise(product(actions, thetas))
        factor = between_groups(thetas, jnp.argmax(means, axis=0), belief.arms)
        # Both give |factor @ action|^2: take the order with fewer multiplications.
        if len(factor) > 2 * len(thetas):
            gains = (product(actions, product(factor.T, factor)) * actions).sum(1)
        else:
            gains = jnp.square(product(actions, factor.T)).sum(1)
        if belief.clip is not None:
            return _regrets(belief.mean_environment().mean_reward(means)), gains
        # Averaging theta first saves a pass over every action's draws.
        expected = product(actions, thetas.mean(1))
        return jnp.maximum(means.max(0).mean() - expected, 0), gains

    def _by_own_values(self, key: Array, belief: BanditBelief) -> tuple[Array, Array]:
        """The same, for environments that say for themselves what an action is worth."""
        draw_key, tie_key = random.split(key)

        def judge(drawn: BanditEnvironment, key: Array) -> tuple[Array, Array]:
            # An action that outdoes the best is one that ``best_action`` rules out: no bargain.
            return drawn.best_action(key), jnp.abs(drawn.optimal_value() - drawn.known_values())

        draws = belief.sample_environments(draw_key, self.samples)
        best, regrets = jax.vmap(judge)(draws, jax.random.split(tie_key, self.samples))
        return regrets.mean(0), jnp.square(between_groups(draws.means.T, best, belief.arms)).sum(0)

    @compiled
    def act(self, key: Array, state: BanditBelief) -> Array:
        draw_key, tie_key, coin_key = random.split(key, 3)
        mixture = best_mixture(tie_key, *materialise(self.regrets_and_gains(draw_key, state)))
        explores = random.uniform(coin_key) < mixture.chance
        return jnp.where(explores, mixture.informative, mixture.cheap)

    def posterior(self, state: Belief) -> Belief:
        return state


def _regrets(rewards: Array) -> Array:
    return (rewards.max(0, keepdims=True) - rewards).mean(1)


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
