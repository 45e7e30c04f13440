"""Results beside the paper's bounds. A bound whose assumptions fail is dotted, and says so."""

import contextlib
import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from itcb_jax.agents.thompson import Thompson
from itcb_jax.analysis.adjustment import with_estimates
from itcb_jax.analysis.best_action import best_action_limit
from itcb_jax.analysis.choices import chosen_axes
from itcb_jax.analysis.design import is_regret, recorded_as, regret_name
from itcb_jax.analysis.floors import draw_floor, write_multiples
from itcb_jax.analysis.legends import KEY_COLOUR, add_key, is_inside, legend
from itcb_jax.analysis.plots import axes_or_new, mark_non_finite, name_of, plot_curves
from itcb_jax.analysis.priors import known_priors
from itcb_jax.analysis.provenance import Run, runs
from itcb_jax.analysis.solving import share_interval
from itcb_jax.analysis.statistics import summarise, was_run
from itcb_jax.analysis.style import band_style, line_style, literal, spread_on_log_axis
from itcb_jax.capabilities import GUARANTEE
from itcb_jax.protocols import Belief, UnsupportedError
from itcb_jax.theory import Bound, information_ceiling, regret_bound, thompson_bound

_CERTIFICATE: dict[str, Any] = {"linewidth": 0.8, "marker": "v", "markersize": 4}
_BEST: dict[str, Any] = {"linewidth": 1.0, "marker": "o", "markersize": 4, "fillstyle": "none"}
_WHOLE_RATIO = r"regret$\,/\,\sqrt{L\,I}$"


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


def _bound_of(run: Run, prior: Belief, formula: Callable[..., Bound], **settings: Any) -> Bound:
    measured = _mean(run.results["information"]) if "information" in run.results else None
    if measured is not None and not np.isfinite(measured).all():
        measured = None
    bound = formula(prior, run.periods, measured, agent=run.agent, **settings)
    bound = dataclasses.replace(bound, caveats=(*bound.caveats, *run.own_prior_faults))
    return run.qualified(bound, prior)


def _regret_bound(run: Run, prior: Belief, delta: float | None = None) -> Bound:
    return _bound_of(run, prior, regret_bound, delta=delta or run.delta())


def regret_bounds(results: xr.Dataset, prior: Belief) -> dict[str, Bound]:
    """Each agent's bound at the recorded periods, with every caveat that the results reveal.

    It uses the measured information if that was recorded and is finite, and the ceiling otherwise.
    """
    return {run.job.agent: _regret_bound(run, prior) for run in runs(results)}


def _with_best_regret(results: xr.Dataset, prior: Belief | None) -> tuple[xr.Dataset, str]:
    """The results, and the name of their best estimate of regret."""
    runs(results)  # It refuses a grid before any work is done.
    priors = None if prior is None else known_priors(results, prior)
    return with_estimates(results, priors), regret_name(results) or "regret"


def plot_regret(
    results: xr.Dataset, prior: Belief | None, ax: Axes | None = None, level: float = 0.95
) -> Axes:
    """Mean regret with its intervals, beside all that bounds it from above and below.

    Above are each agent's :func:`regret_bounds`, Thompson sampling's bound without delta, the
    trivial bound, and the certificate if it was recorded. Below is any floor, with each agent's
    final regret as a multiple of it.

    If ``"adjusted_regret"`` was recorded, the curves are :func:`bayesian_regret`. With None for
    the prior, only the certificate stands beside them.
    """
    results, name = _with_best_regret(results, prior)
    found, certificate = runs(results, name), recorded_as(results, "certificate")
    ax = plot_curves(results[name], ax, level)
    colours = [line_style(index, len(found))["color"] for index in range(len(found))]
    if prior is not None and (GUARANTEE.is_offered_by(prior) or not certificate):
        _draw_bounds(ax, found, prior, colours)
    if certificate:
        for run, colour in zip(found, colours, strict=True):
            summary = summarise(run.results[certificate], level)
            _draw_marked(ax, summary, colour, len(found), **_CERTIFICATE)
        add_key(ax, "certificate", **_CERTIFICATE)
    has_floor = prior is not None and found[0].qualified(Bound("floor", 0), prior).guaranteed
    if prior is not None and has_floor and is_regret(results, name):
        draw_floor(ax, prior, found[0].periods)
        finals = [summarise(run.results[name].isel(period=-1), level) for run in found]
        write_multiples(ax, prior, int(found[0].periods[-1]), finals)
    return _with_room_below(_finished(ax, "regret"))


def _draw_marked(ax: Axes, summary: xr.Dataset, colour: str, count: int, **style: Any) -> None:
    """A second curve of an agent's, which its markers tell from the first."""
    periods = summary["period"].values
    ax.plot(
        periods, summary["mean"], color=colour, markevery=spread_on_log_axis(periods, 8), **style
    )
    ax.fill_between(periods, summary["low"], summary["high"], **band_style(colour, count))


def _draw_bounds(ax: Axes, found: list[Run], prior: Belief, colours: list[str]) -> None:
    for run, colour in zip(found, colours, strict=True):
        _beside(ax, run.periods, bound := _regret_bound(run, prior), colour)
        if type(run.agent) is Thompson:
            with contextlib.suppress(UnsupportedError):
                sharper = _bound_of(run, prior, thompson_bound)
                if sharper.guaranteed:
                    _beside(ax, run.periods, Bound("bound without δ", sharper.value), colour, "-.")
    if np.isfinite(bound.trivial).all():
        trivial = run.qualified(Bound("trivial bound", bound.trivial), prior)
        _beside(ax, run.periods, trivial, dashes="-")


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


def _draw_ratios(ax: Axes, ratios: list[xr.DataArray], results: xr.Dataset, level: float) -> None:
    own = [x for x in ("finished", *chosen_axes(results)) if x in ratios[0].coords]
    plot_curves(xr.concat(ratios, "agent", coords=own, compat="override"), ax, level)


def _draw_parameter_ratios(
    ax: Axes, results: xr.Dataset, prior: Belief | None, level: float
) -> str:
    """Returns the quantity's label."""
    per_period, name = "equation_bound" in results, regret_name(results) or "regret"
    found = runs(results) if per_period else runs(results, name, "information")
    ratios, limits = [], []
    for run in found:
        data = run.results
        if per_period:
            regret, information = data["equation_regret"], data["equation_information"]
        else:
            regret, information = data[name], data["information"] * data["period"]
        ratios.append(_over_root(regret, information))
        if prior is not None:
            bound = _regret_bound(run, prior, run.delta("equation"))
            if per_period:
                bound = Bound("Equation 1", _mean(data["equation_bound"]), bound.caveats)
            root = np.sqrt(_mean(information))
            limit = bound.value / np.where(root > 0, root, np.nan)
            limits.append(Bound(bound.name, limit, bound.caveats))
    _draw_ratios(ax, ratios, results, level)
    for index, limit in enumerate(limits):
        _beside(ax, found[index].periods, limit, line_style(index, len(found))["color"])
    return r"$E_\ell[\Delta_\ell]\,/\,\sqrt{I_\ell}$" if per_period else _WHOLE_RATIO


def _draw_best_action_ratios(
    ax: Axes, results: xr.Dataset, prior: Belief | None, level: float, quantity: str, is_named: bool
) -> None:
    name = regret_name(results) or "regret"
    found = runs(results, name)
    for index, run in enumerate(found):
        data, colour = run.results, line_style(index, len(found))["color"]
        summary = summarise(_over_root(data[name], data[quantity] * data["period"]), level)
        # Each agent's colour needs one entry in the legend.
        label = None if is_named else literal(name_of(data))
        _draw_marked(ax, summary, colour, len(found), label=label, **_BEST)
        if type(run.agent) is Thompson and prior is not None and (most := best_action_limit(prior)):
            limit = Bound("Russo and Van Roy's bound", most**0.5, tuple(run.own_prior_faults))
            _beside(ax, run.periods, run.qualified(limit, prior), colour, "-.")
    add_key(ax, f"{_WHOLE_RATIO}, about the best action", **_BEST)


def plot_ratio(
    results: xr.Dataset, prior: Belief | None, ax: Axes | None = None, level: float = 0.95
) -> Axes:
    """The regret paid for each root of a nat, beside the most that the paper allows.

    If ``"equation"`` was recorded, it is one period's regret over the root of its information.
    Otherwise it is the total regret over sqrt(L I). The bound is Gamma plus epsilon's share.

    That information is about theta. If ``"best_action_information"`` was recorded, the same total
    ratio is drawn for it: the root of Russo and Van Roy's, beside their bound for Thompson
    sampling. With None for the prior, no bounds are drawn.
    """
    results = _with_best_regret(results, prior)[0]
    best_action, label = recorded_as(results, "best_action_information"), _WHOLE_RATIO
    has_own = "equation_bound" in results or "information" in results or not best_action
    ax = axes_or_new(ax)
    if has_own:
        is_bounded = prior is not None and (GUARANTEE.is_offered_by(prior) or not best_action)
        label = _draw_parameter_ratios(ax, results, prior if is_bounded else None, level)
    if best_action:
        if has_own:
            add_key(ax, rf"{label}, about $\theta$", linewidth=1.5)
            label = "regret for a root of a nat"
        _draw_best_action_ratios(ax, results, prior, level, best_action, has_own)
    return _with_room_below(_finished(ax, label))


def proportion_interval(successes: Any, trials: Any, tail: float) -> Sequence[Any]:
    """Clopper and Pearson's exact interval, which misses on each side with chance ``tail`` at most."""
    return share_interval(successes, successes, trials, tail)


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
