"""The figures of a report and of the command. However large the grid, they draw a bounded part."""

import itertools
import math
from collections.abc import Hashable, Iterator, Mapping
from typing import Any

import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from itcb_jax.analysis.design import is_regret, quantities, regret_name
from itcb_jax.analysis.distributions import plot_distribution
from itcb_jax.analysis.floors import draw_floor
from itcb_jax.analysis.legends import allow_growth
from itcb_jax.analysis.plots import cells, label_of, plot_curves, plot_final
from itcb_jax.analysis.priors import Priors
from itcb_jax.analysis.repeats import ignorers, run_count, thinned
from itcb_jax.analysis.style import DISTINCT_LINES, add_panels, blank_figure, literal, panels

MOST_PANELS = 12
_COLUMNS = 3


def grid_of(data: xr.DataArray) -> list[Any]:
    return [dim for dim in data.dims if dim not in ("agent", "seed", "period")]


class _Panels:
    """A quantity against ``over``, which is the period, the seed or an axis of the grid.

    Axes that every agent takes give the panels. The others give lines, so no run is drawn twice.
    """

    def __init__(self, data: xr.DataArray, over: str) -> None:
        others: list[Hashable] = [axis for axis in grid_of(data) if axis != over]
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
            if self.over == "period":
                plot_curves(cell, ax)
            elif self.over == "seed":
                plot_distribution(cell, ax)
            else:
                plot_final(cell, self.over, ax)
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
    if data.name == "regret":
        figure, remark = _faceted(data, "seed")
        yield "regret-distribution", f"The distribution of final regret.{remark}", figure
    for number, axis in enumerate(grid_of(data), 1):
        figure, remark = _faceted(data, axis)
        caption = f"Final {data.name} against {axis}, with 95% intervals.{remark}"
        yield f"{data.name}-axis{number}", caption, figure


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
            plots = _Panels(results[name], next(iter(grid_of(results[name])), "period"))
            known = (priors or {}).get(title)
            is_curve = is_regret(results, name) and plots.over == "period"
            if known and is_curve and (job := known.design.manifest.jobs[0]).world_is_prior:
                draw_floor(ax, known.of(job), results["period"].values)
            (label,) = plots.draw([ax])
            lines = filter(None, [title, label and f"at {label}", plots.share_of_lines])
            ax.set_title(literal("\n".join(lines)), fontsize="medium", wrap=True)
    return figure
