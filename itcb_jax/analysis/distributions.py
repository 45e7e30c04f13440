"""Plots of how a result is spread over the seeds."""

from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from itcb_jax.analysis.legends import add_key, legend
from itcb_jax.analysis.plots import axes_or_new, styled_lines
from itcb_jax.analysis.solving import share_interval, time_to_solve
from itcb_jax.analysis.statistics import checked_quantity, last_period, tail_of, was_run
from itcb_jax.analysis.style import band_style, literal

_MOST_STEPS = 1000


def upper_shares(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each distinct finite value, in order, and the share of all the values that reach it."""
    ordered = np.sort(values)
    distinct = np.unique(ordered[np.isfinite(ordered)])
    return distinct, (len(ordered) - np.searchsorted(ordered, distinct)) / len(ordered)


def plot_distribution(data: xr.DataArray, ax: Axes | None = None) -> Axes:
    """For each run, the share of seeds whose final value is at least x, on a logarithmic scale.

    Infinite values count in the shares, and a triangle on the edge shows their own. A run in which
    a seed recorded NaN has a cross in place of its curve.
    """
    data = last_period(checked_quantity(data))
    ax = axes_or_new(ax)
    ax.set_yscale("log")
    for line, style in styled_lines(data, "seed"):
        line = line.compute()
        values = line.values[was_run(line).values].astype(np.float64)
        if not values.size:
            continue
        if np.isnan(values).any():
            _mark_nan(ax, style)
            continue
        x, shares = upper_shares(values)
        if len(x) > _MOST_STEPS:  # Even on the page: every seed of the tail, and some of the rest.
            kept = len(x) - np.unique(np.geomspace(1, len(x), _MOST_STEPS).round().astype(int))
            x, shares = x[kept[::-1]], shares[kept[::-1]]
        ax.step(x, shares, where="pre", marker="o" if len(x) == 1 else "", **style)
        ends = ("+∞", ">", 1, np.inf), ("\N{MINUS SIGN}∞", "<", 0, -np.inf)
        for name, marker, edge, value in (end for end in ends if end[-1] in values):
            look: dict[str, Any] = {"marker": marker, "markersize": 5, "linestyle": ""}
            share, transform = np.mean(values == value), ax.get_yaxis_transform()
            ax.plot(edge, share, color=style["color"], transform=transform, clip_on=False, **look)
            ax.update_datalim([(0, share)], updatex=False)
            add_key(ax, f"share at {name}", **look)
    ax.autoscale_view()
    ax.set_xlabel(literal(f"final {data.name or 'value'}"))
    ax.set_ylabel("share of seeds with at least that")
    legend(ax)
    return ax


def plot_solved(
    data: xr.DataArray,
    threshold: float,
    ax: Axes | None = None,
    level: float = 0.95,
    *,
    start: int = 1,
) -> Axes:
    """The survival curve of :func:`time_to_solve`: the share of each run's seeds still unsolved.

    The line falls at recorded periods. Its pointwise band allows for the seeds' noise, and for
    seeds that may have been solved between records. A tick marks where the rest are censored.
    """
    tail, times = tail_of(level), time_to_solve(data, threshold, start=start)
    runs = times["time"].assign_coords(solved=times["solved"], earliest=times["earliest"])
    ax, lines = axes_or_new(ax), styled_lines(runs, "seed")
    for line, style in lines:
        line = line.isel(seed=was_run(line).values)
        if not line.size:
            continue
        if line.isnull().any():
            _mark_nan(ax, style)
            continue
        end = int(line["censored_at"])
        events = line.values[line["solved"].values == 1], line["earliest"].values
        x = np.unique(np.clip(np.concatenate([[0, end], *events]), 0, end))
        surely, perhaps = (np.searchsorted(np.sort(each), x, "right") for each in events)
        low, high = share_interval(surely, perhaps, np.array(line.size), tail)
        unsolved = 1 - surely / line.size
        ax.step(x, unsolved, where="post", **style)
        ax.fill_between(x, 1 - high, 1 - low, step="post", **band_style(style["color"], len(lines)))
        if unsolved[-1]:
            look: dict[str, Any] = {"marker": "|", "markersize": 9, "linestyle": ""}
            ax.plot(end, unsolved[-1], color=style["color"], **look)
            add_key(ax, "censored", **look)
    ax.set(xlabel="period", ylim=(-0.02, 1.02))
    ax.set_ylabel(literal(f"share unsolved, at a threshold of {threshold:g}"))
    legend(ax)
    return ax


def _mark_nan(ax: Axes, style: dict[str, Any]) -> None:
    look: dict[str, Any] = {"marker": "x", "markersize": 5, "linestyle": ""}
    ax.plot([], [], **style)
    ax.plot(1, 1, color=style["color"], transform=ax.transAxes, clip_on=False, **look)
    add_key(ax, "a seed is NaN", **look)
