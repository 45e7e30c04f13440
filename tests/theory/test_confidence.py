"""The confidence sets: their widths, their edges and their coverage."""

from math import log, sqrt

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats
from scipy.special import digamma

import itcb_jax as itcb
from itcb_jax import theory
from support import errors_from, keys

DELTA, DRAWS = 0.4, 4000
# Four standard errors of a share of 1 - DELTA / 2.
LEAST = 1 - DELTA / 2 - 4 * sqrt(0.16 / DRAWS)
ACTIONS = np.array([[1.0, 0.0], [0.6, 0.8], [0.0, -0.5]])
COV = np.array([[2.0, 0.5], [0.5, 1.0]])
VARIANCES = np.einsum("ai,ij,aj->a", ACTIONS, COV, ACTIONS)


def linear(**settings):
    return itcb.linear_bandit(ACTIONS, [0.3, -0.2], COV, 0.5, **settings)


def counts(*shape):
    return 1 + 300 * np.random.default_rng(0).dirichlet(np.ones(shape[-1]), shape[:-1])


def least_information(alpha, horizon):
    alpha = alpha + (horizon - 1) * (alpha == alpha.max(-1, keepdims=True))
    total = alpha.sum(-1)
    return (
        (alpha * (digamma(alpha + 1) - np.log(alpha))).sum(-1) / total
        - digamma(total + 1)
        + np.log(total)
    )


BELIEFS = {
    "linear": linear,
    "bernoulli": lambda: itcb.bernoulli_bandit(4, reward_prior=counts(4, 2)),
    "tabular": lambda: itcb.tabular_mdp(
        3, 2, 3, transition_prior=counts(3, 2, 3), reward_prior=counts(3, 2, 2)
    ),
    "gaussian, by step": lambda: itcb.tabular_mdp(
        2,
        2,
        3,
        transition_prior=counts(3, 2, 2, 2),
        reward_prior=itcb.gaussian_rewards([[5], [-20]], 3),
        by_step=True,
    ),
    "factored": lambda: itcb.factored_mdp(
        *([2, 3], [2], [(0,), (1, 2)], [(1,)], 3),
        transition_prior=[counts(2, 2), counts(3, 2, 3)],
        reward_prior=counts(3, 2),
    ),
}
draw = jax.jit(lambda belief: jax.vmap(belief.sample)(keys(DRAWS)))
coverage = jax.jit(lambda confidence, worlds: jax.vmap(confidence.contains)(worlds).mean())


@pytest.mark.parametrize("name", BELIEFS)
def test_sets_cover_until_they_are_shrunk(name):
    belief = BELIEFS[name]()
    worlds = draw(belief)
    for construction, scale in ("information", 0.05), ("tight", 0.2):
        whole, shrunk = (belief.confidence_set(DELTA, construction, x) for x in (1, scale))
        assert coverage(whole, worlds) > LEAST > coverage(shrunk, worlds)
        if isinstance(belief, itcb.BanditBelief):
            continue
        # Transitions alone must be able to put a world outside.
        rewards_free = belief.confidence_set(DELTA, construction, 0.01)
        assert coverage(rewards_free.replace(reward_bonus=whole.reward_bonus), worlds) < LEAST


def test_lemma_5_widths():
    gamma = 4 * sqrt(2 / log(9) * log(12 / DELTA))
    paper, tight = (linear().confidence_set(DELTA, x) for x in ("information", "tight"))
    np.testing.assert_allclose(paper.centre, ACTIONS @ [0.3, -0.2], rtol=1e-6)
    np.testing.assert_allclose(
        paper.width, gamma / 2 * np.sqrt(np.log1p(4 * VARIANCES) / 2), rtol=1e-5
    )
    np.testing.assert_allclose(
        tight.width, stats.norm.isf(DELTA / 12) * np.sqrt(VARIANCES), rtol=1e-5
    )


def test_a_singular_prior_is_covered_despite_rounding():
    direction = np.array([np.cos(0.7), np.sin(0.7)])
    actions = [direction, direction[::-1] * [1, -1]]
    belief = itcb.linear_bandit(actions, [3.0, 2.0], np.outer(direction, direction))
    assert coverage(belief.confidence_set(DELTA), draw(belief)) > LEAST


def test_lemma_10_widths():
    confidence, gamma = BELIEFS["tabular"]().confidence_set(DELTA), sqrt(24 * log(8 * 18 / DELTA))
    alpha, beta = counts(3, 2, 3), counts(3, 2, 2)
    np.testing.assert_allclose(confidence.centre.transitions, alpha / 303, rtol=1e-5)
    np.testing.assert_allclose(confidence.centre.rewards, beta[..., 0] / 302, rtol=1e-5)
    np.testing.assert_allclose(
        confidence.width.rewards, gamma * least_information(beta, 3) ** 0.5, rtol=1e-5
    )
    np.testing.assert_allclose(
        confidence.width.transitions, 3 * gamma * least_information(alpha, 3) ** 0.5, rtol=1e-5
    )


def test_lemma_12_widths():
    paper, tight = (
        BELIEFS["factored"]().confidence_set(DELTA, x) for x in ("information", "tight")
    )
    gamma, alpha = 4 * sqrt(6 * 3 * log(4 * 11 * 3 / DELTA)), counts(3, 2, 3)
    np.testing.assert_allclose(
        paper.width.transitions[1], gamma * least_information(alpha, 3) ** 0.5, rtol=1e-5
    )
    radius = (2 * least_information(alpha, 1)) ** 0.5 + sqrt(2 * log(2 * 11 / DELTA) / 303)
    np.testing.assert_allclose(tight.width.transitions[1], radius, rtol=1e-5)


def test_subgaussian_rate_is_lemma_5s_for_gaussians():
    found = theory.subgaussian_rate([*VARIANCES, 0], [*np.log1p(4 * VARIANCES) / 2, 0], DELTA)
    assert found == pytest.approx(4 * sqrt(2 / log(9) * log(16 / DELTA)), rel=1e-5)


def test_lemma_3_is_centred_on_the_expected_clipped_reward():
    belief = linear(clip=(0, 1))
    rng = np.random.default_rng(0)
    outcomes = rng.normal(rng.multivariate_normal([0.3, -0.2], COV, 20_000) @ ACTIONS.T, 0.5)
    rewards, means = (
        make(belief, 1, DELTA, 1).centre
        for make in (theory.reward_confidence_set, theory.outcome_confidence_set)
    )
    assert errors_from(outcomes.clip(0, 1), rewards) < 4 < errors_from(outcomes.clip(0, 1), means)


def test_the_calibrated_rate_is_the_least_that_covers():
    belief = linear(clip=(0, 1))
    rate = theory.calibrated_rate(
        jax.random.key(1), theory.reward_confidence_set(belief, 0, DELTA, 1), 50_000
    )
    exact, less = (
        coverage(theory.reward_confidence_set(belief, x * rate, DELTA, 1), draw(belief))
        for x in (1, 0.9)
    )
    assert less < LEAST < exact < 2 - DELTA - LEAST


@pytest.mark.parametrize(("norm", "distance"), [(1, 7), (2, 5), (np.inf, 4)])
def test_lemma_4_measures_vector_outcomes_in_the_chosen_norm(norm, distance):
    belief = itcb.linear_bandit([[1.0]])
    confidence = theory.outcome_confidence_set(
        *(belief, 2 * distance / sqrt(log(2) / 2), DELTA, 5),
        lipschitz=3,
        centre=lambda _: jnp.zeros((1, 2)),
        truth=lambda world: jnp.outer(world.means, jnp.array([3, -4])),
        norm=norm,
    )
    assert [bool(confidence.contains(belief.environment(x))) for x in (0.99, 1.01)] == [True, False]
    assert tuple(map(float, confidence.terms[1:])) == pytest.approx(
        (3 * float(confidence.rate), 5 * DELTA)
    )
    with pytest.raises(itcb.UnsupportedError, match="scalar"):
        confidence.optimistic_action(jax.random.key(0))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: theory.reward_confidence_set(itcb.tabular_mdp(2, 2, 2), 1, 0.1, 1), "belief"),
        (lambda: theory.reward_confidence_set(linear(), -1, 0.1, 1), "rate"),
        (lambda: theory.reward_confidence_set(linear(), 1, 2, 1), "delta"),
        (lambda: theory.reward_confidence_set(linear(), 1, 0.1, np.inf), "reward_range"),
        (lambda: theory.outcome_confidence_set(linear(), 1, 0.1, 1, norm=0.5), "norm"),
        (lambda: theory.subgaussian_rate([1, 2], [1], 0.1), "one entry an action"),
        (lambda: theory.calibrated_rate(keys(1)[0], linear().confidence_set(0.1)), "confidence"),
        (
            lambda: theory.calibrated_rate(
                keys(1)[0], theory.reward_confidence_set(linear(), 1, 1e-5, 1)
            ),
            "draws must be at least",
        ),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
