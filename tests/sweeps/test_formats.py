"""Stores of every format open whole, and those of built-in parts go on growing."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import xarray as xr

import itcb_jax as itcb
from growing import counting, matched
from itcb_jax.experiments.catalogue import kinds
from itcb_jax.experiments.support import default_agents
from itcb_jax.numerics.struct import IDENTITIES
from itcb_jax.simulation.registry import RECORDERS
from itcb_jax.sweeps.chunk_files import StoreError
from itcb_jax.sweeps.description import describe
from itcb_jax.sweeps.manifest import FORMAT_VERSION
from itcb_jax.sweeps.plan import plan_sweep
from itcb_jax.sweeps.stages import Stages
from itcb_jax.sweeps.stored_periods import at_stored_periods
from sample_experiments import EXPERIMENTS, experiment
from support import snapshot

REFERENCE = Path(__file__).parents[1] / "reference"
FORMATS = range(1, FORMAT_VERSION + 1)


def sample_store(version, folder):
    return shutil.copytree(REFERENCE / f"store_format_{version}", folder / "sample")


def merge(version, name, folder, **changes):
    manifests = json.loads((REFERENCE / f"manifests_format_{version}.json").read_text())
    (folder / "itcb-store.json").write_text(json.dumps(manifests[name]))
    plan = plan_sweep(**experiment(name) | {"seeds": 2} | changes)
    return matched(folder, plan)


@pytest.mark.parametrize("version", FORMATS)
def test_a_sample_store_opens_whole_and_gains_seeds(version, tmp_path):
    store = sample_store(version, tmp_path)
    old = itcb.load(store).load()
    assert dict(old["regret"].sizes) == {"agent": 2, "prior.arms": 2, "seed": 3, "period": 2}
    expected = json.loads((REFERENCE / f"store_format_{version}.json").read_text())
    assert {name: old[name].values.tolist() for name in old} == expected
    assert (old.attrs["format_version"], old.attrs["engine"]) == (version, "lanes")
    bounds = itcb.analysis.regret_bounds(old.sel({"prior.arms": 3}), itcb.bernoulli_bandit(3))
    assert [bound.guaranteed for bound in bounds.values()] == [True, True]

    before = snapshot(store)
    itcb.run_experiment(REFERENCE / "store.toml", store)
    assert before.items() <= snapshot(store).items()
    grown = itcb.run_experiment(REFERENCE / "store.toml", store, seeds=4)
    xr.testing.assert_equal(grown.isel(seed=slice(3)), old)
    xr.testing.assert_allclose(grown, itcb.run_experiment(REFERENCE / "store.toml", seeds=4))
    assert itcb.load(store).attrs["format_version"] == FORMAT_VERSION


@pytest.mark.parametrize("version", FORMATS)
def test_a_sample_store_grows_in_every_other_way(version, tmp_path):
    store, file = sample_store(version, tmp_path), tmp_path / "grown.toml"
    old, chunks = itcb.load(store).load(), snapshot(store / "chunks")
    text = (REFERENCE / "store.toml").read_text("utf-8")

    file.write_text(text + 'grid."agents.ε UCB".scale = [0.5, 1]', "utf-8")
    with counting() as work:
        wider = itcb.run_experiment(file, store)
    assert sum(work) == 2 * 3 * 20
    xr.testing.assert_equal(
        wider.isel({"agents.ε UCB.scale": 1}).reset_coords()[list(old)],
        old.reset_coords()[list(old)],
    )

    file.write_text(text.replace("[5, 20]", "[20, 30]"), "utf-8")
    with pytest.warns(itcb.GrowthWarning, match="no state was kept|depend on the number"):
        longer = itcb.run_experiment(file, store, periods=30)
    xr.testing.assert_equal(longer, itcb.run_experiment(file, periods=30))
    with counting() as work:
        xr.testing.assert_equal(itcb.run_experiment(REFERENCE / "store.toml", store), old)
    assert not work
    assert chunks.items() <= snapshot(store / "chunks").items()


def test_a_grown_sample_store_opens_at_every_stage():
    expected = json.loads((REFERENCE / "store_format_2_grown.json").read_text())
    for stage, values in [*enumerate(expected), (None, expected[-1])]:
        results = itcb.load(REFERENCE / "store_format_2_grown", stage)
        assert {name: results[name].values.tolist() for name in results} == values


def test_a_store_of_format_1_keeps_its_own_default_periods():
    stage = Stages.read(REFERENCE / "store_format_1").all[0]
    stage.recorded = [*range(1, 63), 316, 1000]
    for job in stage.jobs:
        job.periods = 1000

    def recorded(periods):
        plan = plan_sweep(itcb.bernoulli_bandit(3), itcb.information_ucb(), periods, 1)
        return at_stored_periods(plan, Stages([stage])).recorded.tolist()

    assert recorded(1000) == stage.recorded
    later = recorded(2000)
    assert (len(later), later[-1]) == (64, 2000)
    assert {period for period in later if period <= 1000} <= set(stage.recorded)


@pytest.mark.parametrize("name", EXPERIMENTS)
def test_every_built_in_part_is_still_recognised(name, tmp_path):
    for version in FORMATS:
        if (version, name) == (1, "diverging posterior"):
            with pytest.raises(StoreError, match="its prior is a posterior"):
                merge(version, name, tmp_path)
        else:
            assert merge(version, name, tmp_path).obstacle is None


@pytest.mark.parametrize("version", FORMATS)
def test_other_numbers_a_later_revision_or_another_precision_are_never_reused(
    version, tmp_path, monkeypatch
):
    prior = experiment("bernoulli")["prior"]
    for change, cause in [
        ({"world": prior.environment([0.25, 0.5, 0.8])}, "another world"),
        ({"prior": prior.update(0, 1)}, "another prior"),
    ]:
        with pytest.raises(StoreError, match=cause):
            merge(version, "bernoulli", tmp_path, **change)
    assert "precision was" in merge(version, "bernoulli", tmp_path, precision="float64").obstacle
    for part in prior, itcb.information_directed(), RECORDERS["regret"]:
        with monkeypatch.context() as patch, pytest.raises(StoreError, match=r"revision|prior"):
            patch.setitem(IDENTITIES, type(part), (IDENTITIES[type(part)][0], 2))
            merge(version, "bernoulli", tmp_path)


def test_a_linear_world_of_format_1_may_differ_only_by_its_rounding(tmp_path):
    def merged(error):
        manifest = json.loads((REFERENCE / "manifests_format_1.json").read_text())["linear"]
        manifest["jobs"][0]["settings"]["world"]["means"][1] += error
        (tmp_path / "itcb-store.json").write_text(json.dumps(manifest))
        plan = plan_sweep(**experiment("linear"))
        return matched(tmp_path, plan)

    assert merged(2**-22).obstacle is None
    with pytest.raises(StoreError, match="another world"):
        merged(2**-19)


def test_a_revised_agent_extends_an_old_store_only_where_its_results_stand(tmp_path):
    def merged(log_power):
        manifest = json.loads((REFERENCE / "manifests_format_1.json").read_text())["bernoulli"]
        manifest["jobs"][0]["settings"]["agent"]["log_power"] = log_power
        manifest["jobs"][0]["periods"] = 100
        (tmp_path / "itcb-store.json").write_text(json.dumps(manifest))
        changes = {"agents": {"a": itcb.bayes_ucb(log_power, 0.5)}, "periods": 100, "at": [1, 2]}
        plan = plan_sweep(**experiment("bernoulli") | changes)
        return matched(tmp_path, plan)

    assert merged(1).obstacle is None
    with pytest.raises(StoreError, match="revision 1 of bayes_ucb"):
        merged(20)


def test_agents_and_recorders_are_known_by_their_public_names_and_arguments():
    for name, agent in default_agents().items():
        description = describe(agent)
        assert description["kind"] == name
        assert describe(kinds()["Agents"][name](**description["arguments"])) == description
    inner = {"kind": "batched", "revision": 1, "arguments": {"agent": describe(agent), "size": 3}}
    outer = {"kind": "delayed", "revision": 1, "arguments": {"agent": inner, "lag": 2}}
    assert describe(itcb.delayed(itcb.batched(agent, 3), 2)) == outer
    assert [describe(recorder)["kind"] for recorder in RECORDERS.values()] == list(RECORDERS)


@pytest.mark.slow
def test_a_store_opens_without_jax():
    code = f"""
import sys
sys.modules["jax"] = None
import itcb_jax
assert itcb_jax.load({str(REFERENCE / "store_format_1")!r})["regret"].sum() > 0
"""
    subprocess.run([sys.executable, "-c", code], check=True)
