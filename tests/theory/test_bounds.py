"""Gamma, the epsilon sums and the regret bounds, against their formulas and brute force."""

import functools
import itertools
import re
from math import log, sqrt

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import itcb_jax as itcb
from itcb_jax import theory

ACTIONS = np.array([[0.6, 0.8], [1.0, 0.0], [0.0, 0.5]])
COV = np.array([[2.0, 0.5], [0.5, 1.0]])


def linear(**settings):
    return itcb.linear_bandit(ACTIONS, cov=COV, noise_std=0.5, **settings)


def linear_gamma(variance, noise, actions, delta):
    return 4 * sqrt(variance / log(1 + variance / noise) * log(4 * actions / delta))


def factored(**settings):
    """m = 2, n = 2, K = 3, D_R = 2 + 6, D_P = 4 + 6, and a horizon of 6."""
    return itcb.factored_mdp([2, 3], [2], [(0, 2), (0, 1)], [(0,), (1, 2)], 6, **settings)


def test_proposition_6(precision):
    gamma = linear_gamma(2.0, 0.25, 3, 1 / 500)
    clipped = theory.regret_bound(linear(clip=(-1, 2)), 500, 7.0)
    assert theory.rate(linear(), 1 / 500) == pytest.approx(gamma, rel=1e-6)
    assert clipped.value == pytest.approx(gamma * sqrt(500 * 7) + 3, rel=1e-6)
    assert clipped.trivial == 1500 and clipped.guaranteed and not clipped.vacuous


def test_unclipped_rewards_have_half_of_gamma_and_a_gaussian_tail():
    bound = theory.regret_bound(linear(), 500, [0.0, 7.0], delta=0.1)
    tail = 0.1 * 0.1 * sqrt(2.0) * 500
    expected = [tail, linear_gamma(2.0, 0.25, 3, 0.1) / 2 * sqrt(500 * 7) + tail]
    np.testing.assert_allclose(bound.value, expected, rtol=1e-6)


def test_the_trivial_bound_covers_the_worst_action():
    means = np.random.default_rng(0).multivariate_normal([3, -1], COV, 10_000) @ ACTIONS.T
    worst = np.ptp(means, axis=1).mean()
    assert worst < theory.regret_bound(linear(mean=[3, -1]), 1).trivial < 3 * worst


def test_a_known_parameter_has_no_regret():
    prior = itcb.linear_bandit(ACTIONS, cov=0, noise_std=0.5)
    assert theory.rate(prior, 0.1) == pytest.approx(4 * 0.5 * sqrt(log(120)))
    assert theory.regret_bound(prior, 100).value == 0


@pytest.mark.parametrize("scale", [1, 3])
def test_proposition_11(scale):
    prior = itcb.tabular_mdp(10, 2, 10, reward_scale=scale)
    gamma = 4 * 11 * sqrt(6 * 10 * log(8 * 10 * 2 * 10 * 1000))
    bound = theory.regret_bound(prior, 1000, 50.0)
    assert bound.value == pytest.approx(
        scale * (gamma * sqrt(50_000) + 20 * 10 * 16 + 10), rel=1e-6
    )
    assert bound.trivial == scale * 10_000 and bound.vacuous and "trivial" in str(bound)


def test_proposition_13():
    reward, transition = 2 * sqrt(6 * log(4 * 18 * 6 * 100)), 4 * sqrt(18 * log(4 * 18 * 6 * 100))
    gamma = 2 * (reward + 2 * 6 * transition) * sqrt(4 * 6)
    slack = 8 * (8 + 2 * 2 * 6 * 10) + 2 * 6
    assert theory.rate(factored(), 0.01) == pytest.approx(gamma, rel=1e-6)
    assert theory.slack_sum(factored(), 100, 0.01) == pytest.approx(slack)
    assert theory.regret_bound(factored(), 100, 9.0).value == pytest.approx(
        30 * gamma + slack, rel=1e-6
    )


def test_proposition_2_for_the_bernoulli_bandit():
    gamma = 2 * sqrt(24 * log(8 * 4 * 100))
    assert theory.regret_bound(itcb.bernoulli_bandit(4), 100, 9.0).value == pytest.approx(
        30 * gamma + 1
    )


def most_cold_visits(horizon, mass, per_episode):
    """Of one row, over every way to split its visits among episodes."""

    @functools.cache
    def after(visits):
        if mass + visits >= horizon - 1:
            return 0
        return max(more + after(visits + more) for more in range(1, per_episode + 1))

    return after(0)


@pytest.mark.parametrize("by_step", [False, True])
def test_the_slack_sum_is_the_worst_case_of_cold_visits(by_step):
    for horizon, mass in itertools.product([1, 3, 4, 9], [2, 3.5, 8, 20]):
        prior = itcb.tabular_mdp(
            6, 1, horizon, transition_prior=mass / 6, reward_prior=mass, by_step=by_step
        )
        rows = 6 * (horizon if by_step else 1)
        visits = rows * most_cold_visits(horizon, mass, 1 if by_step else horizon)
        assert theory.slack_sum(prior, 10, 0.5) == pytest.approx(horizon * (visits + 5))


def test_the_default_information_is_the_ceiling_and_delta_follows_the_last_period():
    bound = theory.regret_bound(linear(), [10, 1000])
    ceiling = theory.information_ceiling(linear(), 10).value
    assert bound.value[0] == pytest.approx(
        theory.regret_bound(linear(), 10, ceiling, delta=1e-3).value
    )
    own = theory.regret_bound(linear(), 10, agent=itcb.information_ucb(1e-3))
    assert own.guaranteed and own.value == pytest.approx(bound.value[0])


@pytest.mark.parametrize("draw", [itcb.sphere_actions, itcb.uniform_actions])
@pytest.mark.parametrize("make", [itcb.linear_bandit, itcb.contextual_linear_bandit])
def test_drawn_actions_get_the_worst_variance(make, draw):
    prior = make(draw(7, 2, radius=2.0), cov=COV)
    assert theory.rate(prior, 0.1) == pytest.approx(
        linear_gamma(4 * np.linalg.eigvalsh(COV)[-1], 1, 7, 0.1)
    )
    assert theory.regret_bound(prior, 10).guaranteed


def test_a_gaussian_process_has_the_rate_of_its_kernel():
    prior = itcb.gaussian_process_bandit("rbf", np.linspace(0, 1, 9), variance=3.0, mean=5.0)
    assert theory.rate(prior, 0.1) == pytest.approx(linear_gamma(3.0, 1, 9, 0.1), rel=1e-5)
    assert theory.regret_bound(prior, 10).guaranteed


@pytest.mark.parametrize(
    ("prior", "settings", "reason"),
    [
        (lambda: itcb.tabular_mdp(3, 2, 4, transition_prior=0.5), {}, "Assumption 2"),
        (lambda: itcb.bernoulli_bandit(3, reward_prior=0.5), {}, "Assumption 2"),
        (lambda: factored(transition_prior=[1, 0.6]), {}, r"transition_prior\[1\]"),
        (
            lambda: itcb.tabular_mdp(3, 2, 4, reward_prior=itcb.gaussian_rewards()),
            {},
            "Assumption 1",
        ),
        (lambda: itcb.linear_bandit(lambda key: jax.random.normal(key, (3, 2))), {}, "sampled"),
        (linear, {"world": linear(mean=1.0)}, "world"),
        (linear, {"world": linear().environment([0, 0])}, "world"),
        (linear, {"agent": itcb.greedy()}, "thompson and information_ucb only"),
        (linear, {"agent": itcb.tight_ucb()}, "thompson and information_ucb only"),
        (linear, {"agent": itcb.information_ucb(scale=0.5)}, "scaled by 0.5"),
        (linear, {"agent": itcb.information_ucb(), "delta": 0.5}, "delta is 0.01"),
        (linear, {"information": theory.Bound("mine", 1.0, ("A guess",))}, "A guess"),
    ],
)
def test_a_bound_whose_assumptions_fail_is_no_guarantee(prior, settings, reason):
    bound = theory.regret_bound(prior(), 100, **settings)
    assert not bound.guaranteed and np.isfinite(bound.value)
    assert "no guarantee" in str(bound) and re.search(reason, str(bound))


def test_an_equal_world_and_long_actions_keep_the_guarantee():
    assert theory.regret_bound(linear(), 100, world=linear(), agent=itcb.thompson()).guaranteed
    assert theory.regret_bound(itcb.linear_bandit(3 * ACTIONS), 100).guaranteed


@given(st.lists(st.tuples(*[st.floats(0, 10)] * 3), min_size=1, max_size=20))
def test_proposition_2_sums_any_periods_that_meet_equation_1(periods):
    rates, gains, slacks = np.transpose(periods)
    bound = theory.cumulative_bound(rates.max(), len(periods), gains.sum(), slacks.sum())
    assert (rates * np.sqrt(gains) + slacks).sum() <= bound * (1 + 1e-12)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: theory.regret_bound("tabular", 10), "prior must be"),
        (lambda: theory.regret_bound(itcb.Belief(), 10), "cumulative_bound"),
        (lambda: theory.regret_bound(linear(), 0), "periods"),
        (lambda: theory.regret_bound(linear(), 2.5), "periods"),
        (lambda: theory.regret_bound(linear(), []), "periods"),
        (lambda: theory.regret_bound(linear(), 10, -1.0), "information"),
        (lambda: theory.regret_bound(linear(), 10, np.nan), "information"),
        (lambda: theory.regret_bound(linear(), [1, 2], [1, 2, 3]), "broadcast"),
        (lambda: theory.regret_bound(linear(), 10, delta=0), "delta"),
        (lambda: theory.regret_bound(linear(), 10, agent="ts"), "agent"),
        (lambda: theory.regret_bound(linear(), 10, world="mine"), "world"),
        (lambda: theory.rate(linear(), 2), "delta"),
        (lambda: jax.jit(lambda prior: theory.rate(prior, 0.1))(linear()), "traced"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_thompsons_bound_has_no_delta_and_takes_the_rank_for_the_dimension():
    def squared_gamma(prior):
        return theory.thompson_bound(prior, [4, 1], [1.0, 4.0]).value ** 2 / 4

    padded = itcb.linear_bandit(np.pad(ACTIONS, ((0, 0), (0, 5))), noise_std=0.5)
    cases = [
        (linear(), 2 * 2 * 2 / log(1 + 2 / 0.25)),
        (padded, 2 * 2 / log(1 + 1 / 0.25)),
        (itcb.linear_bandit(itcb.sphere_actions(30, 5)), 2 * 5 / log(2)),
        (itcb.contextual_linear_bandit(itcb.sphere_actions(3, 9)), 2 * 3 / log(2)),
        (itcb.gaussian_process_bandit([[4, 4], [4, 4]], mean=[0, 1]), 2 * 4 / log(5)),
        (itcb.gaussian_bandit(3, variance=[4, 1, 0], noise_std=[1, 3, 99]), 2 * 2 / log(10 / 9)),
    ]
    for prior, expected in cases:
        np.testing.assert_allclose(squared_gamma(prior), expected, rtol=1e-5)


@given(st.integers(0, 99), st.integers(1, 4), st.sampled_from([0.1, 1, 10]))
def test_thompsons_rate_bounds_one_period_of_any_gaussian(seed, dim, noise_std):
    rng = np.random.default_rng(seed)
    actions, mean = rng.normal(size=(6, dim)), rng.normal(size=dim)
    gamma = theory.thompson_bound(itcb.linear_bandit(actions, mean, 1, noise_std), 1, 1.0).value
    values = rng.normal(mean, 1, (4000, dim)) @ actions.T
    played = np.roll(values.argmax(1), 1)
    information = np.log1p((actions**2).sum(1) / noise_std**2)[played].mean() / 2
    regret = values.max(1) - values[np.arange(4000), played]
    assert regret.mean() < gamma * sqrt(information) + 4 * regret.std() / sqrt(4000)


def test_thompsons_rate_cannot_be_lowered_by_a_quarter():
    """Between the actions 1 and -1, a period's regret is E|theta|."""
    bound = theory.thompson_bound(itcb.linear_bandit([[1], [-1]]), 1, log(2) / 2).value
    assert 0.75 * bound < sqrt(2 / np.pi) < bound


def test_thompsons_bound_names_what_it_does_not_cover():
    prior = linear()
    assert theory.thompson_bound(prior, 9, agent=itcb.thompson(), world=linear()).guaranteed
    for settings in (
        {"agent": itcb.information_ucb()},
        {"agent": itcb.batched(itcb.thompson(), 2)},
        {"world": prior.environment(0)},
    ):
        assert not theory.thompson_bound(prior, 9, **settings).guaranteed
    for other in linear(clip=(0, 1)), itcb.bernoulli_bandit(2), factored():
        with pytest.raises(itcb.UnsupportedError, match="use regret_bound"):
            theory.thompson_bound(other, 9)
