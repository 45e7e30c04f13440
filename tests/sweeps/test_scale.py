"""Other devices, other processes and sudden death give the results of one quiet run."""

import os
import resource
import signal
import subprocess
import sys
import threading
import time

import numpy as np
import pytest
import xarray as xr
from distributed import Client, LocalCluster

import itcb_jax as itcb

EXPERIMENT = """
periods = 3000
seeds = 3001
record = ["regret"]
at = [10, 3000]
prior = { kind = "bernoulli_bandit", arms = 3 }
agents.mine = { kind = "my_agents:Noisy", noise = 0.1 }
"""
AGENT = """
import itcb_jax as itcb

class Noisy(itcb.Agent):
    noise: float

    def act(self, key, state):
        return (state.action_means() + self.noise * itcb.random.normal(key, (state.arms,))).argmax()
"""
LANES = 16
pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def experiment(tmp_path_factory):
    folder = tmp_path_factory.mktemp("experiment")
    (folder / "my_agents.py").write_text(AGENT)
    (folder / "noisy.toml").write_text(EXPERIMENT)
    return folder / "noisy.toml"


@pytest.fixture(scope="module")
def expected(experiment):
    return itcb.run_experiment(experiment, chunk_size=LANES)


def start(
    experiment, out, *options, code="import itcb_jax.cli.main as cli; cli.main()", **variables
):
    """The command, with a chunk for each tile, so that there are many moments to die at."""
    prelude = "import itcb_jax.sweeps.resources as r; r._CHUNK_TRAFFIC = 1; "
    command = [
        sys.executable,
        "-c",
        prelude + code,
        "run",
        experiment,
        "--out",
        out,
        f"--chunk-size={LANES}",
        *options,
    ]
    environment = (
        os.environ | {"JAX_COMPILATION_CACHE_DIR": str(experiment.parent / "cache")} | variables
    )
    return subprocess.Popen(
        command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    )


def chunks(out):
    return len(list(out.glob("chunks/*.nc")))


def wait_for_a_new_chunk(out, is_running):
    before = chunks(out)
    while chunks(out) == before:
        assert is_running()
        time.sleep(0.002)


def test_ten_kills_and_an_interrupt_lose_nothing(experiment, expected, tmp_path):
    rng = np.random.default_rng(0)
    for sent in [signal.SIGKILL] * 10 + [signal.SIGINT]:
        process = start(experiment, tmp_path)
        wait_for_a_new_chunk(tmp_path, lambda: process.poll() is None)  # noqa: B023
        time.sleep(rng.uniform(0, 0.02))
        process.send_signal(sent)
        errors = process.communicate()[1]
        assert process.returncode == (130 if sent == signal.SIGINT else -sent)
    assert "Interrupted" in errors
    assert "Traceback" not in errors
    xr.testing.assert_equal(itcb.run_experiment(experiment, tmp_path), expected)


def test_a_write_that_finds_no_space_ends_with_a_message(experiment, tmp_path):
    limit = f"import resource; resource.setrlimit({resource.RLIMIT_FSIZE}, (6000, 6000)); "
    process = start(
        experiment,
        tmp_path,
        code=limit + "import itcb_jax.cli.main as cli; cli.main()",
        JAX_ENABLE_COMPILATION_CACHE="0",
    )
    errors = process.communicate()[1]
    assert process.returncode == 1
    assert "error: no space to write" in errors
    assert "Traceback" not in errors
    assert not list((tmp_path / "chunks").iterdir())


def test_four_devices_agree_with_one(experiment, expected, tmp_path):
    code = (
        "import itcb_jax.cli.main as cli, itcb_jax.sweeps.job as job; run = job.Job.run; "
        "job.Job.run = lambda *a: print(f'device {a[3].id}.') or run(*a); cli.main()"
    )
    process = start(experiment, tmp_path, "--seeds=202", code=code, JAX_NUM_CPU_DEVICES="4")
    output, errors = process.communicate()
    assert all(f"device {device}." in output for device in range(4)), errors
    xr.testing.assert_equal(itcb.load(tmp_path), expected.isel(seed=slice(202)))


def test_a_cluster_agrees_even_if_it_loses_a_worker(experiment, expected, tmp_path):
    settings = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": None,
    }
    with LocalCluster(**settings) as cluster, Client(cluster) as client:
        # The workers cannot import the agent's file: it travels with the job.
        by_address = itcb.run_experiment(
            experiment, seeds=500, chunk_size=LANES, cluster=cluster.scheduler_address
        )
        xr.testing.assert_equal(by_address, expected.isel(seed=slice(500)))

        def kill(worker):
            wait_for_a_new_chunk(tmp_path, lambda: client.status == "running")
            os.kill(worker, signal.SIGKILL)
            killed_at.append(chunks(tmp_path))

        killed_at = []
        threading.Thread(
            target=kill, args=[min(client.run(os.getpid).values())], daemon=True
        ).start()
        xr.testing.assert_equal(
            itcb.run_experiment(experiment, tmp_path, chunk_size=LANES, cluster=client), expected
        )
        assert killed_at[0] < chunks(tmp_path)
