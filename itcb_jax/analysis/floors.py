"""How far agents are from the least regret that any could have, with little time spent on it."""

import functools
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from itcb_jax.analysis.legends import KEY_COLOUR, add_key
from itcb_jax.analysis.margins import margin_of, with_margin
from itcb_jax.analysis.priors import Priors
from itcb_jax.analysis.statistics import last_period
from itcb_jax.analysis.style import COLOURS, spread_on_log_axis
from itcb_jax.capabilities import GUARANTEE
from itcb_jax.protocols import Belief, UnsupportedError

# Roughly in seconds.
_FLOOR_EFFORT, _OPTIMUM_EFFORT = 0.1, 0.25
_KNOTS, _MOST_OPTIMA = 16, 6
_MOST_PROBLEMS = 12


@functools.lru_cache(maxsize=_MOST_PROBLEMS)
def _has_independent_arms(prior: Belief) -> bool:
    """Most priors do not, which saves importing the theory."""
    try:
        return GUARANTEE.is_offered_by(prior) and bool(prior.guarantee().independent_arms())
    except UnsupportedError:
        return False


def _floor(prior: Belief, periods: np.ndarray) -> np.ndarray | None:
    if not _has_independent_arms(prior):
        return None
    from itcb_jax import theory

    try:
        return np.asarray(theory.regret_floor(prior, periods, effort=_FLOOR_EFFORT).value)
    except UnsupportedError:
        return None


@functools.lru_cache(maxsize=_MOST_PROBLEMS * _MOST_OPTIMA)
def _optimum(prior: Belief, periods: int) -> float | None:
    if not _has_independent_arms(prior):
        return None
    from itcb_jax import theory

    is_quick = theory.has_optimal_regret(prior, periods, effort=_OPTIMUM_EFFORT)
    return float(theory.optimal_regret(prior, periods)) if is_quick else None


@functools.lru_cache(maxsize=_MOST_PROBLEMS)
def least_regret(prior: Belief, periods: int) -> float:
    """The best agent's regret if that is quick to find, or else the floor. NaN if there is none."""
    least = _optimum(prior, periods) or _floor(prior, np.asarray(periods))
    return float(least or np.nan)


def final_floors(data: xr.DataArray, priors: Priors | None) -> xr.Dataset | None:
    """:func:`least_regret` at the last period of each problem, if there are few, and any has one."""
    if priors is None or priors.count(data) > _MOST_PROBLEMS or "period" not in data.coords:
        return None
    dims, final = priors.dims(data), last_period(data)
    least = xr.Variable(dims, np.full([data.sizes[dim] for dim in dims], np.nan))
    is_exact = xr.zeros_like(least, bool)
    for place, job in priors.problems(data):
        periods = int(final["period"].isel(place, missing_dims="ignore"))
        if job.world_is_prior and periods <= job.periods:
            least[place] = least_regret(priors.of(job), periods)
            is_exact[place] = bool(_optimum(priors.of(job), periods))
    floors = xr.Dataset({"least": least, "is_exact": is_exact})
    return floors if np.isfinite(least.values).any() else None


def draw_floor(ax: Axes, prior: Belief, periods: np.ndarray) -> None:
    """The floor as a line, and the best agent's regret as stars. The world must be the prior."""
    knots = periods[spread_on_log_axis(periods, _KNOTS)]
    if (floor := _floor(prior, knots)) is None or not floor.any():
        return
    line: dict[str, Any] = {"linestyle": "-", "linewidth": 2.5, "alpha": 0.45}
    ax.plot(knots, np.where(floor > 0, floor, np.nan), color=KEY_COLOUR, **line)
    add_key(ax, "floor under every agent", **line)
    chosen = periods[spread_on_log_axis(periods, _MOST_OPTIMA)].tolist()
    if optima := {n: value for n in chosen if (value := _optimum(prior, n))}:
        star: dict[str, Any] = {"linestyle": "", "marker": "*", "markersize": 6}
        ax.plot(list(optima), list(optima.values()), color="0.2", zorder=3, **star)
        add_key(ax, "the best agent for so many periods", **star)


def write_multiples(ax: Axes, prior: Belief, periods: int, regrets: list[xr.Dataset]) -> None:
    """Each agent's summary over the least, in its colour, in the corner that rising curves leave."""
    least = least_regret(prior, periods)
    if np.isnan(least) or len(regrets) > len(COLOURS):
        return
    pairs = zip(regrets, COLOURS, strict=False)
    rising = sorted(
        (float(x["mean"]) / least, float(margin_of(x)) / least, colour)
        for x, colour in pairs
        if np.isfinite(x["mean"])
    )
    lines = [(f"{with_margin(*x)} \N{MULTIPLICATION SIGN}", colour) for *x, colour in rising]
    unit = "the best agent's" if _optimum(prior, periods) else "the floor"
    for row, (text, colour) in enumerate([(f"{unit}, at the end", KEY_COLOUR), *lines]):
        place: dict[str, Any] = {"xycoords": "axes fraction", "textcoords": "offset fontsize"}
        offset = -0.4, 0.5 + 1.2 * row
        ax.annotate(text, (1, 0), offset, ha="right", color=colour, fontsize="small", **place)
