"""Equation 1, the propositions, the ceilings and the sets' coverage, on one problem's sweep."""

# ruff: noqa: RUF001

from collections.abc import Iterator
from typing import Any

import numpy as np
import xarray as xr

from itcb_jax.analysis import bound_plots
from itcb_jax.analysis.legends import legend
from itcb_jax.analysis.style import line_style
from itcb_jax.capabilities import TRANSITION_ROWS
from itcb_jax.reproduce.claims import Claim, Measured, mean_of, share_of
from itcb_jax.reproduce.panels import lettered_panels
from itcb_jax.reproduce.problems import COVERAGE_DELTA, EQUATION, Problem
from itcb_jax.reproduce.section import Exhibit, Section, summary_rows
from itcb_jax.theory import information_ceiling, regret_bound

EQUATION_STATEMENT = "After every history, expected regret over Γ√I + ε is at most 1"


def _by_seed(data: xr.DataArray) -> Any:
    return data.transpose("seed", ...).values


def sides_ratio(sides: Any, draws: int, prefix: str = "equation_") -> Measured:
    """The left side of Equation 1 over the right, for each history."""
    regret, error, bound = (
        np.asarray(sides[prefix + x], float) for x in ("regret", "error", "bound")
    )
    return Measured(regret / bound, error / bound, draws)


def _regret_claims(problem: Problem, results: xr.Dataset) -> Iterator[Claim]:
    vacuous = results["equation_bound"].values >= regret_bound(problem.prior, 1).trivial
    yield Claim(
        "Equation 1", EQUATION_STATEMENT, sides_ratio(results, EQUATION.draws), "≤", 1, vacuous
    )
    final = results.isel(period=[-1])
    for agent, bound in bound_plots.regret_bounds(final, problem.prior).items():
        regret = mean_of(_by_seed(final["regret"].sel(agent=agent)))
        statement = f"{agent}: regret is at most Γ√(L I) + Σε, with the measured information"
        yield Claim(bound.name, statement, regret, "≤", bound.value, bound.vacuous)


def _information_claims(problem: Problem, results: xr.Dataset) -> Iterator[Claim]:
    gained = mean_of(_by_seed(results["information"].isel(period=-1)))
    forms: Any = (
        ("paper", "sharp", "mass")
        if TRANSITION_ROWS.is_offered_by(problem.prior)
        else ("paper", "sharp")
    )
    for form in forms:
        ceiling = information_ceiling(problem.prior, problem.periods, form)
        yield Claim(ceiling.name, "Information is at most the ceiling", gained, "≤", ceiling.value)
    yield Claim(
        "Lemma 9" if TRANSITION_ROWS.is_offered_by(problem.prior) else "Lemma 1",
        "The steps' information adds up to the whole: their sum less KL(posterior ‖ prior) is 0",
        mean_of(_by_seed(results["information"] - results["divergence"]), rounding=1e-5),
        "=",
        0,
    )


def _coverage_claims(problem: Problem, results: xr.Dataset) -> Iterator[Claim]:
    target, vacuous = 1 - COVERAGE_DELTA / 2, False
    if "transition_width" in results:
        narrowest = np.minimum(results["width"], results["transition_width"])
        vacuous = _by_seed(narrowest).min(0) >= 1 - 1e-6  # type: ignore[arg-type]
    statement = f"The set holds the world with probability 1 − δ/2, at δ = {COVERAGE_DELTA}"
    covered, shrunk = (share_of(_by_seed(results[x])) for x in ("coverage", "shrunk_coverage"))
    yield Claim(problem.set_source, statement, covered, "≥", target, vacuous)
    statement = f"So does the set shrunk to {problem.shrinkage:g} of its width"
    yield Claim("Control", statement, shrunk, "≥", target, should_hold=False)


def _exhibit(problem: Problem, results: xr.Dataset) -> Exhibit:
    figure, axes = lettered_panels(2, 2)
    bound_plots.plot_regret(results, problem.prior, axes[0])
    bound_plots.plot_information(results, problem.prior, axes[1])
    bound_plots.plot_ratio(results, problem.prior, axes[2])
    bound_plots.plot_coverage(results, problem.prior, axes[3])
    shrunk = results["shrunk_coverage"].isel(agent=0).mean("seed", skipna=False)
    label = f"Thompson, width × {problem.shrinkage:g}"
    axes[3].plot(results["period"], shrunk, label=label, **line_style(2))
    axes[3].set_ylim(-0.03, 1.03)
    legend(axes[3])
    caption = (
        "(a) Regret, and each agent's bound with its measured information. (b) Information and its "
        "ceilings. (c) One period's regret over the root of its information, and the most that "
        f"Equation 1 allows. (d) Coverage at δ = {COVERAGE_DELTA}. Bands are pointwise 95% intervals."
    )
    data, bounds = summary_rows(results), bound_plots.regret_bounds(results, problem.prior)
    limits = {
        "regret": [bound.value for bound in bounds.values()],
        "information": [information_ceiling(problem.prior, results["period"].values).value]
        * len(bounds),
    }
    for quantity, values in limits.items():
        data.loc[data["quantity"] == quantity, "bound"] = np.ravel(values)
    return Exhibit(problem.name, caption, figure, data)


def check_problem(problem: Problem, results: xr.Dataset) -> Section:
    parts = _regret_claims, _information_claims, _coverage_claims
    return Section(
        problem.title,
        f"{problem.seeds:,} seeds of L = {problem.periods:,} periods, with δ = 1/L: {problem.description}.",
        [claim for part in parts for claim in part(problem, results)],
        [_exhibit(problem, results)],
    )
