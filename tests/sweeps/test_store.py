import errno
import fcntl
import json
import os
import re

import filelock
import jax
import numpy as np
import pytest
import xarray as xr

import itcb_jax as itcb
from growing import SETTINGS, run
from itcb_jax.sweeps import computing, resources
from itcb_jax.sweeps.chunk_files import StoreError
from itcb_jax.sweeps.holdings import DamagedChunkWarning
from itcb_jax.sweeps.load import UnfinishedWarning
from itcb_jax.sweeps.plan import plan_sweep
from itcb_jax.sweeps.sweep import planned_manifest
from support import snapshot


@pytest.fixture
def store(tmp_path):
    run(tmp_path / "store")
    return tmp_path / "store"


def test_a_store_holds_what_memory_does_and_indexes_lazily(store):
    expected, loaded = run(), itcb.load(store)
    xr.testing.assert_equal(loaded, expected)
    selection = {"seed": [299, 3, 130], "period": slice(None, None, -7), "agent": 0}
    xr.testing.assert_equal(itcb.load(store).isel(selection), expected.isel(selection))


def test_a_chunk_is_plain_netcdf_that_describes_itself(store):
    with xr.open_dataset(min(store.rglob("*.nc")), engine="h5netcdf") as chunk:
        assert {
            "format_version",
            "experiment",
            "inputs",
            "dtype",
            "device",
            "jax",
            "itcb_jax",
        } <= set(chunk.attrs)
        assert json.loads(chunk.attrs["experiment"])["jobs"][0]["periods"] == 200
        np.testing.assert_array_equal(chunk["regret"], run()["regret"][0].sel(seed=chunk["seed"]))


def test_more_seeds_and_agents_leave_finished_chunks_untouched(store):
    before = snapshot(store / "chunks")
    run(store)
    assert snapshot(store / "chunks") == before
    more = {"seeds": 500, "agents": SETTINGS["agents"] | {"narrow": itcb.information_ucb(0.1, 0.1)}}
    xr.testing.assert_equal(run(store, **more), run(**more))
    assert before.items() <= snapshot(store / "chunks").items()
    xr.testing.assert_equal(run(store, seeds=200), run(seeds=200))
    assert dict(itcb.load(store).sizes) == {"agent": 2, "seed": 500, "period": 64}


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"seed": 1}, "seed"),
        ({"prior": itcb.bernoulli_bandit(3, reward_prior=2)}, "another prior"),
        (
            {
                "prior": itcb.bernoulli_bandit(3, reward_prior=2),
                "agents": {"new": itcb.information_ucb()},
            },
            "another prior",
        ),
        ({"world": itcb.bernoulli_bandit(3, reward_prior=2)}, "another world"),
        ({"agents": {"ucb": itcb.information_ucb(0.2)}}, "'ucb' has other settings"),
    ],
)
def test_another_experiment_is_refused_and_nothing_changes(store, change, cause):
    before = snapshot(store)
    with pytest.raises(StoreError, match=f"different experiment .*{cause}"):
        run(store, **change)
    assert snapshot(store) == before


def test_a_change_to_a_users_code_is_another_experiment(tmp_path):
    def agent(arm):
        class Mine(itcb.Agent):
            def act(self, key, state):
                return jax.jit(lambda x: x + np.eye(3)[arm])(state.action_means()).argmax()

        return {"mine": Mine()}

    run(tmp_path, agents=agent(0), record="regret")
    run(tmp_path, agents=agent(0), record="regret")
    with pytest.raises(StoreError, match="your own code"):
        run(tmp_path, agents=agent(1), record="regret")


def test_a_new_agent_cannot_bring_an_edited_recorder(tmp_path):
    def record(factor):
        class Paid(itcb.Recorder):
            def measure(self, moment, action, outcome):
                return factor * outcome

        return {"paid": Paid()}

    old, new = ({name: itcb.uniform_random()} for name in "ab")
    run(tmp_path, agents=old, record=record(1))
    for agents in new, old | new:
        with pytest.raises(StoreError, match="your own code"):
            run(tmp_path, agents=agents, record=record(100))
    assert run(tmp_path, agents=old | new, record=record(1)).sizes["agent"] == 2
    with pytest.raises(StoreError, match="include 'b'"):
        run(tmp_path, agents=old | {"c": itcb.uniform_random()}, record=record(1))


def test_a_damaged_chunk_is_named_and_recomputed(store):
    path = max(store.rglob("*.nc"))
    content = bytearray(path.read_bytes())
    content[-100] ^= 1
    path.write_bytes(content)
    with pytest.raises(StoreError, match=path.name):
        itcb.load(store).load()
    with pytest.warns(DamagedChunkWarning, match=path.name):
        xr.testing.assert_equal(run(store), run())


def test_an_unfinished_store_says_so(store):
    next(store.rglob("job0_seeds0-*.nc")).unlink()
    with pytest.warns(UnfinishedWarning, match="'ucb' has"):
        results = itcb.load(store)
    assert not results.attrs["complete"]
    assert 0 < results["finished"].mean() < 1
    assert (results["regret"].notnull() == results["finished"]).all()


def test_a_second_run_is_turned_away(store):
    with filelock.FileLock(store / ".lock"), pytest.raises(StoreError, match="another run"):
        run(store, seeds=400)
    assert itcb.load(store).sizes["seed"] == 300


def test_a_full_disk_leaves_a_store_that_resumes(tmp_path, monkeypatch):
    writes = []

    def fsync(descriptor):
        writes.append(descriptor)
        if len(writes) > 3:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(os, "fsync", fsync)
        run(tmp_path)
    assert [path.suffix for path in (tmp_path / "chunks").iterdir()] == [".nc"]
    xr.testing.assert_equal(run(tmp_path), run())


def test_what_is_not_a_store_is_named(store, tmp_path):
    with pytest.raises(StoreError, match=r"holds no results: choose one of .*store"):
        itcb.load(tmp_path)
    manifest = store / "itcb-store.json"
    manifest.write_text('{"format_version": 99}')
    with pytest.raises(StoreError, match="needs a later itcb_jax"):
        itcb.load(store)
    manifest.write_text("{")
    with pytest.raises(StoreError, match="damaged"):
        run(store)


def test_assigning_into_loaded_results_leaves_the_store_alone(store):
    before, results = snapshot(store), itcb.load(store)
    results["regret"][0, :5] = -1
    results["information"].values[...] *= 0
    assert (results["regret"] == -1).sum() == 5 * 64
    assert not results["information"].any()
    assert snapshot(store) == before
    xr.testing.assert_equal(itcb.load(store), run())


@pytest.mark.parametrize("code", [errno.ENOLCK, errno.ENOSYS])
def test_a_file_system_without_locks_is_named(code, tmp_path, monkeypatch):
    def flock(*_):
        raise OSError(code, os.strerror(code))

    monkeypatch.setattr(fcntl, "flock", flock)
    with pytest.raises(StoreError, match="does not support locks"):
        run(tmp_path)


def test_the_engine_is_recorded_and_a_chosen_one_is_never_swapped(store, monkeypatch):
    assert itcb.load(store).attrs["engine"] == "lanes"
    with pytest.raises(StoreError, match="set engine to 'lanes'"):
        run(store, engine="vmap")
    monkeypatch.setattr(jax, "__version_info__", (0, 99, 0))
    with pytest.warns(itcb.EngineWarning, match="not been tested"):
        assert run(store, seeds=310).attrs["engine"] == "mixed"
    with xr.open_dataset(next(store.rglob("*-309_*.nc")), engine="h5netcdf") as chunk:
        assert chunk.attrs["engine"] == "vmap"


def widths(store):
    return json.loads((store / "itcb-store.json").read_text())["jobs"][0]["lanes"]


def test_a_run_that_ran_out_of_memory_resumes_in_narrower_tiles(tmp_path, monkeypatch):
    def exhausted(*_):
        raise jax.errors.JaxRuntimeError("RESOURCE_EXHAUSTED: Out of memory allocating 9 bytes")

    with monkeypatch.context() as patch, pytest.raises(MemoryError, match="will resume"):
        patch.setattr(computing, "compute", exhausted)
        run(tmp_path, chunk_size=2**16)
    assert widths(tmp_path) == [[300, 2**16]]
    assert run(tmp_path, chunk_size=16).attrs["complete"]
    assert widths(tmp_path) == [[300, 16]]


def test_unwritten_seeds_keep_their_width_only_if_it_fits(store):
    manifest = json.loads((store / "itcb-store.json").read_text())
    usual, last = manifest["jobs"][0]["lanes"][0][1], next(store.rglob("*-299_*.nc"))
    written = int(re.search(r"seeds(\d+)", last.name)[1])
    for stored, expected in (16, [[300, 16]]), (2**30, [[written, 2**30], [300, usual]]):
        manifest["jobs"][0]["lanes"] = [[300, stored]]
        (store / "itcb-store.json").write_text(json.dumps(manifest))
        for path in store.rglob("*.nc"):
            if int(re.search(r"seeds(\d+)", path.name)[1]) >= written:
                path.unlink()
        assert run(store).attrs["complete"]
        assert widths(store) == expected


def test_a_stored_grid_grows_with_its_points_and_is_estimated(tmp_path):
    def size(points):
        settings = SETTINGS | {
            "agents": {"ucb": lambda scale: itcb.information_ucb(0.1, scale)},
            "grid": {"scale": np.linspace(0.1, 1, points)},
        }
        itcb.sweep(**settings, out=tmp_path / str(points))
        plan = plan_sweep(**settings)
        estimate = resources.disk_bytes(plan, planned_manifest(plan, None, True), resources.cores())
        chunks = [path.stat().st_size for path in (tmp_path / str(points)).rglob("*.nc")]
        assert estimate == pytest.approx(sum(chunks), rel=0.2)
        with xr.open_dataset(min((tmp_path / str(points)).rglob("*.nc"))) as chunk:
            return len(chunk.attrs["experiment"])

    assert size(2) == size(40)
