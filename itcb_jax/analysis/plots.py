"""Means with their intervals. Each plot takes and returns an Axes."""

from collections.abc import Hashable, Iterator, Sequence
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from itcb_jax.analysis.statistics import last_period, summarise
from itcb_jax.analysis.style import axes_or_current, legend, line_style, literal


def cells(data: Any, dims: Sequence[Hashable]) -> Iterator[tuple[str, Any]]:
    """``data`` at each combination of ``dims``, with a label such as "ts, noise_std = 0.1"."""
    for index in np.ndindex(*(data.sizes[dim] for dim in dims)):
        cell = data.isel(dict(zip(dims, index, strict=True)))
        parts = (("" if dim == "agent" else f"{dim} = ") + str(cell[dim].item()) for dim in dims)
        yield ", ".join(parts), cell


def _lines(summary: xr.Dataset, over: str) -> Iterator[tuple[xr.Dataset, dict[str, Any]]]:
    dims = [dim for dim in summary["mean"].dims if dim != over]
    for index, (label, line) in enumerate(cells(summary, dims)):
        name = label or (line["agent"].item() if "agent" in line.coords else "")
        yield line, line_style(index) | {"label": literal(name)}


def _labelled(ax: Axes, over: str, data: xr.DataArray) -> Axes:
    ax.set(xlabel=literal(over), ylabel=literal(data.name or ""))
    legend(ax)
    return ax


def plot_curves(data: xr.DataArray, ax: Axes | None = None, level: float = 0.95) -> Axes:
    """A quantity's mean against the period, with a pointwise t interval, for each agent."""
    summary, ax = summarise(data, level), axes_or_current(ax)
    if "period" not in data.dims:
        raise ValueError("data needs a dimension 'period': use plot_final for final values")
    for line, style in _lines(summary, "period"):
        ax.plot(
            line["period"], line["mean"], marker="o" if line["period"].size == 1 else "", **style
        )
        ax.fill_between(
            line["period"], line["low"], line["high"], color=style["color"], alpha=0.2, linewidth=0
        )
    return _labelled(ax, "period", data)


def plot_final(data: xr.DataArray, over: str, ax: Axes | None = None, level: float = 0.95) -> Axes:
    """A quantity's final mean against one axis of the grid, with t intervals, for each agent."""
    summary, ax = summarise(last_period(data), level), axes_or_current(ax)
    if over not in summary.dims:
        raise ValueError(f"over must be one of {', '.join(map(str, summary.dims))}, not {over!r}")
    if is_numeric := summary[over].dtype.kind in "iuf":
        summary = summary.sortby(over)
        x = summary[over].values
        if x[0] > 0 and x[-1] >= 20 * x[0]:
            ax.set_xscale("log")
    else:
        x = np.arange(summary.sizes[over])
        ax.set_xticks(x, [literal(label) for label in summary[over].values])
    lines = list(_lines(summary, over))
    for index, (line, style) in enumerate(lines):
        # Categories have no positions to keep, so their markers stand side by side.
        at = x if is_numeric else x + 0.5 * ((index + 0.5) / len(lines) - 0.5)
        style["linestyle"] = style["linestyle"] if is_numeric else ""
        ax.plot(at, line["mean"], marker="o", markersize=4, **style)
        ax.vlines(at, line["low"], line["high"], color=style["color"])
    return _labelled(ax, over, data)
