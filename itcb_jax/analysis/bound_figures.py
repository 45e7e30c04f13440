"""A report's figures of regret beside its bounds, for a few of its problems."""

import itertools
import math
from collections.abc import Callable, Iterator

import xarray as xr
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from itcb_jax.analysis.bound_plots import plot_ratio, plot_regret, regret_bounds
from itcb_jax.analysis.design import design_of, quantities, recorded_as, regret_name
from itcb_jax.analysis.figures import grid_of
from itcb_jax.analysis.legends import allow_growth
from itcb_jax.analysis.plots import cells, label_of
from itcb_jax.analysis.priors import Priors
from itcb_jax.analysis.provenance import runs
from itcb_jax.analysis.style import literal, panels
from itcb_jax.protocols import Belief

_MOST_BOUNDED = 3
_BOUNDED_INCHES = 3.8


def _with_plain_ticks(ax: Axes) -> None:
    """Typeset powers of ten, and minor ticks, are most of what a logarithmic plot costs to draw."""
    for axis in ax.xaxis, ax.yaxis:
        low, high = axis.get_view_interval()
        if high > 3 * low:
            axis.set_major_locator(ticker.LogLocator(subs=[1] if high > 100 * low else [1, 2, 5]))
            axis.set_major_formatter("{x:g}")
            axis.set_minor_locator(ticker.NullLocator())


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
    """As ``figures``, for regret and its ratios, if no agent has several settings."""
    if not regret_name(results) or not {"agent", "period"} <= set(results.dims):
        return
    dims = grid_of(results[quantities(results)[0]])
    if any(results.sizes[dim] > 1 for dim in dims if dim in design_of(results).settings):
        return
    shown = list(itertools.islice(cells(results[quantities(results)[0]], dims), _MOST_BOUNDED))
    places = [results.sel({dim: cell[dim] for dim in dims}) for cell in shown]
    try:
        for place in places:
            runs(place)
    except ValueError:
        return  # Renamed or added agents have no known settings.
    bounded = [_bounded_prior(place, priors) for place in places]
    plots: dict[str, tuple[Callable[..., Axes], str]] = {}
    if any(bounded) or recorded_as(results, "certificate"):
        plots["regret-bounds"] = (
            plot_regret,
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
            _with_plain_ticks(plot(place, prior, ax))
            ax.set_title(literal(label_of(place, dims)), fontsize="medium")
        yield name, caption + remark, figure
