import jax
import numpy as np
import pytest

import itcb_jax as itcb
from itcb_jax.engine.kernel import Kernel
from itcb_jax.numerics import random
from itcb_jax.sweeps.computing import compute
from itcb_jax.sweeps.plan import plan_sweep

BANDIT = itcb.bernoulli_bandit(3)
THOMPSON = {"ts": itcb.thompson()}


class Fingerprint(itcb.Snapshot):
    def measure(self, moment):
        return {"world": moment.environment.means[0], "word": random.uniform(moment.key)}


@pytest.fixture
def compilations(monkeypatch):
    calls, traced = [], Kernel.traced
    monkeypatch.setattr(
        Kernel, "traced", lambda *arguments: calls.append(arguments) or traced(*arguments)
    )
    return calls


def test_results_are_labelled_and_cumulative():
    results = itcb.sweep(
        BANDIT, {"ts": itcb.thompson(), "ucb": itcb.information_ucb()}, 200, seeds=100
    )
    assert dict(results["regret"].sizes) == {"agent": 2, "seed": 100, "period": 64}
    assert results["period"][-1] == 200
    assert (results["information"].diff("period") > 0).all()
    np.testing.assert_allclose(results["delta"], [np.nan, 1 / 200])


@pytest.mark.optimised
@pytest.mark.slow
def test_a_seed_is_the_same_in_any_chunk_for_any_agent_and_in_simulate():
    def fingerprints(chunk_size, agent=THOMPSON, seeds=10):
        results = itcb.sweep(
            BANDIT, agent, 2, seeds, 5, record={"seen": Fingerprint()}, chunk_size=chunk_size
        )
        return results.to_dataarray().values[:, 0, :10]

    expected = fingerprints(1)
    assert len(np.unique(expected)) == 30
    for found in (
        fingerprints(7),
        fingerprints(1000, seeds=1500),
        fingerprints(7, {"ucb": itcb.information_ucb()}),
    ):
        np.testing.assert_allclose(found, expected, rtol=1e-6)
    alone = itcb.simulate(
        jax.random.fold_in(jax.random.key(5), 8),
        BANDIT,
        itcb.thompson(),
        2,
        record={"seen": Fingerprint()},
    )
    np.testing.assert_allclose([alone["seen_word"], alone["seen_world"]], expected[:, 8], rtol=1e-6)


def test_a_call_of_many_tiles_gives_each_seed_its_own_results():
    job = plan_sweep(BANDIT, THOMPSON, 2, 1, record={"seen": Fingerprint()}).first
    assert 1 < job.kernel().capacity(3) < 40
    whole = compute(job, range(4, 125), 3, jax.devices()[0]).values["seen_world"]
    singly = [
        compute(job, range(seed, seed + 1), 3, jax.devices()[0]).values["seen_world"][0]
        for seed in range(4, 125)
    ]
    np.testing.assert_array_equal(whole, singly)
    assert len(np.unique(whole[:, 0])) == 121


def test_many_chunks_and_a_grid_over_numbers_compile_once(compilations):
    def prior(strength):
        return itcb.bernoulli_bandit(2, reward_prior=strength)

    grid = {"strength": [1, 100.0], "scale": [0.01, 1], "periods": [20, 50]}
    agents = {"ucb": lambda scale: itcb.information_ucb(scale=scale)}
    results = itcb.sweep(prior, agents, seeds=640, record="regret", grid=grid)
    assert len(compilations) == 1
    assert results["regret"].dims == ("agent", "strength", "scale", "periods", "seed", "period")
    assert results["regret"].sel(periods=20, period=slice(21, None)).isnull().all()
    alone = itcb.sweep(prior(100), {"ucb": agents["ucb"](0.01)}, 50, seeds=640, record="regret")
    assert len(compilations) == 1
    np.testing.assert_array_equal(
        alone["regret"], results["regret"].sel(strength=100, scale=0.01, periods=50)
    )


def test_a_replay_is_the_seeds_own_run():
    regret = itcb.sweep(BANDIT, THOMPSON, 200, seeds=100)["regret"].sel(agent="ts", seed=77)
    trace = itcb.replay(BANDIT, itcb.thompson(), 200, 77)
    means = trace["environment"].means
    np.testing.assert_allclose(
        np.cumsum(means.max() - means[trace["action"]])[regret["period"] - 1], regret, rtol=1e-5
    )
    assert set(trace["outcome"]) == {0, 1}


@pytest.mark.parametrize(
    ("prior", "settings", "estimate"),
    [
        (BANDIT, {"seeds": 2 * 10**9}, r"results would need about [\d.e+]+ [GT]iB"),
        (
            itcb.tabular_mdp(300, 4, 5),
            {"chunk_size": 2**20},
            r"problem would need about [\d.]+ TiB",
        ),
    ],
)
def test_too_much_memory_is_refused_before_compiling(prior, settings, estimate, compilations):
    with pytest.raises(MemoryError, match=estimate):
        itcb.sweep(prior, THOMPSON, 1000, **settings)
    assert not compilations


@pytest.mark.slow
def test_a_seed_from_a_huge_tile_replays():
    settings = {"record": "regret", "chunk_size": 2**16}
    trace = itcb.replay(BANDIT, itcb.thompson(), 50_000, 70_000, **settings)
    early = itcb.sweep(BANDIT, THOMPSON, 20, 70_001, **settings)["regret"]
    np.testing.assert_allclose(np.cumsum(trace["regret"][:20]), early[0, -1], rtol=1e-5)
