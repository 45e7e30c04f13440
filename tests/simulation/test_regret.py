"""Mean regret and information against simulations that share no code with the package."""

import numpy as np
import pytest
from simulation import numpy_runs

import itcb_jax as itcb
from benchmarks.baselines import compiled_loops
from support import errors_between, errors_from, final

pytestmark = pytest.mark.optimised  # These run for longer than they compile.

AGENTS = {
    "thompson": itcb.thompson(),
    "information_ucb": itcb.information_ucb(),
    "tight_ucb": itcb.tight_ucb(),
}
RECORD = "regret", "information", "divergence"
ACTIONS = np.random.default_rng(0).normal(size=(30, 5)) / 5**0.5


def assert_information_matches_divergence(results):
    for agent in results["agent"].values:
        path_sum, divergence = (final(results, name, agent=agent) for name in RECORD[1:])
        assert (
            errors_from(path_sum - divergence, 0) < 4 < errors_from(1.1 * path_sum - divergence, 0)
        )


def assert_regret_never_falls(results):
    regret = results["regret"]
    assert (regret.diff("period") >= -1e-5 * (1 + regret[..., 1:])).all()


def tabular_sweep(agents, periods, seeds):
    """With one width and 64 reports, so that each agent compiles once."""
    prior = itcb.tabular_mdp(10, 2, 10)
    return itcb.sweep(prior, agents, periods, seeds, record=RECORD, chunk_size=64)


@pytest.fixture(scope="module")
def tabular():
    return tabular_sweep(AGENTS, 1000, 128)


@pytest.mark.parametrize(
    ("agent", "mean", "error"),
    [("thompson", 66, 3), ("information_ucb", 1192, 37), ("tight_ucb", 201, 6)],
)
@pytest.mark.slow
def test_long_runs_have_roughly_the_regret_of_a_separate_simulation(tabular, agent, mean, error):
    regret = final(tabular, agent=agent)
    assert errors_from(regret, mean, error) < 4 < errors_from(1.4 * regret, mean, error)


@pytest.mark.parametrize(
    ("name", "settings"), [("information_ucb", {"scale": 0.02}), ("tight_ucb", {})]
)
@pytest.mark.slow
def test_tabular_ucb_matches_numpy(name, settings):
    run = numpy_runs.TabularRun.under_the_default_prior(1024, 10, 2, 10, periods=64)
    reference = run.regret(getattr(numpy_runs, name), **settings)
    ours = final(tabular_sweep(getattr(itcb, name)(**settings), 64, 2048))
    assert errors_between(ours, reference) < 4 < errors_between(1.08 * ours, reference)


@pytest.mark.slow
def test_tabular_information_matches_divergence(tabular):
    assert_information_matches_divergence(tabular)
    assert_regret_never_falls(tabular)


@pytest.mark.slow
def test_tabular_thompson_matches_the_compiled_loop():
    def regret(horizon):
        return compiled_loops.tabular_thompson(
            np.random.default_rng(0), 10, 2, horizon, 100, 1000
        ).sum(1)

    ours = final(tabular_sweep(itcb.thompson(), 100, 4096))
    assert errors_between(ours, regret(10)) < 4 < errors_between(ours, regret(9))


@pytest.mark.slow
def test_linear_thompson_matches_the_compiled_loop():
    reference = compiled_loops.linear_thompson(np.random.default_rng(0), ACTIONS, 200, 4096).sum(1)
    results = itcb.sweep(
        lambda noise_std: itcb.linear_bandit(ACTIONS, noise_std=noise_std),
        {"ts": itcb.thompson()},
        200,
        seeds=4096,
        record=RECORD,
        grid={"noise_std": [1.0, 1.1]},
    )
    assert errors_between(final(results, noise_std=1.0), reference) < 4
    assert errors_between(final(results, noise_std=1.1), reference) > 4
    assert_information_matches_divergence(results.sel(noise_std=1.0))
    assert_regret_never_falls(results)


@pytest.mark.slow
def test_factored_agents_learn_and_their_information_matches_divergence(float64):
    prior = itcb.factored_mdp([2, 3], [2, 2], [[0, 2], [0, 1, 3]], [[0, 2], [1]], 4)
    agents = {name: AGENTS[name] for name in ("thompson", "tight_ucb")}
    results = itcb.sweep(prior, agents, 300, seeds=128, record=RECORD, at=[30, 270, 300])
    assert results["regret"].dtype == np.float64
    assert_information_matches_divergence(results)
    assert_regret_never_falls(results)
    first, before, last = results["regret"].mean("seed").values.T
    assert (last - before < first / 2).all()
