"""How far agents are from the least regret that any could have, with little time spent on it."""

import functools
from collections.abc import Sequence

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from itcb_jax import theory
from itcb_jax.analysis.legends import add_key
from itcb_jax.analysis.priors import Priors
from itcb_jax.analysis.statistics import last_period
from itcb_jax.protocols import Belief, UnsupportedError

# Roughly in seconds.
_FLOOR_EFFORT, _OPTIMUM_EFFORT = 0.1, 0.25
_MOST_OPTIMA = 6
_MOST_PROBLEMS = 12


def _floor(prior: Belief, periods: np.ndarray) -> np.ndarray | None:
    try:
        return np.asarray(theory.regret_floor(prior, periods, effort=_FLOOR_EFFORT).value)
    except UnsupportedError:
        return None


@functools.lru_cache(maxsize=_MOST_PROBLEMS * _MOST_OPTIMA)
def _optimum(prior: Belief, periods: int) -> float | None:
    is_quick = theory.has_optimal_regret(prior, periods, effort=_OPTIMUM_EFFORT)
    return float(theory.optimal_regret(prior, periods)) if is_quick else None


@functools.lru_cache(maxsize=_MOST_PROBLEMS)
def least_regret(prior: Belief, periods: int) -> float:
    """The best agent's regret if that is quick to find, or else the floor. NaN if there is none."""
    least = _optimum(prior, periods) or _floor(prior, np.asarray(periods))
    return float(least or np.nan)


def final_floors(data: xr.DataArray, priors: Priors | None) -> xr.Variable | None:
    """:func:`least_regret` at the last period of each problem, if there are few, and any has one."""
    if priors is None or priors.count(data) > _MOST_PROBLEMS or "period" not in data.coords:
        return None
    dims, final = priors.dims(data), last_period(data)
    floors = xr.Variable(dims, np.full([data.sizes[dim] for dim in dims], np.nan))
    for place, job in priors.problems(data):
        periods = int(final["period"].isel(place, missing_dims="ignore"))
        if job.world_is_prior and periods <= job.periods:
            floors[place] = least_regret(priors.of(job), periods)
    return floors if np.isfinite(floors.values).any() else None


def draw_floor(ax: Axes, prior: Belief, periods: np.ndarray, curves: Sequence[Line2D] = ()) -> None:
    """The floor as a line, and the best agent's regret as stars. The world must be the prior.

    The labels of ``curves`` gain their distance from it at the last period.
    """
    if (floor := _floor(prior, periods)) is None or not floor.any():
        return
    line = {"linestyle": "-", "linewidth": 2.5, "alpha": 0.45}
    ax.plot(periods, np.where(floor > 0, floor, np.nan), color="0.35", **line)  # type: ignore[arg-type]
    add_key(ax, "floor under every agent", **line)
    spread = np.geomspace(periods.min(), periods.max(), _MOST_OPTIMA)
    chosen = np.unique(periods[np.abs(np.log(periods[:, None] / spread)).argmin(0)]).tolist()
    if optima := {n: value for n in chosen if (value := _optimum(prior, n))}:
        star = {"linestyle": "", "marker": "*", "markersize": 6}
        ax.plot(list(optima), list(optima.values()), color="0.2", zorder=3, **star)  # type: ignore[arg-type]
        add_key(ax, "the best agent for so many periods", **star)
    least = least_regret(prior, last := int(periods[-1]))
    unit = "the best agent's" if _optimum(prior, last) else "the floor"
    for curve in curves:
        if np.isfinite(multiple := np.asarray(curve.get_ydata())[len(periods) - 1] / least):
            curve.set_label(f"{curve.get_label()}: {multiple:.2f} \N{MULTIPLICATION SIGN} {unit}")
