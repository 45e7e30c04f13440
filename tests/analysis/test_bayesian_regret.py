"""Regret with less variance, and the plots and reports that set it beside bounds and floors."""

import itertools
import json

import jax
import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.figure import Figure
from scipy.stats import multinomial

import itcb_jax as itcb
from itcb_jax import analysis, theory
from itcb_jax.analysis import adjustment, blocks, report
from itcb_jax.analysis.controls import controls_of
from itcb_jax.analysis.cross_fit import CrossFit
from itcb_jax.analysis.design import design_of
from itcb_jax.analysis.priors import known_priors
from itcb_jax.analysis.statistics import CONTROLS
from itcb_jax.analysis.tables import final_table
from itcb_jax.experiments.experiment import Experiment

SEEDS, PERIODS = 2048, 60
RECORD = ["regret", "adjusted_regret"]


def beta(strength):
    return itcb.bernoulli_bandit(2, reward_prior=(strength, strength))


def exploring(epsilon):
    return itcb.epsilon_greedy(epsilon)


@pytest.fixture(scope="module")
def grid(tmp_path_factory):
    """Its prior changes along one axis, and its agent along the other."""
    axes = {"strength": [1.0, 2.0], "epsilon": [0.0, 1.0]}
    settings = {"seed": 2**40 + 3, "record": RECORD, "at": [1, 10, PERIODS], "grid": axes}
    out = tmp_path_factory.mktemp("grid")
    return itcb.sweep(beta, {"own": exploring}, PERIODS, SEEDS, out=out, **settings)


@pytest.fixture(scope="module")
def point(grid):
    return grid.sel(strength=1.0, epsilon=0.0)


def fitted(controls, values, penalty):
    return CrossFit.of([(controls, values)], penalty).adjusted(controls, values, slice(None))


@given(st.integers(64, 80), st.integers(1, 8), st.integers(0, 99))
def test_each_seeds_slopes_are_those_of_a_fit_without_it(seeds, features, seed):
    rng = np.random.default_rng(seed)
    x, y = rng.normal(size=(seeds, features)), rng.exponential(size=(seeds, 2))
    expected = []
    for left in range(seeds):
        a, b = (np.delete(z, left, 0) - np.delete(z, left, 0).mean(0) for z in (x, y))
        expected.append(y[left] - x[left] @ np.linalg.solve(a.T @ a + np.eye(features), a.T @ b))
    np.testing.assert_allclose(fitted(x, y, np.eye(features)), expected, atol=1e-9)


def test_the_mean_is_exactly_unbiased_where_a_plain_fit_is_not():
    """Every sample of 64 from three worlds, with its chance."""
    chances, x, y = np.array([0.65, 0.32, 0.03]), np.array([-1, 1, 11.0]), np.array([1, 0, 36.0])
    ours = plain = 0.0
    for some in itertools.product(range(65), repeat=2):
        if sum(some) <= 64:
            counts = [*some, 64 - sum(some)]
            a, b = (np.repeat(z, counts)[:, None] for z in (x, y))
            chance = multinomial.pmf(counts, 64, chances)
            ours += chance * fitted(a, b, np.eye(1)).mean()
            plain += chance * CrossFit.of([(a, b)], np.eye(1)).coefficients[0, 0]
    assert ours == pytest.approx(chances @ y, abs=1e-10) and abs(plain - chances @ y) > 0.05


def test_skewed_seeds_get_intervals_that_cover_better_than_students():
    values = np.random.default_rng(0).gamma(0.05, size=(8000, 256))  # Their skewness is 9.
    data = xr.DataArray(values, dims=("repeat", "seed"))

    def coverage(summary):
        return ((summary["low"] < 0.05) & (summary["high"] > 0.05)).mean()

    # The standard error of each is 0.003.
    assert coverage(analysis.summarise(data.assign_attrs({CONTROLS: 8}))) > 0.94
    assert coverage(analysis.summarise(data)) < 0.925


def test_random_play_has_its_closed_form_on_each_prior_with_much_less_variance(grid):
    found = analysis.bayesian_regret(grid, beta)
    assert set(found) == set(analysis.summarise(grid["regret"]))
    assert found["mean"].dims == ("agent", "strength", "epsilon", "period")
    # Half of E|X - Y|, which is 1/3 for uniform arms and 9/35 under Beta(2, 2).
    exact = xr.DataArray([1 / 6, 9 / 70], dims="strength") * grid["period"]
    errors = ((found["mean"] - exact) / found["standard_error"]).sel(epsilon=1.0)
    assert abs(errors).max() < 3.5
    raw = analysis.summarise(grid["adjusted_regret"])["standard_error"]
    assert (found["standard_error"] < 0.75 * raw).sel(epsilon=1.0, period=PERIODS).all()
    apart = analysis.summarise(analysis.controlled_regret(grid, beta) - grid["regret"])
    assert (abs(apart["mean"]) < 3.5 * apart["standard_error"]).all()


def test_the_controls_have_mean_zero_and_no_units(point):
    manifest, seeds = design_of(point).manifest, np.arange(1024)
    one, other = (
        controls_of(itcb.linear_bandit(np.eye(3), mean=5 * unit, cov=unit**2), manifest, seeds)
        for unit in (1.0, 1024.0)
    )
    np.testing.assert_allclose(one.values, other.values, atol=1e-3)
    assert (abs(one.values.mean(0)) < 3.5 * one.values.std(0) / 32).all()
    assert one.values.std(0).min() > 0.2


def test_selections_and_small_blocks_give_the_same_numbers(grid, point, monkeypatch):
    some = grid.isel(seed=slice(700, 100, -3))
    whole = analysis.bayesian_regret(some, beta)
    one = some.sel(agent="own", strength=2.0, epsilon=1.0, period=10)
    expected = whole.sel(agent="own", strength=2.0, epsilon=1.0, period=10)
    xr.testing.assert_allclose(analysis.bayesian_regret(one, beta(2.0)), expected)
    # Controls of the wrong seeds would leave the variance as it was.
    raw = analysis.summarise(some["adjusted_regret"])["standard_error"]
    assert (whole["standard_error"] < 0.75 * raw).sel(epsilon=1.0, period=PERIODS).all()
    monkeypatch.setattr(blocks, "BLOCK_ENTRIES", 400)
    assert not analysis.controlled_regret(some, beta).variable._in_memory
    xr.testing.assert_allclose(analysis.bayesian_regret(some, beta), whole)


@pytest.mark.parametrize("count", [0, 1, 15, 300])
def test_unfinished_seeds_are_left_out_and_few_get_no_controls(point, count):
    finished = point["seed"] < count
    partly = point.where(finished).assign_coords(finished=finished).assign_attrs(point.attrs)
    found = analysis.bayesian_regret(partly, beta(1.0))
    assert (found["seeds"] == count).all()
    if count > 15:
        expected = analysis.bayesian_regret(point.isel(seed=slice(count)), beta(1.0))
    else:
        expected = analysis.summarise(partly["adjusted_regret"])
    for name in "mean", "standard_error":
        np.testing.assert_allclose(found[name], expected[name], rtol=1e-5)


def test_an_infinity_stays_in_its_own_period(point):
    odd = point.compute().copy(deep=True)
    odd["adjusted_regret"][0, 5, -1] = np.inf
    found, usual = (analysis.bayesian_regret(x, beta(1.0))["mean"].values[0] for x in (odd, point))
    assert found.tolist() == [*usual[:-1], np.inf]


def with_jobs(results, **settings):
    manifest = json.loads(results.attrs["experiment"])
    for job in manifest["jobs"]:
        job["settings"] |= settings
    return results.assign_attrs(experiment=json.dumps(manifest))


def test_other_priors_worlds_and_seeds_are_refused(grid, point):
    for results, prior, cause in [
        (point, beta(2.0), "another prior"),
        (grid, beta(1.0), r"at \{'strength': 2.0\}.*function of the grid"),
        (point, None, "prior must be"),
        (point, exploring, "prior must be"),
        (with_jobs(point, world={}), beta(1.0), "another world"),
        (point[["regret"]], beta(1.0), "lack 'adjusted_regret'"),
        (with_jobs(point, recorders={"adjusted_regret": {}}), beta(1.0), "lack"),
        (point["adjusted_regret"], beta(1.0), "dataset"),
        (point.isel(seed=[1, 1]), beta(1.0), "each once"),
        (point.isel(seed=0), beta(1.0), "dimension 'seed'"),
    ]:
        with pytest.raises(ValueError, match=cause):
            analysis.bayesian_regret(results, prior)


class Guess(itcb.Environment):
    """No bandit: it lists no values but the best."""

    size: jax.Array

    def step(self, key, action):
        return self.size

    def value(self, action):
        return self.size * action

    def best_action(self, key):
        return 1


class Guessing(itcb.Belief):
    size: jax.Array
    is_seen: jax.Array

    def sample(self, key):
        return Guess(jax.numpy.where(self.is_seen, self.size, jax.random.uniform(key)))

    def update(self, action, outcome):
        return Guessing(outcome, jax.numpy.ones_like(self.is_seen))


class Idle(itcb.Agent):
    def act(self, key, state):
        return 0


def test_a_users_model_falls_back_on_its_optimal_value_in_float64():
    prior = Guessing(0.0, False)
    settings = {"record": RECORD, "engine": "vmap", "precision": "float64"}
    results = itcb.sweep(prior, Idle(), 20, 256, **settings).sel(period=20)
    found = analysis.bayesian_regret(results, prior)
    assert abs(found["mean"] - 10) < 3.5 * found["standard_error"]
    assert found["standard_error"] < analysis.summarise(results["regret"])["standard_error"] / 3


def drawn(plot, results, prior):
    """The legend's labels, and the heights of each kind of line."""
    ax = plot(results, prior, Figure().subplots())
    lines = {}
    for line in ax.get_lines():
        if np.size(line.get_ydata()):
            style = line.get_marker().replace("None", "") or line.get_linestyle()
            lines.setdefault(style, []).append(np.asarray(line.get_ydata()))
    return " | ".join(
        [*ax.get_legend_handles_labels()[1], *(x.get_text() for x in ax.texts)]
    ), lines


def test_regret_is_drawn_above_the_floor_only_in_the_priors_own_world(point):
    labels, lines = drawn(analysis.plot_regret, point, beta(1.0))
    estimate = analysis.bayesian_regret(point, beta(1.0))["mean"].values[0]
    best = theory.optimal_regret(beta(1.0), [1, 10, PERIODS]).value
    np.testing.assert_allclose([lines["-"][0], lines["*"][0]], [estimate, best], rtol=1e-6)
    assert (0.8 * best < lines["-"][-1]).all() and (lines["-"][-1] <= best).all()
    assert f"| {estimate[-1] / best[-1]:.2f}" in labels and "floor" in labels
    for results, prior in (point, beta(2.0)), (with_jobs(point, world={}), beta(1.0)):
        labels, lines = drawn(analysis.plot_regret, results, prior)
        assert "floor" not in labels and "best" not in labels and len(lines["-"]) == 1
    elsewhere = with_jobs(point, world={})
    assert "floor" not in final_table(elsewhere, known_priors(elsewhere, beta(1.0))).header


def test_a_linear_bandit_shows_its_certificate_and_both_ratios():
    prior = itcb.linear_bandit([[1.0, 0.0], [0.0, 1.0], [0.6, 0.8]])
    record = ["regret", "information", "certificate", "best_action_information"]
    results = itcb.sweep(prior, {"ts": itcb.thompson()}, 20, 256, record=record, at=[2, 20])
    means = results.mean("seed").squeeze()
    labels, lines = drawn(analysis.plot_regret, results, prior)
    sharper = theory.thompson_bound(prior, [2, 20], means["information"].values).value
    np.testing.assert_allclose(lines["-."] + lines["v"], [sharper, means["certificate"]], rtol=1e-5)
    assert "floor" not in labels
    assert drawn(analysis.plot_regret, results, None)[0] == "ts | certificate"
    ratio = means["regret"] / (means["best_action_information"] * means["period"]) ** 0.5
    for part in results, results.drop_vars("information"):
        lines = drawn(analysis.plot_ratio, part, prior)[1]
        np.testing.assert_allclose(lines["o"] + lines["-."], [ratio, [8**0.5] * 2], rtol=1e-4)
    assert (ratio < 8**0.5).all()


def with_source(results, prior):
    manifest = json.loads(results.attrs["experiment"])
    manifest["source"] = {"periods": PERIODS, "prior": prior, "agents": {}}
    return results.assign_attrs(experiment=json.dumps(manifest))


def test_a_report_rebuilds_a_built_in_prior_and_uses_it(point, tmp_path, monkeypatch):
    monkeypatch.setattr(report, "figure_files", lambda _, name: {f"{name}.png": b""})
    results = with_source(point, {"kind": "bernoulli_bandit", "arms": 2})
    files = {path.name: x for path, x in report.report_files(results, tmp_path, "Title").items()}
    assert files.keys() - {"report.html", "table.tex"} == {
        f"{name}.png" for name in (*RECORD, "regret-bounds", "regret-distribution")
    }
    priors = known_priors(results)
    (row,) = final_table(adjustment.with_estimates(results, priors), priors).rows
    estimate = analysis.bayesian_regret(point, beta(1.0))["mean"].values[0, -1]
    assert float(row[-3].split()[0]) == pytest.approx(estimate, abs=0.005)
    assert all(f">{cell}<" in files["report.html"].decode() for cell in row)
    assert (
        b"Give the report its prior"
        in report.report_files(point, tmp_path, "")[tmp_path / report.PAGE]
    )
    with pytest.raises(ValueError, match="another prior"):
        analysis.write_report(point, tmp_path, prior=beta(2.0))


def test_a_stores_experiment_reads_no_file_and_imports_no_module(point, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("alpha.npy", np.ones(2))
    (tmp_path / "own.py").write_text("open('imported', 'w').close()")
    stated = {"kind": "bernoulli_bandit", "arms": 2}
    for prior in stated | {"reward_prior": "alpha.npy"}, {"kind": "own:f"}, stated | {"arms": 3}:
        assert known_priors(with_source(point, prior)) is None
    assert not (tmp_path / "imported").exists()


def test_a_named_experiment_gives_priors_by_the_labels_of_its_grid(point, tmp_path):
    np.save(tmp_path / "alpha.npy", np.ones(2))
    (tmp_path / "own.toml").write_text(
        'periods = 1\nagents = {}\nprior = { kind = "bernoulli_bandit", arms = 2 }\n'
        'grid = { "prior.reward_prior" = ["alpha.npy", [2, 3]] }'
    )
    prior = Experiment.read(tmp_path / "own.toml").prior(is_double=False)
    assert known_priors(point, prior.at({"prior.reward_prior": "alpha.npy"}))
    assert prior.at({"prior.reward_prior": "[2, 3]"}).alpha.tolist() == [[2, 3]] * 2
    with pytest.raises(ValueError, match="lacks the value"):
        prior.at({"prior.reward_prior": "[1, 1]"})


def test_a_report_takes_renamed_agents_and_sets_no_floor_beside_a_users_quantity(tmp_path):
    class Half(itcb.Recorder):
        def measure(self, moment, action, outcome):
            return (moment.optimal_value - moment.environment.value(action)) / 2

    prior = itcb.bernoulli_bandit(2)
    record = {"regret": Half(), "bound": "certificate"}
    results = itcb.sweep(prior, {"a": itcb.uniform_random()}, 3, 4, record=record)
    page = analysis.write_report(results.assign_coords(agent=["b"]), tmp_path, prior=prior)
    assert "least regret" not in page.read_text("utf-8")
    with pytest.raises(ValueError, match="no agent 'b'"):
        analysis.plot_regret(results.assign_coords(agent=["b"]), prior)
