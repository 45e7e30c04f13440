"""The paper's general confidence sets (Lemmas 3 and 4), for any bandit, a user's own included."""

import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from itcb_jax.models.bandit import Intervals
from itcb_jax.numerics import checks, random
from itcb_jax.numerics.struct import compiled, static
from itcb_jax.protocols import Belief, Environment, Terms, UnsupportedError
from itcb_jax.protocols.errors import defines
from itcb_jax.simulation.equation import MOST_DRAWS

PerAction = Callable[[Any], Array]
RateRule = Callable[[Any], ArrayLike]


class InformationSet(Intervals):
    """For every action, the truth lies within (Gamma / 2) sqrt(I) of its posterior mean."""

    delta: Array
    reward_range: Array
    lipschitz: Array
    fixed_rate: Array | None
    rate_of: RateRule | None = static()
    centre_of: PerAction = static()
    truth_of: PerAction | None = static()
    """None for Lemma 3, whose truth is each action's value."""
    norm: float = static()

    @property
    def rate(self) -> Array:
        """Gamma for this posterior."""
        return jnp.asarray(self.rate_of(self.belief) if self.rate_of else self.fixed_rate)

    @property
    def centre(self) -> Array:
        return self.centre_of(self.belief)

    @property
    def width(self) -> Array:
        return self.rate / 2 * jnp.sqrt(self.belief.action_information())

    @property
    def terms(self) -> Terms:
        """The lemmas' conclusion: regret is at most K Gamma sqrt(I) + delta B."""
        return Terms(self.rate, self.lipschitz * self.rate, self.delta * self.reward_range)

    def distances(self, environment: Environment) -> Array:
        """How far each action's truth lies from its centre."""
        centre = self.centre
        if self.truth_of is None:
            truth = jax.vmap(environment.value)(jnp.arange(len(centre)))
        else:
            truth = self.truth_of(environment)
        if truth.shape != centre.shape:
            raise ValueError(
                f"the centre's shape is {centre.shape}, but the truth's is {truth.shape}"
            )
        difference = (truth - centre).reshape(len(centre), -1)
        return jnp.linalg.norm(difference, self.norm, axis=1)

    def contains(self, environment: Environment) -> Array:
        return jnp.all(self.distances(environment) <= self.width)

    def optimistic_action(self, key: Array) -> Array:
        if self.centre.ndim > 1:
            raise UnsupportedError("Lemma 4 gives a UCB for scalar outcomes only: use thompson()")
        return super().optimistic_action(key)


def _mean_outcomes(belief: Any) -> Array:
    return belief.action_means()


def _mean_rewards(belief: Any) -> Array:
    return (
        belief.expected_rewards() if defines(belief, "expected_rewards") else belief.action_means()
    )


def _true_means(environment: Any) -> Array:
    return environment.means


def _information_set(
    belief: Belief,
    rate: ArrayLike | RateRule,
    delta: ArrayLike,
    reward_range: ArrayLike,
    *,
    lipschitz: ArrayLike,
    centre: PerAction,
    truth: PerAction | None,
    norm: float,
) -> InformationSet:
    if not isinstance(belief, Belief) or not defines(belief, "action_information"):
        raise ValueError(
            f"belief must be a bandit's, with action_information(), not {type(belief).__name__}"
        )
    return InformationSet(
        belief,
        checks.floats(checks.failure_probability(delta)),
        checks.floats(checks.nonnegative("reward_range", reward_range)),
        checks.floats(checks.nonnegative("lipschitz", lipschitz)),
        fixed_rate=None if callable(rate) else checks.floats(checks.nonnegative("rate", rate)),
        rate_of=rate if callable(rate) else None,
        centre_of=centre,
        truth_of=truth,
        norm=norm,
    )


def reward_confidence_set(
    belief: Belief,
    rate: ArrayLike | RateRule,
    delta: ArrayLike,
    reward_range: ArrayLike,
    *,
    centre: PerAction = _mean_rewards,
) -> InformationSet:
    """Lemma 3's set around each action's expected reward.

    If it holds the environment with probability 1 - delta / 2, then Thompson sampling and its UCB
    meet Equation 1 with epsilon = delta B. That premise is yours to show, for example by
    :func:`subgaussian_rate`. Return the set from your belief's ``confidence_set``, and
    ``information_ucb`` and the recorders use it.

    Args:
        belief: has ``action_information()``: what each action's outcome would teach.
        rate: Gamma, or a function of the posterior that gives it.
        delta: the set may fail with probability delta / 2.
        reward_range: B, the largest reward less the smallest.
        centre: a function of the posterior that gives each action's expected reward. The default
            is ``action_means()``, with a linear bandit's clipping applied.

    >>> import itcb_jax as itcb
    >>> prior = itcb.bernoulli_bandit(2)
    >>> confidence = reward_confidence_set(prior, rate=2.0, delta=0.1, reward_range=1.0)
    >>> [bool(confidence.contains(prior.environment([0.5, x]))) for x in (0.9, 0.95)]
    [True, False]
    """
    return _information_set(
        belief, rate, delta, reward_range, lipschitz=1.0, centre=centre, truth=None, norm=1
    )


def outcome_confidence_set(
    belief: Belief,
    rate: ArrayLike | RateRule,
    delta: ArrayLike,
    reward_range: ArrayLike,
    *,
    lipschitz: ArrayLike = 1.0,
    centre: PerAction = _mean_outcomes,
    truth: PerAction = _true_means,
    norm: float = 2,
) -> InformationSet:
    """Lemma 4's set around each action's mean outcome, for additive noise.

    If it holds with probability 1 - delta / 2, Thompson sampling's regret is at most
    K Gamma sqrt(I) + delta B. So is its UCB's, for scalar outcomes and a nondecreasing reward.
    The first four arguments are as for :func:`reward_confidence_set`.

    Args:
        lipschitz: K, the reward's Lipschitz constant as a function of the outcome.
        centre: a function of the posterior that gives the mean outcomes, [action, ...].
        truth: a function of an environment that gives its own.
        norm: the p of the norm on outcomes that are vectors, from 1 to infinity.
    """
    if norm != math.inf:
        checks.require(
            "norm", checks.finite("norm", norm, 0), lambda p: p >= 1, "must be at least 1"
        )
    return _information_set(
        belief,
        rate,
        delta,
        reward_range,
        lipschitz=lipschitz,
        centre=centre,
        truth=truth,
        norm=norm,
    )


def subgaussian_rate(proxies: ArrayLike, information: ArrayLike, delta: ArrayLike) -> Array:
    """A Gamma that meets the lemmas' premise: sqrt(8 log(4 actions / delta) max(proxy / I)).

    This is Chernoff's bound with a union over the actions. For Gaussians it is Lemma 5's Gamma.

    Args:
        proxies: each action's sub-Gaussian variance proxy under the posterior.
        information: what each action's outcome would teach.
        delta: the set may fail with probability delta / 2.
    """
    variances = checks.floats(checks.nonnegative("proxies", proxies, 1))
    gains = checks.floats(checks.nonnegative("information", information, 1))
    if variances.shape != gains.shape or not gains.size:
        raise ValueError(
            f"proxies and information need one entry an action, not {len(variances)} and {len(gains)}"
        )
    log_term = math.log(4 * len(gains)) - jnp.log(checks.failure_probability(delta))
    return jnp.sqrt(8 * log_term * jnp.where(variances > 0, variances / gains, 0).max())


def calibrated_rate(key: Array, confidence: InformationSet, draws: int = 10_000) -> Array:
    """The least Gamma that meets the lemmas' premise for one posterior, by Monte Carlo.

    It is the order statistic of ``draws`` environments that a further one exceeds with probability
    delta / 2 at most. The set's own rate plays no part.
    """
    if not isinstance(confidence, InformationSet):
        raise ValueError(
            "confidence must come from reward_confidence_set or outcome_confidence_set"
        )
    draws = checks.count("draws", draws, most=MOST_DRAWS)
    if not checks.is_traced(confidence.delta) and draws + 1 < 2 / float(confidence.delta):
        raise ValueError(f"draws must be at least 2 / delta = {2 / float(confidence.delta):.0f}")
    return _calibrated(key, confidence, jnp.arange(draws))


@compiled
def _calibrated(key: Array, confidence: InformationSet, indices: Array) -> Array:
    roots = jnp.sqrt(confidence.belief.action_information())

    def least_rate(index: Array) -> Array:
        distances = confidence.distances(confidence.belief.sample(random.fold_in(key, index)))
        return jnp.where(distances > 0, 2 * distances / roots, 0).max()

    descending = jnp.sort(jnp.append(jax.vmap(least_rate)(indices), jnp.inf), descending=True)
    return descending[jnp.floor(len(descending) * confidence.delta / 2).astype(int)]
