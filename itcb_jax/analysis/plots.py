"""Means with their intervals. Each plot draws on the Axes given, or else on a new figure."""

import math
from collections.abc import Hashable, Iterator, Sequence
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from itcb_jax.analysis import statistics
from itcb_jax.analysis.choices import chosen_axes
from itcb_jax.analysis.legends import add_key, allow_growth, legend
from itcb_jax.analysis.repeats import ignorers, is_distinct
from itcb_jax.analysis.statistics import last_period, summarise
from itcb_jax.analysis.style import band_style, line_style, literal, marker_of
from itcb_jax.numerics import checks

_CHARACTER_INCHES = 0.085
_UPRIGHT_LABEL_INCHES = 0.15
_LONGEST_TICK_LABEL = 31
_MOST_MARKERS = 50


def axes_or_new(ax: Axes | None) -> Axes:
    """A new figure is pyplot's, so that notebooks and ``pyplot.show`` display it."""
    if ax is not None:
        return ax
    from matplotlib import pyplot

    figure, ax = pyplot.subplots(layout="constrained")
    allow_growth(figure)
    return ax


def label_of(cell: Any, dims: Sequence[Hashable]) -> str:
    """Such as "ts, noise_std = 0.1": where ``cell`` lies on ``dims``, less those that it ignores."""
    ignored = [axis for axis, agents in ignorers(cell).items() if agents.all()]
    return ", ".join(
        ("" if dim == "agent" else f"{dim} = ") + str(cell[dim].values.item(0))
        for dim in dims
        if dim not in ignored
    )


def name_of(run: Any, dims: Sequence[Hashable] = ()) -> str:
    """A line's label, with any settings that tuning chose, if they hold all along it."""
    fixed = [x for x in chosen_axes(run) if len(set(run[x].values.flat)) == 1]
    if "agent" not in run.coords or "agent" in run.dims:
        return label_of(run, dims)
    return label_of(run, [*(dims if label_of(run, dims) else ["agent"]), *fixed])


def cells(data: Any, dims: Sequence[Hashable]) -> Iterator[Any]:
    """``data`` at each combination of ``dims``, less those that repeat a run."""
    values = data["mean"] if isinstance(data, xr.Dataset) else data
    grid = values.isel({dim: 0 for dim in values.dims if dim not in dims}).transpose(*dims)
    for index in np.argwhere(is_distinct(grid)):
        yield data.isel(dict(zip(dims, index, strict=True)))


def styled_lines(data: Any, over: str) -> list[tuple[Any, dict[str, Any]]]:
    """Each distinct run along ``over``, with the keywords that draw and name it."""
    values = data["mean"] if isinstance(data, xr.Dataset) else data
    dims = [dim for dim in values.dims if dim != over]
    found = list(cells(data, dims))
    return [
        (line, line_style(index, len(found)) | {"label": literal(name_of(line, dims))})
        for index, line in enumerate(found)
    ]


def _runs_as_agents(summary: xr.Dataset) -> xr.Dataset:
    """Each distinct run under a name of its own, in place of the axes that some agents ignore."""
    dims = ["agent", *(dim for dim in summary["mean"].dims if dim in ignorers(summary))]
    runs = list(cells(summary, dims))
    joined = xr.concat([run.reset_coords(drop=True) for run in runs], "agent")
    return joined.assign_coords(agent=[name_of(run, dims) for run in runs])


def mark_non_finite(ax: Axes, x: Any, summary: xr.Dataset, colour: str, what: str = "mean") -> None:
    """Matplotlib draws nothing for a mean that is not finite, so mark it on the plot's edge."""
    means = summary["mean"].values
    kinds = (
        (f"{what} is +∞", "^", 1, np.isposinf(means)),
        (f"{what} is \N{MINUS SIGN}∞", "v", 0, np.isneginf(means)),
        (f"{what} is NaN", "x", 1, np.isnan(means) & (summary["seeds"].values > 0)),
    )
    for label, marker, edge, is_marked in kinds:
        if is_marked.any():
            style: dict[str, Any] = {"marker": marker, "markersize": 5, "linestyle": ""}
            at = np.asarray(x)[is_marked]
            on_edge: dict[str, Any] = {
                "transform": ax.get_xaxis_transform(),
                "clip_on": False,
                "scaley": False,
            }
            ax.plot(at, np.full(len(at), edge), color=colour, **on_edge, **style)
            add_key(ax, label, **style)


def _shortened(label: str) -> str:
    half = _LONGEST_TICK_LABEL // 2
    return label if len(label) <= _LONGEST_TICK_LABEL else f"{label[:half]}…{label[-half:]}"


def _name_categories(ax: Axes, labels: list[str], may_resize: bool) -> None:
    """Labels that would collide stand upright. If there is still no room, some are skipped."""
    figure: Any = ax.get_figure(root=True)
    longest = max(map(len, labels)) * _CHARACTER_INCHES
    if longest * len(labels) <= ax.bbox.width / figure.dpi:
        ax.set_xticks(range(len(labels)), map(literal, labels))
        return
    needed = _UPRIGHT_LABEL_INCHES * len(labels)
    if may_resize:
        width, height = figure.get_size_inches()
        figure.set_size_inches(max(width, needed + 1), height + longest)
        step = 1
    else:
        labels = list(map(_shortened, labels))
        step = math.ceil(needed * figure.dpi / ax.bbox.width)
    ticks = range(0, len(labels), step)
    ax.set_xticks(ticks, map(literal, labels[::step]), rotation=90, fontsize="small")
    ax.set_xlim(-1, len(labels))


def _labelled(ax: Axes, over: str, data: xr.DataArray) -> Axes:
    ax.set(xlabel=literal(over), ylabel=literal(data.name or ""))
    legend(ax)
    return ax


def _draw_with_band(
    ax: Axes, x: Any, line: xr.Dataset, style: dict[str, Any], count: int, what: str = "mean"
) -> None:
    ax.plot(x, line["mean"], marker="o" if x.size == 1 else "", **style)
    ax.fill_between(x, line["low"], line["high"], **band_style(style["color"], count))
    mark_non_finite(ax, x, line, style["color"], what)


def _median_and_band(data: xr.DataArray, band: Sequence[float]) -> xr.Dataset:
    """In the form of a summary, with the median for its mean."""
    levels = checks.probability("quantiles", band, None)
    if levels.shape != (2,) or levels[0] >= levels[1]:
        raise ValueError(
            f"quantiles must be a lower and a higher, such as (0.1, 0.9), not {band!r}"
        )
    found = statistics.quantiles(data, [levels[0], 0.5, levels[1]])
    summary = found.assign_coords(quantile=["low", "mean", "high"]).to_dataset("quantile")
    return summary.assign(seeds=statistics.was_run(data).sum("seed"))


def plot_curves(
    data: xr.DataArray,
    ax: Axes | None = None,
    level: float = 0.95,
    *,
    quantiles: Sequence[float] | None = None,
) -> Axes:
    """A quantity's mean against the period, with a pointwise t interval, for each run.

    Given ``quantiles``, such as (0.1, 0.9), it draws the median instead, and the band between those
    quantiles of the seeds. That shows how runs differ, and does not narrow with more seeds.
    """
    what = "mean" if quantiles is None else "median"
    summary = summarise(data, level) if quantiles is None else _median_and_band(data, quantiles)
    if "period" not in data.dims:
        raise ValueError("data needs a dimension 'period': use plot_final for final values")
    ax, lines = axes_or_new(ax), styled_lines(summary, "period")
    for line, style in lines:
        _draw_with_band(ax, line["period"].values, line, style, len(lines), what)
    if quantiles is not None:
        low, high = (f"{100 * x:g}%" for x in quantiles)
        add_key(ax, f"median; {low} to {high} of seeds", linewidth=6, alpha=0.3)
    return _labelled(ax, "period", data)


def plot_final(data: xr.DataArray, over: str, ax: Axes | None = None, level: float = 0.95) -> Axes:
    """A quantity's final mean against one axis of the grid, with t intervals, for each run.

    An agent that ignores the axis is a level line.
    """
    summary = summarise(last_period(data), level)
    if over not in summary.dims:
        raise ValueError(f"over must be one of {', '.join(map(str, summary.dims))}, not {over!r}")
    if over == "agent":
        summary = _runs_as_agents(summary)
    is_new = ax is None
    ax = axes_or_new(ax)
    if is_numeric := summary[over].dtype.kind in "iuf":
        summary = summary.sortby(over)
        x = summary[over].values
        if x[0] > 0 and x[-1] >= 20 * x[0]:
            ax.set_xscale("log")
    else:
        x = np.arange(summary.sizes[over])
        _name_categories(ax, list(map(str, summary[over].values)), is_new)
    lines = styled_lines(summary, over)
    for index, (line, style) in enumerate(lines):
        is_level = len(x) > 1 and over in ignorers(line)
        if is_level or (is_numeric and len(x) > _MOST_MARKERS):
            at = x if is_numeric else np.linspace(x[0] - 0.4, x[-1] + 0.4, len(x))
            _draw_with_band(ax, at, line, style, len(lines))
            continue
        # Categories have no positions to keep, so their markers stand side by side.
        at = x if is_numeric else x + 0.5 * ((index + 0.5) / len(lines) - 0.5)
        style["marker"] = marker_of(style)
        style["linestyle"] = style["linestyle"] if is_numeric else ""
        ax.plot(at, line["mean"], markersize=4, **style)
        ax.vlines(at, line["low"], line["high"], color=style["color"])
        mark_non_finite(ax, at, line, style["color"])
    return _labelled(ax, over, data)
