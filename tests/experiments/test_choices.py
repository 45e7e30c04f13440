"""The engine and the precision, from a file and from the command."""

import numpy as np
import pytest
from typer.testing import CliRunner

import itcb_jax as itcb
from itcb_jax.cli.main import app
from itcb_jax.experiments.experiment import Experiment

EXPERIMENT = """
periods = 5
seeds = 2
record = "regret"
prior = { kind = "linear_bandit", actions = [[1, 0], [0, 1]], mean = 1e5 }
world = { kind = "arms:far_away" }
agents.random = { kind = "uniform_random" }
"""
WORLD = """
import jax.numpy as jnp
import itcb_jax as itcb

def far_away():
    return itcb.linear_bandit(jnp.eye(2)).environment(1e5 + jnp.array([0, 1e-3]))
"""


@pytest.fixture
def file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "arms.py").write_text(WORLD)
    (tmp_path / "far.toml").write_text(EXPERIMENT)
    return tmp_path / "far.toml"


def test_the_command_records_its_choices_and_replays_with_them(file):
    for line in "run far.toml --engine vmap", "replay far.toml random 1":
        result = CliRunner().invoke(app, line.split())
        assert result.exit_code == 0, result.output
    results, trace = itcb.load("results/far"), np.load("trace.npz")
    assert (results.attrs["engine"], results.attrs["precision"]) == ("vmap", "float64")
    expected = 1e-3 * np.cumsum(trace["action"] == 0)
    assert expected[-1] > 0
    np.testing.assert_allclose(results["regret"][0, 1], expected, rtol=1e-6)


def test_a_file_chooses_unless_the_command_does(file):
    file.write_text(f'engine = "vmap"\nprecision = "float64"{EXPERIMENT}')
    job = Experiment.read(file).plan().first
    assert (job.engine, job.double) == ("vmap", True)
    with pytest.warns(itcb.PrecisionWarning):
        job = Experiment.read(file, engine="lanes", precision="float32").plan().first
    assert (job.engine, job.double) == ("lanes", False)
    with pytest.raises(ValueError, match="engine must be 'auto', 'lanes' or 'vmap'"):
        Experiment.read(file, engine="fast")
