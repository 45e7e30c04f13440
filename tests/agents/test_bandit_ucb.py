"""LinUCB, GP-UCB and Bayes-UCB against their papers' formulas, written with plain inverses."""

import numpy as np
import pytest
from agents.driving import KEY, after, choices, share_errors
from scipy import stats

import itcb_jax as itcb

RNG = np.random.default_rng(0)
FEATURES, MEAN, NOISE = RNG.normal(size=(4, 3)), RNG.normal(size=3), 0.7
COV = np.cov(RNG.normal(size=(3, 8)))
ACTIONS, OUTCOMES = RNG.integers(4, size=12), RNG.normal(size=12)
SEEN = FEATURES[ACTIONS]


def prior():
    return itcb.linear_bandit(FEATURES, MEAN, COV, NOISE)


def posterior():
    cov = np.linalg.inv(np.linalg.inv(COV) + SEEN.T @ SEEN / NOISE**2)
    mean = cov @ (np.linalg.solve(COV, MEAN) + SEEN.T @ OUTCOMES / NOISE**2)
    return FEATURES @ mean, np.sqrt(np.diag(FEATURES @ cov @ FEATURES.T))


def check(agent, state, expected, tolerance=2e-5):
    np.testing.assert_allclose(agent.scores(state), expected, rtol=tolerance)
    assert agent.act(KEY, state) == expected.argmax()


def oful(features, outcomes, ridge, bound, delta):
    seen = features[ACTIONS]
    gram = ridge * np.eye(3) + seen.T @ seen
    ratio = np.sqrt(np.linalg.det(gram) / ridge**3)
    radius = NOISE * np.sqrt(2 * np.log(ratio / delta)) + np.sqrt(ridge) * bound
    widths = np.sqrt(np.diag(features @ np.linalg.inv(gram) @ features.T))
    return features @ np.linalg.solve(gram, seen.T @ outcomes), radius * widths


def test_lin_ucb_with_a_ridge(precision):
    agent = itcb.lin_ucb(delta=0.05, scale=0.8, ridge=2.0, norm_bound=5.0)
    centre, bonus = oful(FEATURES, OUTCOMES, 2.0, 5.0, 0.05)
    state = after(agent, prior(), ACTIONS, OUTCOMES)
    check(agent, state, centre + 0.8 * bonus, 1e-10 if precision == "float64" else 2e-5)


def test_lin_ucb_by_default_is_oful_where_the_prior_is_standard_normal():
    whitened, bound = FEATURES @ np.linalg.cholesky(COV), np.sqrt(3) + np.sqrt(2 * np.log(100))
    centre, bonus = oful(whitened, OUTCOMES - SEEN @ MEAN, NOISE**2, bound, 1 / 100)
    state = after(itcb.lin_ucb(), prior(), ACTIONS, OUTCOMES)
    check(itcb.lin_ucb(), state, FEATURES @ MEAN + centre + bonus)


def test_the_default_norm_bound_fails_less_often_than_delta():
    state = itcb.lin_ucb(delta=0.1, ridge=1.0).init(KEY, prior(), 10)
    norms = np.linalg.norm(np.random.default_rng(1).multivariate_normal(MEAN, COV, 10_000), axis=1)
    bound = float(state.bias) * NOISE
    assert np.mean(norms > bound) < 0.1 < np.mean(norms > bound / 2)


def test_gp_ucb():
    means, stds = posterior()
    beta = 2 * np.log(4 * 13**2 * np.pi**2 / (6 * 0.05))
    agent = itcb.gp_ucb(delta=0.05, scale=0.8)
    check(agent, after(agent, prior(), ACTIONS, OUTCOMES), means + 0.8 * np.sqrt(beta) * stds)


@pytest.mark.parametrize(("power", "scale"), [(0, 1), (2, 0.5)])
def test_bayes_ucb(power, scale):
    agent, level = itcb.bayes_ucb(power, scale), 1 - 1 / (13 * np.log(100) ** power)
    means, stds = posterior()
    expected = means + scale * stds * stats.norm.ppf(level)
    check(agent, after(agent, prior(), ACTIONS, OUTCOMES), expected)

    paid = OUTCOMES > 0
    beta = stats.beta(2 + np.bincount(ACTIONS, paid), 3 + np.bincount(ACTIONS, ~paid))
    state = after(agent, itcb.bernoulli_bandit(4, reward_prior=(2, 3)), ACTIONS, paid)
    check(agent, state, beta.mean() + scale * (beta.ppf(level) - beta.mean()), 1e-4)


def test_bayes_ucb_starts_at_random_unless_its_scale_is_zero():
    agent = itcb.bayes_ucb()
    state = agent.init(KEY, prior(), 100)
    assert share_errors(choices(agent, state), [0.25] * 4) < 4
    assert set(choices(itcb.bayes_ucb(scale=0), state)) == {np.argmax(FEATURES @ MEAN)}
