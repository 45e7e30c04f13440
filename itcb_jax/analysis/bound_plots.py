"""Results beside the paper's bounds. A bound whose assumptions fail is dotted, and says so."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from scipy import stats

from itcb_jax.analysis.choices import chosen_axes
from itcb_jax.analysis.legends import KEY_COLOUR, add_key, is_inside, legend
from itcb_jax.analysis.plots import axes_or_new, mark_non_finite, name_of, plot_curves
from itcb_jax.analysis.provenance import Run, runs
from itcb_jax.analysis.statistics import summarise, was_run
from itcb_jax.analysis.style import band_style, line_style, literal
from itcb_jax.protocols import Belief
from itcb_jax.theory import Bound, information_ceiling, regret_bound


def _mean(data: xr.DataArray) -> Any:
    return summarise(data)["mean"].values


def _beside(
    ax: Axes, periods: Any, bound: Bound, colour: str = KEY_COLOUR, dashes: Any = "--"
) -> None:
    """Draw a bound. Lines of one name share a grey entry in the legend."""
    label = bound.name if bound.guaranteed else f"{bound.name} (no guarantee)"
    style: dict[str, Any] = {"linestyle": dashes if bound.guaranteed else ":", "linewidth": 1.1}
    ax.plot(periods, np.broadcast_to(bound.value, periods.shape), color=colour, **style)
    add_key(ax, label, **style)


def _finished(ax: Axes, quantity: str, scale: str = "log") -> Axes:
    ax.set(xlabel="period", ylabel=quantity, xscale="log", yscale=scale)
    legend(ax)
    return ax


def _with_room_below(ax: Axes) -> Axes:
    """Curves and bounds fill a logarithmic plot, so extend it downward for the legend."""
    if is_inside(ax):
        (bottom, top), entries = ax.get_ylim(), len(ax.get_legend_handles_labels()[1])
        ax.set_ylim(bottom * (bottom / top) ** min(0.09 * entries, 1), top)
    return ax


def _regret_bound(run: Run, prior: Belief, delta: float | None = None) -> Bound:
    measured = _mean(run.results["information"]) if "information" in run.results else None
    if measured is not None and not np.isfinite(measured).all():
        measured = None
    bound = regret_bound(prior, run.periods, measured, delta=delta or run.delta(), agent=run.agent)
    bound = dataclasses.replace(bound, caveats=(*bound.caveats, *run.own_prior_faults))
    return run.qualified(bound, prior)


def regret_bounds(results: xr.Dataset, prior: Belief) -> dict[str, Bound]:
    """Each agent's bound at the recorded periods, with every caveat that the results reveal.

    It uses the measured information if that was recorded and is finite, and the ceiling otherwise.
    """
    return {run.job.agent: _regret_bound(run, prior) for run in runs(results)}


def plot_regret(
    results: xr.Dataset, prior: Belief, ax: Axes | None = None, level: float = 0.95
) -> Axes:
    """Mean regret with t intervals, beside each agent's :func:`regret_bounds` and the trivial bound."""
    found = runs(results, "regret")
    bounds = [_regret_bound(run, prior) for run in found]
    ax = plot_curves(results["regret"], ax, level)
    for index, (run, bound) in enumerate(zip(found, bounds, strict=True)):
        _beside(ax, run.periods, bound, line_style(index, len(found))["color"])
    if np.isfinite(bound.trivial).all():
        _beside(
            ax, run.periods, run.qualified(Bound("trivial bound", bound.trivial), prior), dashes="-"
        )
    return _with_room_below(_finished(ax, "regret"))


def plot_information(
    results: xr.Dataset, prior: Belief, ax: Axes | None = None, level: float = 0.95
) -> Axes:
    """Mean information with t intervals, beside the paper's ceiling and its sharper form."""
    run = runs(results, "information")[0]
    paper, sharp = (information_ceiling(prior, run.periods, form) for form in ("paper", "sharp"))
    ax = plot_curves(results["information"], ax, level)
    _beside(ax, run.periods, run.qualified(paper, prior))
    _beside(ax, run.periods, run.qualified(sharp, prior), dashes="-.")
    return _finished(ax, "information (nats)")


def _over_root(regret: xr.DataArray, information: xr.DataArray) -> xr.DataArray:
    """Values whose mean is mean(regret) / sqrt(mean(information)), with the delta method's spread."""
    top, bottom = (summarise(data)["mean"] for data in (regret, information))
    # An infinite mean has no spread, and must stay infinite.
    spread = (top * (information - bottom) / (2 * bottom)).where(np.isfinite(top + bottom), 0)
    ratio = (regret - spread) / bottom**0.5
    # Before anything is learned there is no ratio, which is no fault of a seed.
    return ratio.assign_coords(finished=was_run(regret) & ~(bottom.variable <= 0))


def plot_ratio(
    results: xr.Dataset, prior: Belief, ax: Axes | None = None, level: float = 0.95
) -> Axes:
    """The regret paid for each root of a nat, beside the most that the paper allows.

    If ``"equation"`` was recorded, it is one period's regret over the root of its information.
    Otherwise it is the total regret over sqrt(L I). The bound is Gamma plus epsilon's share.
    """
    per_period = isinstance(results, xr.Dataset) and "equation_bound" in results
    found = runs(results) if per_period else runs(results, "regret", "information")
    ratios, limits = [], []
    for run in found:
        data, bound = run.results, _regret_bound(run, prior, run.delta("equation"))
        if per_period:
            regret, information = data["equation_regret"], data["equation_information"]
            bound = Bound("Equation 1", _mean(data["equation_bound"]), bound.caveats)
        else:
            regret, information = data["regret"], data["information"] * data["period"]
        root = np.sqrt(_mean(information))
        ratios.append(_over_root(regret, information))
        limits.append(
            Bound(bound.name, bound.value / np.where(root > 0, root, np.nan), bound.caveats)
        )
    own = [x for x in ("finished", *chosen_axes(results)) if x in ratios[0].coords]
    ax = plot_curves(xr.concat(ratios, "agent", coords=own, compat="override"), ax, level)
    for index, (run, limit) in enumerate(zip(found, limits, strict=True)):
        _beside(ax, run.periods, limit, line_style(index, len(found))["color"])
    label = (
        r"$E_\ell[\Delta_\ell]\,/\,\sqrt{I_\ell}$" if per_period else r"regret$\,/\,\sqrt{L\,I}$"
    )
    return _with_room_below(_finished(ax, label))


def proportion_interval(successes: Any, trials: Any, tail: float) -> Sequence[Any]:
    """Clopper and Pearson's exact interval, which misses on each side with chance ``tail`` at most."""
    failures = trials - successes
    low = stats.beta.ppf(tail, np.maximum(successes, 1), failures + 1)
    high = stats.beta.isf(tail, successes + 1, np.maximum(failures, 1))
    return np.where(successes > 0, low, 0), np.where(failures > 0, high, 1)


def plot_coverage(
    results: xr.Dataset,
    prior: Belief,
    ax: Axes | None = None,
    level: float = 0.95,
    *,
    quantity: str = "coverage",
) -> Axes:
    """The share of seeds whose set holds their world, with exact intervals, beside 1 - delta / 2.

    ``quantity`` is the name that the coverage was recorded under.
    """
    found = runs(results, quantity)
    summaries = [summarise(run.results[quantity], level) for run in found]
    ax = axes_or_new(ax)
    for index, (run, summary) in enumerate(zip(found, summaries, strict=True)):
        style = line_style(index, len(found))
        share, seeds = summary["mean"].values, summary["seeds"].values
        edges = proportion_interval(np.round(share * seeds), seeds, (1 - level) / 2)
        ax.plot(run.periods, share, label=literal(name_of(run.results)), **style)
        ax.fill_between(run.periods, *edges, **band_style(style["color"], len(found)))
        mark_non_finite(ax, run.periods, summary, style["color"])
    for run in found:
        target = Bound(
            r"$1 - \delta/2$", 1 - run.delta(quantity) / 2, _set_faults(run, prior, quantity)
        )
        _beside(ax, run.periods, run.qualified(target, prior))
    return _finished(ax, "coverage", "linear")


def _set_faults(run: Run, prior: Belief, quantity: str) -> tuple[str, ...]:
    _, construction, scale = run.set_settings(quantity)
    broken = prior.broken_assumptions() if construction == "information" else []
    return *broken, *(["The set is shrunk"] if scale < 1 else [])
