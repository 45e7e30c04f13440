"""An accelerator's programs, tiles and check, as far as a CPU can stand in for one."""

import types

import jax
import numpy as np
import pytest
from typer.testing import CliRunner

import itcb_jax as itcb
from itcb_jax.cli.main import app
from itcb_jax.engine.footprint import Footprint
from itcb_jax.engine.width import lane_count
from itcb_jax.numerics.choice import running_total
from itcb_jax.numerics.target import Target, targeting
from itcb_jax.sweeps import computing, device_check, resources
from itcb_jax.sweeps.computing import Stretch
from itcb_jax.sweeps.job import root_words
from itcb_jax.sweeps.plan import plan_sweep

LANES = 16
FEATURES = np.random.default_rng(0).normal(size=(40, 3)) / 2
ARMS = itcb.bernoulli_bandit(3)


def run_as(platform, job):
    """The platform's form of the program, compiled for the CPU."""
    with jax.enable_x64(job.double):
        compiled = job.kernel(platform=platform).traced(LANES, platform).lower().compile()
        found = compiled(*jax.tree.leaves(job.setup), root_words(0), np.array([0, 1], np.uint32))
    return {name: np.asarray(x[:LANES]) for name, x in found.items()}


FORMS = {
    "long reductions, and a branch that few seeds take": lambda: {
        "prior": itcb.linear_bandit(FEATURES),
        "agents": itcb.information_ucb(),
    },
    "unrolled steps": lambda: {"prior": itcb.tabular_mdp(3, 2, 3), "agents": itcb.thompson()},
    "a branch that all take": lambda: {
        "prior": ARMS,
        "agents": itcb.thompson(),
        "world": itcb.worlds.switching(ARMS, every=20),
    },
    "snapshots": lambda: {
        "prior": ARMS,
        "agents": itcb.greedy(),
        "record": ["regret", "simple_regret"],
    },
    "vmap in float64": lambda: {
        "prior": itcb.gaussian_bandit(3),
        "agents": itcb.thompson(),
        "engine": "vmap",
        "precision": "float64",
    },
}


@pytest.mark.slow
@pytest.mark.parametrize("name", FORMS)
def test_a_gpus_program_gives_the_cpus_results(name):
    # Stops at and around the ends of blocks, one stretch longer than a block, and a last that repeats.
    settings = {"record": "regret"} | FORMS[name]()
    job = plan_sweep(periods=75, seeds=1, **settings).first.recording([1, 31, 32, 33, 70, 75, 80])
    ours, theirs = run_as("gpu", job), run_as("cpu", job)
    assert theirs["regret"][:, -1].mean() > 1
    for quantity, values in theirs.items():
        np.testing.assert_allclose(ours[quantity], values, rtol=1e-5, atol=1e-5)


def test_where_a_gpus_run_is_cut_changes_no_bit(monkeypatch):
    job = plan_sweep(ARMS, itcb.thompson(), 100, 1, record="regret").first
    device, kernel = jax.devices("cpu")[0], job.stretch_kernel("gpu")
    compiled = kernel.traced(LANES, "gpu").lower().compile()
    monkeypatch.setattr(kernel, "executable", lambda *_: compiled)
    monkeypatch.setattr(type(job), "stretch_kernel", lambda *_: kernel)

    def run(stops, state):
        stretch = Stretch(np.array(stops), state, True)
        return computing.compute(job, range(LANES), LANES, device, None, stretch)

    whole, first = run([5, 37, 64, 100], {}), run([5, 37], {})
    second = run([64, 100], first.state)
    parts = np.hstack([x.values["regret"][:, :2] for x in (first, second)])
    np.testing.assert_array_equal(parts, whole.values["regret"][:, :4])
    np.testing.assert_equal(second.state, whole.state)
    assert (whole.state["period"] == 100).all()


def test_a_gpus_running_total_gives_a_zero_no_interval():
    random = np.random.default_rng(0)
    chances = np.float32(random.random((500, 64)) * (random.random((500, 64)) < 0.5))
    with targeting(Target("gpu")):
        totals = np.asarray(running_total(chances))
    np.testing.assert_allclose(totals, chances.cumsum(0, float), rtol=1e-6)
    np.testing.assert_array_equal(np.diff(totals, axis=0, prepend=0)[chances == 0], 0)


def card(statistics, **more):
    return types.SimpleNamespace(platform="gpu", memory_stats=lambda: statistics, **more)


@pytest.mark.parametrize("seeds", [1000, 5000, 53_090, 65_536, 65_537, 10**6])
@pytest.mark.parametrize("gibibytes", [8, 60])
@pytest.mark.parametrize("largest", [100, 50_000])
def test_a_cards_tiles_fit_and_waste_few_lanes(seeds, gibibytes, largest):
    footprint, memory = Footprint(largest, 10**9), gibibytes * 2**30
    lanes = lane_count(footprint, seeds, card({"bytes_limit": memory}))
    assert 2 * lanes * footprint.memory < memory
    assert -(-seeds // lanes) * lanes <= 1.125 * seeds
    assert 2 * lanes >= min(seeds, 2**16, memory // 3 // footprint.memory)


def test_a_card_without_statistics_is_asked_for_its_size():
    footprint, memory = Footprint(10**6, 10**9), 60 * 2**30
    cards = card({"bytes_limit": memory}), card(None, device_memory_bytes_limit=memory), card(None)
    told, asked, unknown = (lane_count(footprint, 10**6, x) for x in cards)
    assert told == asked > 10 * unknown


def test_a_tile_that_outgrows_the_card_is_refused(monkeypatch):
    monkeypatch.setattr(resources, "usable_devices", lambda: [card({"bytes_limit": 2**30})])

    def in_flight(mebibytes):
        return len(resources.local_devices(resources.Needs(1, mebibytes * 2**20, 0), True))

    assert (in_flight(300), in_flight(600)) == (2, 1)
    with pytest.raises(MemoryError, match="the device has 1 GiB: lower the chunk size"):
        in_flight(1100)


@pytest.fixture
def one_case(monkeypatch):
    monkeypatch.setattr(device_check, "CASES", {"arms": lambda: (ARMS, itcb.thompson())})


def test_the_check_passes_a_cpu_and_says_what_it_compared(one_case):
    result = CliRunner().invoke(app, ["check-device", "--seeds", "512", "--periods", "50"])
    assert result.exit_code == 0
    assert all(text in result.output for text in ("is the CPU", "periods/s", "agrees", "Passed"))


@pytest.mark.parametrize("factor", [1.01, np.nan])
def test_the_check_fails_a_device_that_is_wrong(one_case, monkeypatch, factor):
    right = computing.compute

    def wrong(job, *others):
        outputs = right(job, *others)
        outputs.values["regret"] *= factor if job.engine == "lanes" else 1
        return outputs

    monkeypatch.setattr(computing, "compute", wrong)
    result = CliRunner().invoke(app, ["check-device", "--seeds", "512", "--periods", "50"])
    assert result.exit_code == 1
    assert "DIFFERS" in result.output


def test_runs_that_part_ways_agree_unless_their_law_differs():
    """Rounding may send every seed down another path. The check allows four standard errors."""
    regrets = itcb.sweep(ARMS, itcb.thompson(), 50, 2**15, record="regret")["regret"][0, :, -1]
    first, second = (device_check.Timed(x, 1.0) for x in np.split(regrets.values, 2))
    assert device_check.Comparison(first, second).agrees
    assert not device_check.Comparison(first._replace(regrets=1.1 * first.regrets), second).agrees


def test_the_check_needs_enough_seeds():
    with pytest.raises(ValueError, match="seeds"):
        device_check.check_device(seeds=5)
