"""The contextual linear bandit, against a NumPy simulation with explicit inverses."""

import numpy as np
import pytest
from scipy import stats

import itcb_jax as itcb
from support import errors_between, final

COUNT, DIM, NOISE, PERIODS, SEEDS, DELTA = 5, 3, 0.5, 30, 4096, 0.1


def prior():
    return itcb.contextual_linear_bandit(itcb.sphere_actions(COUNT, DIM), noise_std=NOISE)


def numpy_run(agent, redraws=True):
    """Each seed's regret, and its information from the final determinant."""
    rng, seeds = np.random.default_rng(0), np.arange(SEEDS)
    theta, regret = rng.normal(size=(SEEDS, DIM)), 0
    gram, moment = np.tile(np.eye(DIM), (SEEDS, 1, 1)), np.zeros((SEEDS, DIM))
    for period in range(PERIODS):
        if redraws or not period:
            actions = rng.normal(size=(SEEDS, COUNT, DIM))
            actions /= np.linalg.norm(actions, axis=2, keepdims=True)
        cov = np.linalg.inv(gram)
        roots = actions @ np.linalg.cholesky(cov)
        if agent == "thompson":
            bonus = (roots @ rng.normal(size=(SEEDS, DIM, 1)))[..., 0]
        else:
            bonus = stats.norm.isf(DELTA / (4 * COUNT)) * np.linalg.norm(roots, axis=2)
        best = (
            (actions @ cov @ moment[..., None])[..., 0] + bonus + 1e-9 * rng.random(COUNT)
        ).argmax(1)
        means, chosen = (actions @ theta[..., None])[..., 0], actions[seeds, best]
        regret += means.max(1) - means[seeds, best]
        gram += chosen[:, :, None] * chosen[:, None] / NOISE**2
        moment += chosen * rng.normal(means[seeds, best], NOISE)[:, None] / NOISE**2
    return {"regret": regret, "information": np.linalg.slogdet(gram)[1] / 2}


@pytest.mark.parametrize(
    ("name", "agent"), [("thompson", itcb.thompson()), ("ucb", itcb.tight_ucb(DELTA))]
)
@pytest.mark.optimised
def test_regret_and_information_match_numpy(name, agent):
    results = itcb.sweep(prior(), agent, PERIODS, SEEDS, at=[PERIODS])
    for quantity, expected in numpy_run(name).items():
        assert errors_between(final(results, quantity), expected) < 4
    fixed_actions = numpy_run(name, redraws=False)["information"]
    assert errors_between(final(results, "information"), fixed_actions) > 4


def test_the_paper_s_widths_follow_each_period_s_actions():
    first, second = np.random.default_rng(0).normal(size=(2, COUNT, DIM))
    confidence = (
        prior().with_context(first).confidence_set(DELTA).update(2, 1.0).with_context(second)
    )
    cov = np.linalg.inv(np.eye(DIM) + np.outer(first[2], first[2]) / NOISE**2)
    variances = np.diag(second @ cov @ second.T)
    information = np.log1p(variances / NOISE**2) / 2
    rate = 4 * np.sqrt(variances.max() / (2 * information.max()) * np.log(4 * COUNT / DELTA))
    np.testing.assert_allclose(confidence.centre, second @ cov @ first[2] / NOISE**2, atol=1e-5)
    np.testing.assert_allclose(confidence.width, rate / 2 * np.sqrt(information), rtol=1e-5)


def test_actions_that_cannot_be_right_are_refused():
    with pytest.raises(ValueError, match="function of a key"):
        itcb.contextual_linear_bandit(np.eye(2))
    with pytest.raises(ValueError, match=r"\[count, 3\]"):
        prior().with_context(np.eye(2))
    with pytest.raises(ValueError, match="contexts are for a contextual"):
        itcb.linear_bandit(np.eye(2)).update_from_log([0], [1.0], [np.eye(2)])
