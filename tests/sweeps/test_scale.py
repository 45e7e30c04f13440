"""Other devices, other processes and sudden death give the results of one quiet run."""

import contextlib
import os
import resource
import signal
import subprocess
import sys
import threading
import time

import dask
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
# Other processes compile as users' do, so this one must too if results are to be equal.
pytestmark = [pytest.mark.slow, pytest.mark.optimised]


@pytest.fixture(scope="module", autouse=True)
def shared_cache(tmp_path_factory):
    """Of the processes that these tests start, only the first need compile."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ITCB_NO_CACHE", "")
        patch.setenv("ITCB_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        yield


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
    return subprocess.Popen(
        command,
        env=os.environ | variables,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def chunks(out):
    return len(list(out.glob("chunks/*.nc")))


def wait_for_a_new_chunk(out, is_running):
    before = chunks(out)
    while chunks(out) == before:
        assert is_running()
        time.sleep(0.002)


def test_four_kills_and_an_interrupt_lose_nothing(experiment, expected, tmp_path):
    rng = np.random.default_rng(0)
    for sent in [signal.SIGKILL] * 4 + [signal.SIGINT]:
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
        ITCB_NO_CACHE="1",
    )
    errors = process.communicate()[1]
    assert process.returncode == 1
    assert "error: no space to write" in errors
    assert "Traceback" not in errors
    assert not list((tmp_path / "chunks").iterdir())


def test_four_devices_agree_with_one(experiment, expected, tmp_path):
    code = (
        "import itcb_jax.cli.main as cli, itcb_jax.sweeps.computing as c; run = c.compute; "
        "c.compute = lambda *a: print(f'device {a[3].id}.') or run(*a); cli.main()"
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


@contextlib.contextmanager
def one_worker(**config):
    settings = {"n_workers": 1, "threads_per_worker": 2, "host": "127.0.0.1"}
    with (
        dask.config.set(config),
        LocalCluster(**settings, dashboard_address=None) as cluster,
        Client(cluster) as client,
    ):
        yield client


def test_a_worker_compiles_users_code_once_and_runs_only_the_clients_code(tmp_path, monkeypatch):
    def sweep(actions, **settings):
        prior, grid = itcb.contextual_linear_bandit(actions), {"epsilon": np.linspace(0, 1, 9)}
        agents = {"a": lambda epsilon: itcb.epsilon_greedy(epsilon)}
        return itcb.sweep(prior, agents, 3, 4, record="regret", grid=grid, **settings)

    def count_compilations():
        from itcb_jax.engine.kernel import Kernel

        traced, sys.compilations = Kernel.traced, []
        Kernel.traced = lambda *arguments: sys.compilations.append(1) or traced(*arguments)

    def pretend_another_jax():
        from itcb_jax.sweeps import cluster

        cluster._software()["jax"] = "0.1.2"

    def drawn(key):
        return itcb.random.normal(key, (2, 2))

    def by_process(key):
        return drawn(key) * os.getpid()

    with one_worker() as client:
        client.run(count_compilations)
        xr.testing.assert_equal(sweep(drawn, cluster=client), sweep(drawn))
        assert list(client.run(lambda: len(sys.compilations)).values()) == [1]
        with pytest.raises(ValueError, match="worker traces other code"):
            sweep(by_process, cluster=client)
        client.run(pretend_another_jax)
        with pytest.raises(ValueError, match=r"has jax 0\.1\.2, not"):
            sweep(drawn, cluster=client, out=tmp_path / "store")
        assert not (tmp_path / "store").exists()


def test_a_killed_worker_or_a_lost_scheduler_is_one_line(experiment, tmp_path):
    def make_chunks_fatal():
        from itcb_jax.sweeps import computing

        computing.compute = lambda *_: os._exit(1)

    def lose_scheduler():
        wait_for_a_new_chunk(tmp_path, lambda: True)
        client.sync(client.cluster.scheduler.close)

    with (
        contextlib.ExitStack() as stack,
        one_worker(**{"distributed.scheduler.allowed-failures": 0}) as client,
    ):
        client.run(make_chunks_fatal)
        with pytest.raises(ConnectionError, match=r"^a chunk killed .* will resume$"):
            itcb.run_experiment(experiment, tmp_path, chunk_size=LANES, cluster=client)
        threading.Thread(target=lose_scheduler, daemon=True).start()
        address = client.scheduler.address
        # The cluster too will call its lost scheduler as it closes, so this must last until then.
        stack.enter_context(dask.config.set({"distributed.comm.timeouts.connect": "1s"}))
        with pytest.raises(ConnectionError, match=r"^the Dask scheduler was lost.* will resume$"):
            itcb.run_experiment(experiment, tmp_path, seeds=10**6, cluster=address)


def test_a_jax_without_the_lanes_needs_runs_on_the_reference_engine(experiment, expected, tmp_path):
    code = (
        "import jax.experimental.xla_metadata as gone; del gone.set_xla_metadata; "
        "import itcb_jax.cli.main as cli; cli.main()"
    )
    process = start(experiment, tmp_path, "--seeds=64", code=code)
    errors = process.communicate()[1]
    assert process.returncode == 0, errors
    assert "runs on the slower engine" in errors
    results = itcb.load(tmp_path)
    assert results.attrs["engine"] == "vmap"
    xr.testing.assert_allclose(results.sel(period=10), expected.isel(seed=slice(64), period=0))
