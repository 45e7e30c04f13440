"""Two standard problems, against separate NumPy simulations and their standard errors."""

import pytest

import itcb_jax as itcb
from support import errors_from, final, mean_and_error

pytestmark = pytest.mark.optimised


def regrets(prior, agent, periods, seeds):
    return final(itcb.sweep(prior, agent, periods, seeds, record="regret", at=[periods]))


def assert_agrees(samples, expected, error):
    assert errors_from(samples, expected, error) < 4 < errors_from(samples, 1.1 * expected, error)


def assert_clearly_lower(ours, thompsons):
    """By four standard errors, on the same worlds."""
    saving, error = mean_and_error(thompsons[: len(ours)] - ours)
    assert saving > 4 * error


@pytest.mark.slow
def test_ten_bernoulli_arms():
    prior = itcb.bernoulli_bandit(10)
    results = itcb.sweep(
        prior, itcb.thompson(), 1000, 4096, record=("regret", "reward"), at=[100, 1000]
    )
    assert_agrees(results["reward"].sel(period=100).values[0], 76.9, 0.2)
    assert_agrees(final(results), 28.0, 0.2)
    assert_clearly_lower(regrets(prior, itcb.information_directed(64), 1000, 640), final(results))
    for information, published in ("mutual", 18.0), ("variance", 18.1):
        ours = regrets(prior, itcb.information_directed(information=information), 1000, 768)
        # The paper's means are of 2,000 runs.
        assert errors_from(ours, published, 0.4) < 4 < errors_from(ours, 28.0, 0.2)


@pytest.mark.slow
def test_thirty_linear_actions_in_five_dimensions():
    prior = itcb.linear_bandit(itcb.uniform_actions(30, 5), cov=10.0)
    thompsons = regrets(prior, itcb.thompson(), 250, 4096)
    assert_agrees(thompsons, 38.0, 0.3)
    assert_agrees(regrets(prior, itcb.bayes_ucb(), 250, 4096), 32.6, 0.3)
    assert_clearly_lower(regrets(prior, itcb.information_directed(), 250, 640), thompsons)
