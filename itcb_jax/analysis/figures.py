"""The figures of a report and of the command. However large the grid, they draw a bounded part."""

import functools
import itertools
import math
from collections.abc import Callable, Hashable, Iterator, Mapping
from typing import Any

import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from itcb_jax.analysis.bound_plots import plot_ratio, plot_regret, regret_bounds
from itcb_jax.analysis.design import design_of
from itcb_jax.analysis.floors import draw_floor
from itcb_jax.analysis.legends import allow_growth
from itcb_jax.analysis.plots import cells, label_of, plot_curves, plot_final
from itcb_jax.analysis.priors import Priors
from itcb_jax.analysis.provenance import recorded_as, regret_name, runs
from itcb_jax.analysis.repeats import ignorers, run_count, thinned
from itcb_jax.analysis.style import DISTINCT_LINES, add_panels, blank_figure, literal, panels
from itcb_jax.analysis.tables import quantities
from itcb_jax.protocols import Belief

MOST_PANELS = 12
_COLUMNS = _MOST_BOUNDED = 3
_BOUNDED_INCHES = 3.8


def _grid(data: xr.DataArray) -> list[Any]:
    return [dim for dim in data.dims if dim not in ("agent", "seed", "period")]


class _Panels:
    """A quantity against ``over``, which is the period or an axis of the grid.

    Axes that every agent takes give the panels. The others give lines, so no run is drawn twice.
    """

    def __init__(self, data: xr.DataArray, over: str) -> None:
        others: list[Hashable] = [axis for axis in _grid(data) if axis != over]
        self.over, self.dims = over, [axis for axis in others if axis not in ignorers(data)]
        self.count = math.prod(data.sizes[dim] for dim in self.dims)
        settings = [axis for axis in others if axis not in self.dims]
        self.data = thinned(data, settings, DISTINCT_LINES)
        self.shown_lines, self.lines = (
            run_count(x, {axis: x.sizes[axis] for axis in settings}) for x in (self.data, data)
        )

    def draw(self, axes: list[Axes]) -> list[str]:
        """Draws the first panels, and returns their titles."""
        shown = list(itertools.islice(cells(self.data, self.dims), len(axes)))
        for ax, cell in zip(axes, shown, strict=True):
            plot_curves(cell, ax) if self.over == "period" else plot_final(cell, self.over, ax)
        return [label_of(cell, self.dims) for cell in shown]

    @property
    def share_of_lines(self) -> str:
        return (
            f"{self.shown_lines} of {self.lines:,} lines" if self.shown_lines < self.lines else ""
        )


def _faceted(data: xr.DataArray, over: str) -> tuple[Figure, str]:
    """The figure, and a remark on what it leaves out."""
    plots = _Panels(data, over)
    count = min(plots.count, MOST_PANELS)
    figure, axes = panels(-(-count // _COLUMNS), min(count, _COLUMNS))
    allow_growth(figure)
    for ax, title in zip(axes, plots.draw(axes[:count]), strict=False):
        ax.set_title(literal(title), fontsize="medium")
    for ax in axes[count:]:
        ax.remove()
    remark = f" These are the first {count} of {plots.count:,} panels." * (count < plots.count)
    if plots.share_of_lines:
        remark += f" It has {plots.share_of_lines}, at evenly spread settings."
    return figure, remark


def figures(data: xr.DataArray) -> Iterator[tuple[str, str, Figure]]:
    """File names, captions and figures. An axis's name is the user's text, so files number them."""
    if "period" in data.dims:
        figure, remark = _faceted(data, "period")
        yield f"{data.name}", f"Mean {data.name}, with pointwise 95% intervals.{remark}", figure
    for number, axis in enumerate(_grid(data), 1):
        figure, remark = _faceted(data, axis)
        caption = f"Final {data.name} against {axis}, with 95% intervals.{remark}"
        yield f"{data.name}-axis{number}", caption, figure


def _bounded_prior(results: xr.Dataset, priors: Priors | None) -> Belief | None:
    """The prior of one point's results, if it is known and has bounds, as users' own may not."""
    if priors is None:
        return None
    prior = priors.of(runs(results)[0].job)
    try:
        regret_bounds(results, prior)
    except ValueError:
        return None
    return prior


def bound_figures(results: xr.Dataset, priors: Priors | None) -> Iterator[tuple[str, str, Figure]]:
    """As :func:`figures`, for regret and its ratios, if each agent has one run on each problem."""
    if not regret_name(results) or not {"agent", "period"} <= set(results.dims):
        return
    dims = _grid(results[quantities(results)[0]])
    if any(results.sizes[dim] > 1 for dim in dims if dim in design_of(results).settings):
        return
    shown = list(itertools.islice(cells(results[quantities(results)[0]], dims), _MOST_BOUNDED))
    places = [results.sel({dim: cell[dim] for dim in dims}) for cell in shown]
    bounded = [_bounded_prior(place, priors) for place in places]
    plots: dict[str, tuple[Callable[..., Axes], str]] = {}
    if any(bounded) or recorded_as(results, "certificate"):
        plots["regret-bounds"] = (
            # Panels share one legend, which has no room for each one's multiples.
            functools.partial(plot_regret, multiples=len(shown) == 1),
            "Regret beside its bounds. A dotted one is no guarantee.",
        )
    if recorded_as(results, "best_action_information"):
        plots["regret-ratio"] = plot_ratio, "The regret paid for each root of a nat."
    count = math.prod(results.sizes[dim] for dim in dims)
    remark = f" These are the first {len(shown)} of {count:,} panels." * (len(shown) < count)
    for name, (plot, caption) in plots.items():
        figure, axes = panels(1, len(shown))
        figure.set_figheight(_BOUNDED_INCHES)
        allow_growth(figure)
        for ax, place, prior in zip(axes, places, bounded, strict=True):
            plot(place, prior, ax).set_title(literal(label_of(place, dims)), fontsize="medium")
        yield name, caption + remark, figure


def _leading(results: xr.Dataset) -> list[str]:
    """Two quantities: one estimate of regret, and then information, if they were recorded."""
    best = regret_name(results)
    others = [name for name in quantities(results) if name not in ("regret", best)]
    return [*filter(None, [best]), *sorted(others, key=lambda x: x != "information")][:2]


def overview(
    experiments: Mapping[str, xr.Dataset], priors: Mapping[str, Priors | None] | None = None
) -> Figure:
    """A column for each experiment, and a row for each of two quantities. Regret has its floor."""
    rows = max(len(_leading(results)) for results in experiments.values())
    figure = blank_figure(rows, len(experiments))
    # Experiments have different agents, so each column is a subfigure with a legend of its own.
    columns = figure.subfigures(1, len(experiments), squeeze=False).flat
    for column, (title, results) in zip(columns, experiments.items(), strict=True):
        allow_growth(column)
        for ax, name in zip(add_panels(column, rows, 1), _leading(results), strict=False):
            plots = _Panels(results[name], next(iter(_grid(results[name])), "period"))
            known = (priors or {}).get(title)
            is_regret = name == regret_name(results) and plots.over == "period"
            if known and is_regret and (job := runs(results)[0].job).world_is_prior:
                draw_floor(ax, known.of(job), results["period"].values)
            (label,) = plots.draw([ax])
            lines = filter(None, [title, label and f"at {label}", plots.share_of_lines])
            ax.set_title(literal("\n".join(lines)), fontsize="medium", wrap=True)
    return figure
