"""An MDP's posterior shows its arrays in the shapes that its prior was given in."""

import jax
import numpy as np
import pytest
from planning.references import ACTIONS, FORMS, REWARD_SCOPES, SCOPES, SIZES, A, H, Problem, S
from scipy import stats

import itcb_jax as itcb

NAMES = "transition_alpha transition_means transition_counts visit_counts".split()
REWARD_NAMES = ["reward_means", "reward_variances"]


@jax.jit
def shown(prior, log):
    posterior = prior.update(None, log)
    return {name: getattr(posterior, name) for name in NAMES + REWARD_NAMES}


def random_log(factors):
    rng = np.random.default_rng(0)
    paid = rng.integers(2, size=(40, H, factors)).astype(float)
    return itcb.Trajectory(rng.integers(S, size=(40, H + 1)), rng.integers(A, size=(40, H)), paid)


def assert_arrays(found, expected):
    for ours, theirs in zip(jax.tree.leaves(found), expected, strict=True):
        np.testing.assert_allclose(
            np.asarray(ours, float), theirs, rtol=1e-5, atol=1e-6, strict=True
        )


@pytest.mark.parametrize("form", FORMS)
def test_the_arrays_equal_counts_made_by_hand(form):
    problem, is_dense = Problem(form, 0), "dense" in form
    log = random_log(len(problem.paid))
    sizes, actions = ([S], [A]) if is_dense else (SIZES, ACTIONS)
    now = [*np.unravel_index(log.states[:, :-1], sizes), *np.unravel_index(log.actions, actions)]
    steps = [np.indices(log.actions.shape)[1]] * problem.by_step

    def counted(priors, scopes, columns):
        counts = [np.zeros(alpha.shape) for alpha in priors]
        for table, scope, column in zip(counts, scopes, columns, strict=True):
            np.add.at(table, (*steps, *(now[v] for v in scope), column), 1)
        return counts, [alpha + seen for alpha, seen in zip(priors, counts, strict=True)]

    scopes, reward_scopes = ([[0, 1]], [[0, 1]]) if is_dense else (SCOPES, REWARD_SCOPES)
    counts, alphas = counted(problem.moves, scopes, np.unravel_index(log.states[:, 1:], sizes))
    failures = np.moveaxis(1 - log.rewards.astype(int), 2, 0)
    betas = [
        stats.beta(*np.moveaxis(x, -1, 0))
        for x in counted(problem.paid, reward_scopes, failures)[1]
    ]

    found = shown(problem.prior, log)
    assert all(isinstance(arrays, list) != is_dense for arrays in found.values())
    assert_arrays(found["transition_counts"], counts)
    assert_arrays(found["visit_counts"], [x.sum(-1) for x in counts])
    assert_arrays(found["transition_alpha"], alphas)
    assert_arrays(found["transition_means"], [x / x.sum(-1, keepdims=True) for x in alphas])
    assert_arrays(found["reward_means"], [beta.mean() for beta in betas])
    assert_arrays(found["reward_variances"], [beta.var() for beta in betas])


def test_gaussian_rewards_have_the_normal_posteriors_moments():
    rng, log = np.random.default_rng(1), random_log(1)
    mean, std = rng.normal(size=(S, A)), rng.uniform(0.5, 2, (S, A))
    prior = itcb.tabular_mdp(S, A, H, reward_prior=itcb.gaussian_rewards(mean, std, 0.7))
    precision, weighted, pairs = 1 / std**2, mean / std**2, (log.states[:, :-1], log.actions)
    np.add.at(precision, pairs, 1 / 0.7**2)
    np.add.at(weighted, pairs, log.rewards[..., 0] / 0.7**2)
    found = shown(prior, log)
    assert_arrays([found[name] for name in REWARD_NAMES], [weighted / precision, 1 / precision])


@pytest.mark.parametrize("form", FORMS[:2])
def test_at_step_serves_a_backup_whether_or_not_the_arrays_have_steps(form):
    problem = Problem(form, 0)

    @jax.jit
    def rewards(prior):
        return jax.vmap(lambda step: prior.at_step(prior.reward_means, step))(np.arange(H))

    assert_arrays(rewards(problem.prior), [problem.rewards])
