"""Units, offsets and symmetries must not change results, though float32 rounds them all."""

import jax
import numpy as np
import pytest

import itcb_jax as itcb
from support import errors_from, final, keys

POINTS = np.linspace(0, 1, 12)
STATIONARY = np.exp(-((POINTS[:, None] - POINTS) ** 2) / 0.08)


@pytest.mark.optimised
def test_linear_regret_ignores_units_and_offsets():
    cases = {"plain": (0, 1), "offset": (1e3, 1), "tiny": (0, 1e-10), "huge": (0, 1e8)}

    def prior(case):
        offset, unit = cases[case]
        return itcb.linear_bandit(np.eye(5), offset, unit**2, unit)

    results = itcb.sweep(
        prior, {"ucb": itcb.tight_ucb()}, 2000, 4096, record="regret", grid={"case": list(cases)}
    )
    plain = final(results, case="plain")
    for case in "offset", "tiny", "huge":
        regret = final(results, case=case) / cases[case][1]
        assert errors_from(regret - plain, 0) < 4 < errors_from(1.05 * regret - plain, 0), case


def test_gaussian_rewards_ignore_units():
    def variance(unit):
        prior = itcb.tabular_mdp(1, 1, 3, reward_prior=itcb.gaussian_rewards(0, unit, unit))
        return (
            float(prior.update(None, ([0] * 4, [0] * 3, [0.0] * 3)).rewards.variance()[0]) / unit**2
        )

    assert [variance(unit) for unit in (1e-12, 1, 1e12)] == pytest.approx([1 / 4] * 3, rel=1e-6)


def chosen(agent, prior, *log):
    state = agent.init(keys(1)[0], prior, 100)
    state = agent.update(state, *log) if log else state
    return np.asarray(jax.jit(jax.vmap(agent.act, (0, None)))(keys(4000), state))


@pytest.mark.optimised
def test_actions_that_tie_by_symmetry_are_chosen_evenly():
    exchangeable = itcb.gaussian_process_bandit(np.eye(10) + 0.5, noise_std=0.01)
    twins = itcb.linear_bandit(np.tile(np.random.default_rng(0).normal(size=40) / 8, (13, 1)))
    for actions, tied in [
        (chosen(itcb.gp_ucb(), exchangeable, 0, -1.0), range(1, 10)),
        (chosen(itcb.greedy(), exchangeable, 0, -1.0), range(1, 10)),
        (chosen(itcb.tight_ucb(), itcb.linear_bandit(np.eye(12), cov=STATIONARY)), range(12)),
        (chosen(itcb.tight_ucb(), twins, 0, 0.3), range(13)),
    ]:
        assert set(actions) == set(tied)
        assert errors_from(actions[:, None] == list(tied), 1 / len(tied)) < 4


@pytest.mark.optimised
def test_an_mdps_actions_tie_after_an_uneven_update():
    policies = chosen(
        itcb.greedy(), itcb.tabular_mdp(5, 2, 10), None, ([0, 0, 0], [1, 1], [1.0, 0.0])
    )
    assert errors_from(policies[:, :, 0], 0.5) < 4


def test_scores_that_differ_by_more_than_rounding_do_not_tie():
    scores = np.float32([[1, 1 + 2e-6], [-1, -1 + 2e-6], [0, 1e-30], [1e30, np.inf]])
    assert (jax.vmap(lambda key: itcb.random_argmax(key, scores, axis=1))(keys(100)) == 1).all()


def test_gradients_pass_through_a_covariance_with_equal_eigenvalues():
    action = np.array([0.6, 0.8])
    gradient = jax.jit(jax.grad(lambda cov: itcb.linear_bandit([action], cov=cov).information(0)))(
        np.eye(2)
    )
    np.testing.assert_allclose(gradient, np.outer(action, action) / 4, rtol=1e-5)
