"""The points of a grid share a tile on an accelerator. Here the CPU is made to do the same."""

import jax
import numpy as np
import pytest
import xarray as xr

import itcb_jax as itcb
from itcb_jax.engine.kernel import Kernel
from itcb_jax.sweeps import computing, job, resources, sharing
from itcb_jax.sweeps.computing import AgentFailedError

ARMS = itcb.bernoulli_bandit(3)
CHANCES = [0.05, 0.2, 0.5, 0.9]


@pytest.fixture
def share(monkeypatch):
    """Calling it turns sharing on, and gives a list of the number of jobs in each later call."""

    def start():
        sizes, compute = [], computing.compute_together

        def counted(jobs, *others):
            sizes.append(len(jobs))
            return compute(jobs, *others)

        monkeypatch.setattr(sharing, "gains_from_sharing", lambda _: True)
        monkeypatch.setattr(computing, "compute_together", counted)
        return sizes

    # One chunk a job, as on a card.
    monkeypatch.setattr(resources, "lanes_for", lambda *_: 16)
    return start


def run(periods=30, seeds=16, chances=CHANCES, **more):
    agents = {"dithering": lambda chance: itcb.epsilon_greedy(chance)}
    grid = {"chance": chances}
    return itcb.sweep(ARMS, agents, periods, seeds, record="regret", grid=grid, **more)["regret"]


def test_points_that_share_a_tile_keep_their_results(share, monkeypatch):
    alone, sizes = run(), share()
    assert len(np.unique(alone.mean(["seed", "period"]))) == len(CHANCES)
    xr.testing.assert_equal(run(), alone)
    assert sizes == [4]
    monkeypatch.setattr(sharing, "sharer_count", lambda *_: 3)
    xr.testing.assert_equal(run(), alone)
    assert sorted(sizes[1:]) == [1, 3]


def test_a_chunk_size_keeps_points_apart(share):
    sizes = share()
    run(chunk_size=16)
    assert sizes == [1] * 4


@pytest.mark.slow
def test_a_store_grows_in_points_seeds_and_periods(share, tmp_path, monkeypatch):
    alone, sizes = run(40, 24, at="all", out=tmp_path / "alone"), share()
    monkeypatch.setattr(resources, "first_stride", lambda *_: 3)
    for periods, seeds, points in (20, 10, 2), (20, 10, 4), (40, 24, 4):
        grown = run(periods, seeds, CHANCES[:points], at="all", out=tmp_path / "shared")
    xr.testing.assert_equal(grown, alone)
    assert set(sizes) == {2, 4}


@pytest.mark.slow
@pytest.mark.parametrize("engine", ["lanes", "vmap"])
def test_priors_may_differ_in_float64(share, engine):
    features = np.random.default_rng(0).normal(size=(5, 2))

    def found():
        return itcb.sweep(
            lambda noise: itcb.linear_bandit(features, noise_std=noise),
            {"ts": itcb.thompson()},
            grid={"noise": [0.1, 1.0], "periods": [20, 30]},
            seeds=16,
            engine=engine,
            precision="float64",
        )

    alone, sizes = found(), share()
    xr.testing.assert_allclose(found(), alone, rtol=1e-10)
    assert sizes == [2, 2]


@pytest.mark.slow
def test_a_gpus_form_shares_a_tile_and_gives_the_cpus_results(share, monkeypatch):
    """The CPU's form branches at a switch, so it could not share. The run ends within a block."""

    def found():
        return itcb.sweep(
            ARMS,
            {"dithering": lambda chance: itcb.epsilon_greedy(chance)},
            75,
            16,
            world=lambda every: itcb.worlds.switching(ARMS, every=every),
            record="regret",
            grid={"chance": [0.1, 0.6], "every": [7, 40]},
        )["regret"]

    alone, sizes = found(), share()
    assert len(np.unique(alone.mean(["seed", "period"]))) == 4
    program_of, traced = job.program_of, Kernel.traced
    monkeypatch.setattr(
        job, "program_of", lambda f, x, _, edition: program_of(f, x, "gpu", edition)
    )
    monkeypatch.setattr(Kernel, "traced", lambda own, lanes, _: traced(own, lanes, "gpu"))
    xr.testing.assert_allclose(found(), alone, rtol=1e-5)
    assert sizes == [4]


class Fixed(itcb.Agent):
    arm: int

    def act(self, key, state):
        return self.arm


def test_a_failure_names_its_own_point_and_loses_no_other(share, tmp_path, monkeypatch):
    sizes, agents = share(), {"fixed": lambda arm: Fixed(arm)}
    monkeypatch.setattr(resources, "cores", lambda: 1)
    with pytest.raises(AgentFailedError, match="arm = 7"):
        itcb.sweep(ARMS, agents, 3, 16, grid={"arm": [0, 1, 2, 7]}, out=tmp_path)
    assert sizes == [4, 1, 1, 1, 1]
    assert len(list((tmp_path / "chunks").iterdir())) >= 2


class Guarded(itcb.Agent):
    chance: float

    def act(self, key, state):
        def search():
            return jax.lax.while_loop(lambda x: x < 1, lambda x: x + self.chance, 0.0) > 1

        return jax.lax.cond(self.chance > 0, search, lambda: False).astype(int)


def test_a_program_with_a_branch_is_not_shared(share, monkeypatch):
    """Both sides would run, and at a chance of 0 the search never ends."""
    sizes = share()
    monkeypatch.setattr(computing, "stacked", lambda *_: pytest.fail("shared"))
    itcb.sweep(ARMS, {"a": lambda chance: Guarded(chance)}, 3, 16, grid={"chance": [0.0, 0.5]})
    assert sizes == [1, 1]
