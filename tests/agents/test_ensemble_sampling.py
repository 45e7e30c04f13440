"""Ensemble sampling, against the posteriors that its members stand for."""

import jax
import numpy as np
import pytest
from scipy.special import expit

import itcb_jax as itcb
from support import errors_between

KEY = jax.random.key(0)
ACTIONS = np.array([[1.0, 0.0], [0.6, 0.8], [-0.5, 1.0]])
MEMBERS = 4000


def member_parameters(prior, chosen, outcomes, contexts=None):
    agent = itcb.ensemble_sampling(MEMBERS)
    state = agent.update_from_log(agent.init(KEY, prior, len(chosen)), chosen, outcomes, contexts)
    fit = jax.vmap(lambda i: state.belief.member_environment(state.members, i).parameter)
    return np.asarray(jax.jit(fit)(np.arange(MEMBERS, dtype=np.int32)), float)


def standard_errors(draws, mean, precision):
    """Of the worst first or second moment, once the draws are standardised."""
    z = (draws - mean) @ np.linalg.cholesky(precision)
    second = (z.T @ z / len(z) - np.eye(2)) / np.sqrt(1 + np.eye(2))
    return max(np.abs(z.mean(0)).max(), np.abs(second).max()) * len(z) ** 0.5


@pytest.mark.parametrize(
    ("actions", "cov"), [(ACTIONS, [[2, 0.5], [0.5, 1]]), ([[0, 2.0], [1, 0]], np.diag([2, 1]))]
)
def test_each_linear_member_is_a_posterior_draw(actions, cov):
    chosen, outcomes = [0, 1, 1, 0, 1], np.array([0.3, 2.0, 1.1, -0.4, 1.5])
    draws = member_parameters(itcb.linear_bandit(actions, 0.5, cov, 0.7), chosen, outcomes)
    rows, start = np.array(actions)[chosen] / 0.7, np.linalg.inv(cov)
    precision = start + rows.T @ rows
    mean = np.linalg.solve(precision, start.sum(1) / 2 + rows.T @ outcomes / 0.7)
    assert standard_errors(draws, mean, precision) < 4
    # Members that learned the outcomes without noise of their own would have this precision.
    assert standard_errors(draws, mean, precision @ cov @ precision) > 20


@pytest.mark.parametrize("is_contextual", [False, True])
def test_logistic_members_spread_as_a_narrow_posterior_does(is_contextual):
    rng = np.random.default_rng(0)
    chosen = rng.integers(3, size=1000)
    rows = ACTIONS[chosen]
    paid = (rng.random(1000) < expit(rows @ [0.5, -0.5])).astype(float)
    if is_contextual:
        prior = itcb.contextual_logistic_bandit(itcb.sphere_actions(3, 2)).with_context(ACTIONS)
    else:
        prior = itcb.logistic_bandit(ACTIONS)
    mode = np.zeros(2)
    for _ in range(8):
        precision = np.eye(2) + rows.T * expit(rows @ mode) * expit(-rows @ mode) @ rows
        mode -= np.linalg.solve(precision, mode + (expit(rows @ mode) - paid) @ rows)
    draws = member_parameters(prior, chosen, paid)
    assert standard_errors(draws, mode, precision) < 4
    assert standard_errors(draws, mode, 2 * precision) > 20


@pytest.mark.slow
def test_many_members_have_the_regret_of_thompson_sampling():
    agents = {"thompson": itcb.thompson(), "many": itcb.ensemble_sampling()}
    agents["two"] = itcb.ensemble_sampling(2)
    results = itcb.sweep(itcb.linear_bandit(ACTIONS), agents, 400, 2048, record="regret", at=400)
    thompson, *others = results["regret"].values[..., 0]
    many, two = ((x - thompson).mean() / (x - thompson).std() * 2048**0.5 for x in others)
    assert abs(many) < 3.5 and two > 7


def test_it_is_refused_without_features_or_members():
    with pytest.raises(itcb.UnsupportedError, match="ensemble"):
        itcb.ensemble_sampling().check_prior(itcb.bernoulli_bandit(3))
    with pytest.raises(ValueError, match="members"):
        itcb.ensemble_sampling(0)


def test_the_priors_own_weight_keeps_members_trying_an_action_that_has_only_failed():
    features = np.c_[np.ones(12), np.random.default_rng(0).normal(size=(12, 2))]
    actions = np.repeat([1, 3, 4, 6, 10], [3, 27, 9910, 41, 19])
    clicks = (np.arange(10_000) >= 30) & (np.arange(10_000) < 439)
    belief = itcb.logistic_bandit(features, [-6, 0, 0]).update_from_log(actions, clicks)

    @jax.jit
    def tries(members):
        fitted = jax.vmap(lambda i: belief.member_environment(members, i).means)
        return fitted(np.arange(MEMBERS)).argmax(1) == 6

    members = belief.ensemble(KEY, MEMBERS)
    ours, unweighted = tries(members), tries(members._replace(anchor_weights=np.ones(MEMBERS)))
    assert errors_between(ours, unweighted) > 5
    # It is at most the posterior's own chance, and of that order.
    assert (
        5 * unweighted.mean() < ours.mean() < np.mean(belief.sample_means(KEY, 4000).argmax(0) == 6)
    )
