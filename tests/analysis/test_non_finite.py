"""Only ``finished`` leaves a seed out. Infinity and NaN are results like any other."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from matplotlib.figure import Figure
from scipy import stats

from itcb_jax import analysis
from itcb_jax.analysis import blocks
from itcb_jax.analysis.tables import final_table

AGENTS = ["plain", "infinite", "broken", "unfinished", "absent"]


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_ENTRIES", 30)


@pytest.fixture
def data():
    values = np.random.default_rng(0).uniform(1, 2, (5, 40, 2))
    values[1, ::4] = np.inf
    values[2, 17] = np.nan
    finished = np.ones((5, 40), bool)
    finished[3, :10] = finished[4] = False
    values[~finished] = np.nan
    coords = {"agent": AGENTS, "period": [5, 10], "finished": (("agent", "seed"), finished)}
    return xr.DataArray(values, coords, ("agent", "seed", "period"), "cost")


@pytest.mark.parametrize("method", ["t", "bootstrap"])
def test_means_count_every_finished_seed(data, method):
    final = analysis.last_period(data)
    summary = analysis.summarise(final, method=method, resamples=50)
    expected = [final.values[0].mean(), np.inf, np.nan, final.values[3, 10:].mean(), np.nan]
    np.testing.assert_allclose(summary["mean"], expected)
    assert summary["seeds"].values.tolist() == [40, 40, 40, 30, 0]
    assert np.isfinite(summary["high"]).values.tolist() == [True, False, False, True, False]
    assert analysis.summarise(final.sel(agent="unfinished"))["seeds"] == 30


def test_resamples_that_miss_an_infinite_seed_stay_finite():
    data = xr.DataArray([1.0] * 19 + [np.inf], dims="seed")
    summary = analysis.summarise(data, method="bootstrap", resamples=100)
    assert [summary[x] for x in ("low", "mean", "high")] == [1, np.inf, np.inf]


def test_quantiles_are_numpys_with_a_huge_number_for_infinity():
    rng, levels = np.random.default_rng(1), [0, 0.125, 0.5, 0.75, 1]
    for _ in range(30):
        values = rng.choice([1.0, 2.5, -3.0, 7.0, np.inf], rng.integers(1, 12)) * rng.choice(
            [-1, 1]
        )
        finished = np.append(True, rng.random(len(values) - 1) < 0.7)
        expected = np.quantile(values[finished].clip(-1e30, 1e30), levels)
        found = analysis.quantiles(
            xr.DataArray(values, {"finished": ("seed", finished)}, "seed"), levels
        )
        np.testing.assert_allclose(
            found, np.where(abs(expected) > 1e9, np.copysign(np.inf, expected), expected)
        )
    assert analysis.quantiles(xr.DataArray([1, 2, np.nan], dims="seed")).isnull().all()


def test_a_pair_takes_the_seeds_that_both_have_finished(data):
    final = analysis.last_period(data)
    found = analysis.paired_differences(final, "plain")
    test = stats.ttest_rel(final.values[3, 10:], final.values[0, 10:])
    assert found["seeds"].values.tolist() == [40, 40, 30, 0]
    np.testing.assert_array_equal(found["mean"][:2], [np.inf, np.nan])
    np.testing.assert_allclose(found["p_value"], [np.nan, np.nan, min(1, 3 * test.pvalue), np.nan])
    assert found["high"][2] == pytest.approx(test.confidence_interval(1 - 0.05 / 3).high)
    # xarray drops the coordinates that conflict, and no seed may vanish on that account.
    assert analysis.summarise(final[3] - final[2])["mean"].isnull()


def test_slopes_count_every_finished_seed(data):
    found = analysis.loglog_slope(data)
    assert found["seeds"].values.tolist() == [40, 40, 40, 30, 0]
    assert found["slope"].notnull().values.tolist() == [True, False, False, True, False]
    alone = analysis.loglog_slope(data[3, 10:].drop_vars("finished"))
    xr.testing.assert_allclose(found.isel(agent=3), alone)


def test_tables_and_plots_show_them(data):
    rows = final_table(data.to_dataset()).rows
    assert [rows[i][-2:] for i in (1, 2, 4)] == [["40", "inf"], ["40", "NaN"], ["0", "none"]]
    ax = analysis.plot_curves(data, Figure().subplots())
    marks = [
        x.get_marker() for x in ax.get_lines() if x.get_linestyle() == "None" and len(x.get_xdata())
    ]
    assert marks == ["^", "x"]
    assert [x.get_text() for x in ax.get_legend().get_texts()[-2:]] == ["mean is +∞", "mean is NaN"]


def test_exports_lack_only_unfinished_seeds_and_periods_past_the_end(data, tmp_path, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_ENTRIES", 700)
    grid = data.expand_dims(periods=[5, 10], axis=1)
    grid = grid.where(grid["period"] <= grid["periods"])
    assert analysis.summarise(grid[0])["seeds"].values.tolist() == [[40, 0], [40, 40]]
    for final, rows_per_seed in (False, 3), (True, 2):
        analysis.export_csv(grid.to_dataset(), tmp_path / "out.csv", final)
        rows = pd.read_csv(tmp_path / "out.csv")
        assert len(rows) == (3 * 40 + 30) * rows_per_seed
        assert np.isinf(rows["cost"]).sum() == 10 * rows_per_seed
        assert rows[rows["cost"].isna()]["agent"].tolist() == ["broken"] * rows_per_seed
