"""Each distinct run appears, and is counted, once, however large the grid."""

import math

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from analysis.synthetic import SETTINGS, SIX_RUNS, synthetic, watched
from matplotlib.figure import Figure
from scipy import stats

from itcb_jax import analysis
from itcb_jax.analysis import blocks, figures
from itcb_jax.analysis.tables import difference_table, final_table

NAMES = [
    "ts",
    *(f"ucb, scale = {x}" for x in SETTINGS["scale"]),
    *(f"greedy, epsilon = {x}" for x in SETTINGS["epsilon"]),
]
ROWS = [
    ["ts", "", ""],
    *(["ucb", str(x), ""] for x in SETTINGS["scale"]),
    *(["greedy", "", str(x)] for x in SETTINGS["epsilon"]),
]


@pytest.fixture(params=[2**22, 50], ids=["whole", "in pieces"])
def results(request, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_ENTRIES", request.param)
    return synthetic(mean=lambda scale=0, epsilon=0, **_: scale + 5 * epsilon)


def names(ax):
    return [line.get_label() for line in ax.get_lines()]


def test_six_runs_give_six_curves(results):
    regret = results["regret"]
    assert regret.shape[:3] == (3, 3, 2)
    assert names(analysis.plot_curves(regret, Figure().subplots())) == NAMES
    ax = analysis.plot_final(regret, "agent", Figure().subplots())
    assert [label.get_text() for label in ax.get_xticklabels()] == NAMES
    assert len(ax.get_lines()) == 1

    ax = analysis.plot_final(regret, "scale", Figure().subplots())
    assert names(ax) == ["ts", "ucb", *NAMES[-2:]]
    assert [line.get_marker() for line in ax.get_lines()] == ["", "o", "", ""]


def test_a_report_and_an_overview_draw_each_run_in_one_panel():
    results = synthetic(grid=SETTINGS | {"arms": [2, 3]})
    _, _, curves = next(figures.figures(results["regret"]))
    assert [(ax.get_title(), names(ax)) for ax in curves.axes] == [
        ("arms = 2", NAMES),
        ("arms = 3", NAMES),
    ]
    assert names(figures.overview({"six": results}).axes[0]) == ["ts", "ucb", *NAMES[-2:]]


def test_six_runs_give_six_rows(results, tmp_path):
    assert [row[:3] for row in final_table(results).rows] == ROWS
    summary = analysis.distinct_rows(analysis.summarise(analysis.last_period(results["regret"])))
    assert summary[["agent", *SETTINGS]].astype(str).values.tolist() == ROWS

    analysis.export_csv(results, tmp_path / "all.csv")
    rows = pd.read_csv(tmp_path / "all.csv", dtype=str, keep_default_na=False)
    assert list(rows) == ["agent", *SETTINGS, "seed", "period", "regret", "reward"]
    assert rows.iloc[:: 20 * 3, :3].values.tolist() == ROWS
    last = results["regret"].sel(agent="greedy", scale=2.0, epsilon=0.2)
    np.testing.assert_array_equal(rows["regret"][-20 * 3 :].astype(float), last.values.ravel())


def test_names_that_a_spreadsheet_would_run_keep_their_marks(tmp_path):
    results = synthetic({"=ts": [], "ucb": ["kind"]}, {"kind": ["-a", "b"]}, seeds=1)
    analysis.export_csv(results, tmp_path / "all.csv", final=True)
    rows = pd.read_csv(tmp_path / "all.csv", keep_default_na=False)[["agent", "kind"]]
    assert rows.values.tolist() == [["'=ts", ""], ["ucb", "'-a"], ["ucb", "b"]]
    assert len(final_table(results).rows) == 3


def test_corrections_count_each_distinct_pair_of_runs_once(results):
    final = analysis.last_period(results["regret"])
    ts, ucb, greedy = final.values[0, 0, 0], final.values[1, :, 0], final.values[2, 0]
    pairs = [(ts, x) for x in (*ucb, *greedy)] + [(x, y) for x in ucb for y in greedy]
    tests = stats.ttest_rel(*np.swapaxes(pairs, 0, 1), axis=1)
    order = np.argsort(tests.pvalue)
    holm = np.maximum.accumulate(tests.pvalue[order] * np.arange(11, 0, -1)).clip(max=1)

    differences = analysis.paired_differences(final)
    found = analysis.distinct_rows(differences)
    np.testing.assert_allclose(found[["low", "high"]].T, tests.confidence_interval(1 - 0.05 / 11))
    np.testing.assert_allclose(found["p_value"][order], holm)
    assert len(difference_table(final).rows) == 11
    repeats = differences["p_value"].sel(pair="ts - ucb")
    np.testing.assert_array_equal(repeats, np.tile(found["p_value"][:3], (2, 1)).T)

    unmarked = analysis.paired_differences(final.assign_coords(SETTINGS))
    assert unmarked["high"][0, 0, 0] == pytest.approx(
        tests.confidence_interval(1 - 0.05 / 18)[1][0]
    )


@pytest.mark.parametrize(
    ("select", "count"),
    [
        (lambda x: x.sel(scale=[2.0, 1.0]), 5),
        (lambda x: x.sel(scale=2.0), 4),
        (lambda x: x.sel(agent="ts"), 1),
        (lambda x: x.isel(agent=[2, 0], epsilon=[1]), 2),
        (lambda x: x.transpose("epsilon", "seed", ...), 6),
        (lambda x: xr.concat([x, x], pd.Index([1, 2], name="study")), 12),
        (lambda x: x.rename(scale="width"), 6),
        (lambda x: x - x.sel(agent="ts", drop=True), 6),
        (lambda x: x - x.sel(agent="ucb", drop=True), 3 + 3 + 6),
        (lambda x: 0 * x, 6),  # Equal values are not repeats.
    ],
)
def test_the_marks_follow_any_selection(select, count):
    selected = select(synthetic())
    assert len(final_table(selected).rows) == count
    assert len(analysis.plot_curves(selected["regret"], Figure().subplots()).get_lines()) == count


def test_the_marks_follow_a_grid_over_periods():
    assert len(final_table(synthetic(grid=SETTINGS | {"periods": [5, 10]})).rows) == 12


def test_a_large_grid_is_abridged_and_keeps_every_agent():
    grid = {"scale": list(range(1, 41)), "epsilon": list(range(30))}
    results = synthetic({"both": list(grid)} | SIX_RUNS, grid, seeds=2)
    *lines, remark = final_table(results).text().splitlines()
    assert {line.split()[0] for line in lines[1:]} == {"both", *SIX_RUNS}
    assert len(lines) <= 101
    assert f"{len(lines) - 1} of 1,271 rows" in remark
    _, caption, figure = next(figures.figures(results["regret"]))
    assert "25 of 1,271 lines" in caption
    assert {"ts", "both, scale = 40, epsilon = 29"} < set(names(figure.axes[0]))


@pytest.mark.parametrize(
    "statistic",
    [analysis.summarise, analysis.quantiles, analysis.paired_differences, analysis.loglog_slope],
)
def test_statistics_visit_a_run_no_more_often_on_a_larger_grid(statistic, monkeypatch):
    results = synthetic({"a": [], "b": []}, {"arms": list(range(40))}, lambda **_: 9)
    expected = statistic(results["regret"])
    monkeypatch.setattr(blocks, "BLOCK_ENTRIES", 1000)
    lazy, reads = watched(results)
    xr.testing.assert_allclose(statistic(lazy["regret"]), expected)
    assert max(map(math.prod, reads)) <= 1000
    # Blocks of seeds across the whole grid would visit each run five times or more.
    assert sum(agents * points for agents, points, *_ in reads) <= 2 * (2 * 40)
