"""``tempered`` and ``forget`` on independent arms, against posteriors computed from scratch."""

import jax
import numpy as np
import pytest
from jax import lax

import itcb_jax as itcb

WINDOW, OLD = 5, 4


def log_of(arms, periods):
    """The first ``OLD`` pulls go into the run's prior. Only the first four arms are pulled."""
    rng = np.random.default_rng(arms)
    return rng.integers(4, size=periods), rng.normal(1, 2, periods).astype(np.float32)


def discount(prior, actions, outcomes, weight):
    def step(belief, seen):
        return belief.tempered(prior, weight).update(*seen), None

    return lax.scan(step, prior, (actions, outcomes))[0]


def slide(prior, actions, outcomes):
    def step(belief, seen):
        return belief.update(*seen[:2]).forget(prior, *seen[2:]), None

    full = prior.update_from_log(actions[:WINDOW], outcomes[:WINDOW])
    pairs = actions[WINDOW:], outcomes[WINDOW:], actions[:-WINDOW], outcomes[:-WINDOW]
    return lax.scan(step, full, pairs)[0]


def weighted_runs(prior, actions, outcomes):
    """Each way to forget, with the weight that it should leave on each observation."""
    start = prior.update_from_log(actions[:OLD], outcomes[:OLD])
    later, ages = (actions[OLD:], outcomes[OLD:]), np.arange(len(actions) - OLD)[::-1]
    discounted = jax.jit(discount)
    runs = [(discounted(start, *later, weight), weight**ages) for weight in (0.0, 0.875, 1.0)]
    runs.append((jax.jit(slide)(start, *later), ages < WINDOW))
    return [(belief, np.r_[np.ones(OLD), weights]) for belief, weights in runs]


@pytest.mark.parametrize("arms", [4, 60])
def test_gaussian_arms_forget_exactly_over_a_long_run(arms):
    """Arm 0 is known. Arm 1's prior is lost in one observation's rounding, and arm 2's barely moves."""
    variance = np.r_[0, 1e9, 1e-9, np.ones(arms - 3)]
    prior = itcb.gaussian_bandit(arms, mean=0.5, variance=variance, noise_std=0.3)
    actions, outcomes = log_of(arms, 100_000)
    actions[:OLD] = 3
    for belief, weights in weighted_runs(prior, actions, outcomes):
        counts, sums = (np.bincount(actions, weights * x, arms) for x in (1, outcomes - 0.5))
        left = variance / (1 + variance * counts / 0.09)
        np.testing.assert_allclose(belief.action_variances(), left, rtol=1e-5)
        np.testing.assert_allclose(belief.action_means(), 0.5 + left * sums / 0.09, atol=1e-4)


def test_a_gaussian_arm_that_forgets_all_is_its_prior_again():
    prior = itcb.gaussian_bandit(2, variance=1e12, noise_std=0.3)
    again = prior.update(0, 7.1).update(0, 0.3).forget(prior, 0, 7.1).forget(prior, 0, 0.3)
    assert all(map(np.array_equal, jax.tree.leaves(again), jax.tree.leaves(prior)))
    with pytest.raises(ValueError, match="weight must lie between 0 and 1"):
        prior.tempered(prior, 1.5)


@pytest.mark.parametrize("arms", [4, 60])
def test_arms_of_unknown_noise_forget_exactly_over_a_long_run(arms):
    """A weighted likelihood has the textbook update, with weighted counts and moments."""
    count = np.r_[1e9, 1e-9, np.ones(arms - 2)]
    prior = itcb.normal_gamma_bandit(arms, mean=0.5, count=count, shape=3, rate=2)
    actions, outcomes = log_of(arms, 100_000)
    actions[:OLD] = 3
    for belief, weights in weighted_runs(prior, actions, outcomes):
        excess = outcomes.astype(float) - 0.5
        seen, sums, squares = (np.bincount(actions, weights * excess**x, arms) for x in range(3))
        shift = sums / (count + seen)
        expected = 0.5 + shift, count + seen, 3 + seen / 2, 2 + (squares - shift * sums) / 2
        np.testing.assert_allclose(belief.parameters, expected, rtol=1e-4, atol=1e-5)


def test_forgetting_an_outlier_never_leaves_less_noise_than_the_priors():
    prior = itcb.normal_gamma_bandit(1, rate=1e-6)
    forget = jax.jit(
        lambda outlier: prior.update(0, 0.0).update(0, outlier).forget(prior, 0, outlier)
    )
    rates = jax.vmap(forget)(np.geomspace(10, 1e6, 200)).parameters.rate
    assert rates.min() == prior.parameters.rate[0]
