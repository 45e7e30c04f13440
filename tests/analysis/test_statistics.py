import numpy as np
import pytest
import xarray as xr
from scipy import stats

from itcb_jax import analysis
from itcb_jax.analysis import blocks


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_ENTRIES", 200)


def array(values, *dims, **coords):
    return xr.DataArray(values, coords, dims)


@pytest.mark.parametrize("seeds", [2, 10, 1000])
def test_intervals_are_students(seeds):
    values = 1e6 + np.random.default_rng(seeds).normal(size=(3, seeds))
    summary = analysis.summarise(array(values, "agent", "seed"), level=0.9)
    expected = stats.ttest_1samp(values - 1e6, 0, axis=1).confidence_interval(0.9)
    np.testing.assert_allclose([summary["low"] - 1e6, summary["high"] - 1e6], expected, atol=1e-7)


@pytest.mark.parametrize("method", ["t", "bootstrap"])
def test_one_seed_has_no_interval_and_missing_seeds_are_left_out(method):
    data = array([[np.nan, 4, np.nan], [1, np.nan, 3], [np.nan] * 3], "agent", "seed")
    summary = analysis.summarise(data.assign_coords(finished=data.notnull()), method=method)
    np.testing.assert_array_equal(summary["mean"], [4, 2, np.nan])
    assert summary["seeds"].values.tolist() == [1, 2, 0]
    assert summary["low"].notnull().values.tolist() == [False, True, False]


def test_the_bootstrap_in_blocks_matches_scipys(monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_ENTRIES", 7 * 40_000)
    values = np.sort(np.random.default_rng(1).lognormal(size=30))
    summary = analysis.summarise(array(values, "seed"), method="bootstrap", resamples=40_000)
    expected = stats.bootstrap([values], np.mean, n_resamples=40_000, method="percentile", rng=0)
    # At this many resamples, an end of either interval has an error near 0.015 of the mean's.
    tolerance = 4 * 0.015 * 2**0.5 * expected.standard_error
    assert [summary["low"], summary["high"]] == pytest.approx(
        expected.confidence_interval, abs=tolerance
    )
    assert abs(analysis.summarise(array(values, "seed"))["low"] - summary["low"]) > tolerance


def test_quantiles_are_numpys():
    values = np.random.default_rng(2).normal(size=(3, 500, 5))
    found = analysis.quantiles(
        array(values, "agent", "seed", "period", agent=list("abc")), [0.1, 0.5]
    )
    np.testing.assert_allclose(
        found.transpose("quantile", "agent", "period"), np.quantile(values, [0.1, 0.5], axis=1)
    )


def test_paired_differences_carry_bonferronis_and_holms_corrections():
    rng = np.random.default_rng(3)
    values = 100 * rng.normal(size=80) + rng.normal(size=(3, 80)) + [[0], [0.3], [0.7]]
    data = array(values, "agent", "seed", agent=list("abc"))
    found = analysis.paired_differences(data)
    tests = stats.ttest_rel(values[[0, 0, 1]], values[[1, 2, 2]], axis=1)
    assert found["pair"].values.tolist() == ["a - b", "a - c", "b - c"]
    np.testing.assert_allclose(
        [found["low"], found["high"]], tests.confidence_interval(1 - 0.05 / 3)
    )
    order = np.argsort(tests.pvalue)
    np.testing.assert_allclose(
        found["p_value"][order], np.maximum.accumulate(tests.pvalue[order] * [3, 2, 1])
    )
    assert analysis.paired_differences(data, baseline="b")["first"].values.tolist() == ["a", "c"]


def test_slope_intervals_cover_though_periods_are_correlated(monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_ENTRIES", 10**6)
    periods = np.arange(1, 31)
    steps = np.diff(np.sqrt(np.arange(31))) * np.random.default_rng(4).exponential(
        size=(1000, 200, 30)
    )
    data = array(steps.cumsum(-1), "trial", "seed", "period", period=periods)
    found = analysis.loglog_slope(data)
    fit = stats.linregress(np.log(periods), np.log(data.mean("seed").values), axis=1)
    covered = ((found["low"] < 0.5) & (found["high"] > 0.5)).mean()
    assert abs(covered - 0.95) < 4 * np.sqrt(0.95 * 0.05 / 1000)
    np.testing.assert_allclose(found["slope"], fit.slope)
    assert (np.abs(fit.slope - 0.5) < 2 * fit.stderr).mean() < 0.5


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: analysis.summarise(x.to_dataset(name="regret")), "one quantity"),
        (lambda x: analysis.summarise(x.mean("seed")), "'seed'"),
        (lambda x: analysis.summarise(x, level=95), "level must lie between 0 and 1"),
        (lambda x: analysis.paired_differences(x, baseline="c"), "baseline must be 'a' or 'b'"),
        (lambda x: analysis.paired_differences(x[:1]), "two agents"),
        (lambda x: analysis.loglog_slope(x), "'period'"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call(array(np.ones((2, 3)), "agent", "seed", agent=["a", "b"]))
