"""Each kind of growth survives kills at random moments, and is the same on a cluster."""

import itertools
import os
import subprocess
import sys
import time
import warnings

import numpy as np
import pytest
import xarray as xr
from distributed import Client, LocalCluster

import itcb_jax as itcb

pytestmark = [
    pytest.mark.slow,
    pytest.mark.optimised,
    pytest.mark.filterwarnings("ignore::itcb_jax.GrowthWarning"),
]

FILE = """
periods = {periods}
seeds = 320
record = {record}
at = {at}
precision = "{precision}"
prior = {{ kind = "bernoulli_bandit", arms = 3 }}
agents.ucb = {{ kind = "information_ucb", delta = 0.1 }}
{more}
"""
FIRST = {"periods": 100, "record": ["regret"], "at": [100], "precision": "float32", "more": ""}
STEPS = {
    "periods": {"periods": 20000, "at": [100, 20000]},
    "recorded periods": {"at": [7, 100, 20000]},
    "recorder": {"record": ["regret", "reward"]},
    "axis": {"more": "grid.agents.ucb.scale = [1, 0.5]"},
    "value": {"more": "grid.agents.ucb.scale = [2, 1, 0.5]"},
    "precision": {"precision": "float64"},
}
LANES = 16
# A chunk for each tile, saved after every short stretch: there are many moments to die at.
COMMAND = """
from itcb_jax.sweeps import resources, state_keeper, workers
resources._CHUNK_BYTES, resources._PERIODS_A_SECOND = 1, 1000
state_keeper.SAVE_SECONDS, workers.Workers.stretch_seconds = 0, 0.002
from itcb_jax.cli.main import main
main()
"""
# The suite spreads its kills over the kinds. ITCB_KILLS=10 gives each kind that many.
KILLS = int(os.environ.get("ITCB_KILLS", "2"))


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("growth")
    steps = itertools.accumulate(STEPS.values(), lambda left, right: left | right, initial=FIRST)
    for number, step in enumerate(steps):
        (folder / f"{number}.toml").write_text(FILE.format(**step))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ITCB_NO_CACHE", "")
        patch.setenv("ITCB_CACHE_DIR", str(folder / "cache"))
        yield sorted(folder.glob("*.toml"))


def run(file, out=None, **settings):
    return itcb.run_experiment(file, out, chunk_size=LANES, **settings)


def killed_while_growing(file, store, delay):
    def names():
        return set(os.listdir(store / "chunks")) | set(os.listdir(store / "states"))  # noqa: PTH208

    before = names()
    command = [sys.executable, "-c", COMMAND, "run", file, "--out", store, f"--chunk-size={LANES}"]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
    while names() <= before and process.poll() is None:
        time.sleep(0.001)
    time.sleep(delay)
    process.kill()
    errors = process.communicate()[1]
    assert process.returncode < 0, errors


def test_kills_lose_nothing_and_a_cluster_grows_a_store_alike(files, tmp_path):
    rng, store, clustered = np.random.default_rng(0), tmp_path / "store", tmp_path / "clustered"
    settings = {"n_workers": 1, "threads_per_worker": 2, "host": "127.0.0.1"}
    earlier = run(files[0], store).load()
    with LocalCluster(**settings, dashboard_address=None) as cluster, Client(cluster) as client:
        run(files[0], clustered, cluster=client)
        for before, file in itertools.pairwise(files):
            for _ in range(KILLS):
                killed_while_growing(file, store, rng.uniform(0, 0.02))
                with warnings.catch_warnings(action="ignore"):
                    shown = itcb.load(store)
                assert np.isin(earlier["regret"], shown["regret"]).all()
                xr.testing.assert_equal(run(before, store), earlier)
            earlier = run(file)
            xr.testing.assert_equal(run(file, store), earlier)
            xr.testing.assert_equal(
                itcb.load(store).sortby(list(earlier.dims)), earlier.sortby(list(earlier.dims))
            )
            xr.testing.assert_equal(run(file, clustered, cluster=client), earlier)
