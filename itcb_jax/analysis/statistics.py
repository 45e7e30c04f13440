"""Summaries over seeds. They read a block at a time, so a store need not fit in memory.

Seeds that an unfinished store lacks are NaN, and are left out.
"""

import itertools
import warnings
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Literal

import numpy as np
import xarray as xr
from scipy import stats

from itcb_jax.numerics import checks

BLOCK_ENTRIES = 2**22


def seed_blocks(data: Any, entries_per_seed: int | None = None) -> Iterator[Any]:
    """``data`` in memory, some seeds at a time."""
    seeds = data.sizes["seed"]
    per_seed = entries_per_seed or np.prod(list(data.sizes.values())) // seeds
    step = max(1, BLOCK_ENTRIES // max(1, int(per_seed)))
    return (data.isel(seed=slice(start, start + step)).compute() for start in range(0, seeds, step))


def _checked(data: Any, *dims: str) -> xr.DataArray:
    if not isinstance(data, xr.DataArray):
        raise ValueError(
            f'data must be one quantity, such as results["regret"], not a {type(data).__name__}'
        )
    for dim in ("seed", *dims):
        if not data.sizes.get(dim):
            raise ValueError(
                f"data needs a non-empty dimension {dim!r}, but its sizes are {dict(data.sizes)}"
            )
    return data


def _tail(level: float) -> float:
    checks.require(
        "level", checks.finite("level", level, 0), lambda x: 0 < x < 1, "must lie between 0 and 1"
    )
    return (1 - level) / 2


def _moments(blocks: Iterable[xr.DataArray]) -> xr.Dataset:
    """Merges the blocks' means and squared deviations (Chan, Golub and LeVeque)."""
    count: Any = 0
    mean: Any = 0.0
    squares: Any = 0.0
    with np.errstate(invalid="ignore", divide="ignore"):
        for block in blocks:
            values = block.transpose("seed", ...).values.astype(np.float64)
            present = ~np.isnan(values)
            added = present.sum(0)
            centre = values.sum(0, where=present) / np.maximum(added, 1)
            share = added / np.maximum(count + added, 1)
            squares += (
                np.square(values - centre).sum(0, where=present)
                + (centre - mean) ** 2 * count * share
            )
            mean, count = mean * (1 - share) + centre * share, count + added
        error = np.sqrt(squares / (count * (count - 1.0)))
    cell = block.isel(seed=0, drop=True).drop_vars("finished", errors="ignore")
    columns = {"mean": np.where(count, mean, np.nan), "standard_error": error, "seeds": count}
    return xr.Dataset({name: (cell.dims, column) for name, column in columns.items()}, cell.coords)


def _with_t_interval(moments: xr.Dataset, tail: float) -> xr.Dataset:
    margin = moments["standard_error"] * stats.t.isf(tail, moments["seeds"] - 1)
    return moments.assign(low=moments["mean"] - margin, high=moments["mean"] + margin)


def _resampled_means(data: xr.DataArray, resamples: int, rng: np.random.Generator) -> np.ndarray:
    """[resample, ...]. Each block takes a binomial share of the draws that are left."""
    seeds_left = data.sizes["seed"]
    draws_left = np.full(resamples, seeds_left)
    totals: Any = 0.0
    counts: Any = 0.0
    for block in seed_blocks(data, max(resamples, data.size // seeds_left)):
        values = block.transpose("seed", ...).values.astype(np.float64)
        size = len(values)
        draws = rng.binomial(draws_left, size / seeds_left)
        draws_left, seeds_left = draws_left - draws, seeds_left - size
        picks = np.repeat(np.arange(resamples) * size, draws) + rng.integers(size, size=draws.sum())
        weights = np.bincount(picks, minlength=resamples * size).reshape(-1, size).astype(float)
        totals += np.tensordot(weights, np.where(np.isnan(values), 0, values), 1)
        counts += np.tensordot(weights, ~np.isnan(values), 1)
    return np.asarray(totals / np.where(counts, counts, np.nan))


def _quantile(values: np.ndarray, q: Any) -> np.ndarray:
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # of cells with no seed
        return np.asarray(
            (np.nanquantile if np.isnan(values).any() else np.quantile)(values, q, axis=0)
        )


def summarise(
    data: xr.DataArray,
    level: float = 0.95,
    method: Literal["t", "bootstrap"] = "t",
    resamples: int = 2000,
    seed: int = 0,
) -> xr.Dataset:
    """The mean over seeds, with a confidence interval. One seed gives no interval: it is NaN.

    Args:
        data: one quantity, such as ``results["regret"]``.
        level: each interval's coverage.
        method: Student's t, or the percentile bootstrap.
        resamples: how many times the bootstrap resamples the seeds.
        seed: seeds the bootstrap.

    Returns:
        ``mean``, ``low``, ``high``, ``standard_error`` and ``seeds``, over the other dimensions.

    >>> summary = summarise(xr.DataArray([1.0, 2.0, 3.0], dims="seed"))
    >>> [round(float(summary[name]), 2) for name in ("low", "mean", "high")]
    [-0.48, 2.0, 4.48]
    """
    tail, method = _tail(level), checks.one_of("method", method, "t", "bootstrap")  # type: ignore[assignment]
    moments = _moments(seed_blocks(_checked(data)))
    if method == "t":
        return _with_t_interval(moments, tail)
    rng = np.random.default_rng(checks.count("seed", seed, 0))
    means = _resampled_means(data, checks.count("resamples", resamples, 2, 10**6), rng)
    low, high = (
        moments["mean"].copy(data=edge).where(moments["seeds"] > 1)
        for edge in _quantile(means, [tail, 1 - tail])
    )
    return moments.assign(low=low, high=high)


def quantiles(data: xr.DataArray, q: float | Sequence[float] = (0.05, 0.5, 0.95)) -> xr.DataArray:
    """Exact quantiles over seeds, on a new dimension ``quantile``."""
    data, levels = _checked(data), np.atleast_1d(checks.probability("q", q, None))
    others = [dim for dim in data.dims if dim != "seed"]
    if (
        others
        and data.size > 4 * BLOCK_ENTRIES
        and (splittable := [d for d in others if data.sizes[d] > 1])
    ):
        dim = splittable[0]
        halves = slice(data.sizes[dim] // 2), slice(data.sizes[dim] // 2, None)
        parts = [quantiles(data.isel({dim: half}), q) for half in halves]
        return xr.concat(parts, dim, coords="minimal", compat="override")
    cell = data.isel(seed=0, drop=True).drop_vars("finished", errors="ignore")
    values = _quantile(data.compute().transpose("seed", ...).values, levels)
    return xr.DataArray(
        values, {**cell.coords, "quantile": levels}, ("quantile", *others), data.name
    )


def last_period(data: Any) -> Any:
    """Each run's value at its last recorded period, even on a grid over ``periods``."""
    if not isinstance(data, xr.DataArray | xr.Dataset):
        raise ValueError(f"data must be a sweep's results, not a {type(data).__name__}")
    if "period" not in data.dims:
        return data
    return data.sel(period=data["periods"]) if "periods" in data.coords else data.isel(period=-1)


def paired_differences(
    data: xr.DataArray, baseline: str | None = None, level: float = 0.95
) -> xr.Dataset:
    """Differences between agents, seed by seed. They share worlds, so pairing removes much noise.

    The corrections count every comparison that is returned, so select first what you will report:
    for example ``last_period(results["regret"])``.

    Args:
        data: one quantity, such as ``results["regret"]``.
        baseline: an agent to subtract from each of the others. The default compares all pairs.
        level: the chance that all the intervals cover at once (Bonferroni).

    Returns:
        As :func:`summarise`, for ``first`` less ``second`` on a dimension ``pair``, with Holm's
        adjusted ``p_value`` for the paired t-test.
    """
    agents = _checked(data, "agent")["agent"].values.tolist()
    if len(agents) < 2:
        raise ValueError(f"data must hold two agents or more, not only {agents[0]!r}")
    if baseline is None:
        pairs = list(itertools.combinations(agents, 2))
    else:
        checks.one_of("baseline", baseline, *agents)
        pairs = [(agent, baseline) for agent in agents if agent != baseline]
    first, second = (xr.DataArray(list(side), dims="pair") for side in zip(*pairs, strict=True))
    blocks = seed_blocks(data, data.size // data.sizes["seed"] * len(agents))
    bare = (block.reset_coords(drop=True).astype(np.float64) for block in blocks)
    moments = _moments(
        x.sel(agent=first).drop_vars("agent") - x.sel(agent=second).drop_vars("agent") for x in bare
    )
    comparisons = max(1, int((moments["seeds"] > 1).sum()))
    result = _with_t_interval(moments, _tail(level) / comparisons)
    with np.errstate(invalid="ignore", divide="ignore"):
        score = np.where(result["mean"] == 0, 0, np.abs(result["mean"] / result["standard_error"]))
    adjusted = _holm(2 * stats.t.sf(score, result["seeds"] - 1), comparisons)
    labels = {"pair": [" - ".join(pair) for pair in pairs], "first": first, "second": second}
    return result.assign(p_value=result["mean"].copy(data=adjusted)).assign_coords(labels)


def _holm(p_values: np.ndarray, comparisons: int) -> np.ndarray:
    order, adjusted = np.argsort(p_values, axis=None), np.empty(p_values.size)
    scaled = p_values.ravel()[order] * (comparisons - np.arange(p_values.size))
    adjusted[order] = np.minimum(np.maximum.accumulate(scaled), 1)
    return adjusted.reshape(p_values.shape)


def loglog_slope(data: xr.DataArray, over: str = "period", level: float = 0.95) -> xr.Dataset:
    """The least-squares slope of log(mean over seeds) against the log of a coordinate.

    The interval is the delta method's, from each seed's influence on the slope, so it allows for
    one seed's values being correlated. It measures the seeds' noise, not the curve's straightness.
    The slope is NaN where a mean is not positive.

    Returns:
        As :func:`summarise`, with ``slope`` in place of ``mean``.
    """
    log_x = np.log(checks.positive(over, _checked(data, over)[over].values, 1))
    if len(np.unique(log_x)) < 2:
        raise ValueError(f"a slope needs two values of {over} or more")
    centred = log_x - log_x.mean()
    weights = xr.DataArray(centred / np.square(centred).sum(), dims=over)
    means = _moments(seed_blocks(data))["mean"]
    means = means.where(means > 0)
    slope = (weights * np.log(means)).sum(over, skipna=False)
    influences = ((block * weights / means).sum(over, skipna=False) for block in seed_blocks(data))
    return _with_t_interval(_moments(influences).assign(mean=slope), _tail(level)).rename(
        mean="slope"
    )
