"""Figure 1, computed exactly, and the two conjectures that it was drawn to support."""

# ruff: noqa: RUF001

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from scipy import special, stats

from itcb_jax.analysis.legends import legend
from itcb_jax.analysis.style import line_style
from itcb_jax.reproduce.claims import Claim, Measured
from itcb_jax.reproduce.panels import lettered_panels
from itcb_jax.reproduce.section import Exhibit, Section, Sizes
from itcb_jax.theory import conjecture_ratio, dirichlet_ceiling, symmetric_information

_CATEGORIES = [2, 3, 5, 10, 20, 50, 100, 200, 400, 800]
_MANY_CATEGORIES = [3000, 10_000, 100_000]
"""Too many to simulate, but they show where the curves of panel (a) straighten."""
_FIXED = 800
_MASS = 2.0


def _divergences(rng: np.random.Generator, categories: int, n: int, draws: int) -> np.ndarray:
    """KL(posterior || prior) in simulated experiments, by the textbook formula."""
    own = _MASS / categories
    counts = rng.multinomial(n, rng.dirichlet(np.full(categories, own), draws))
    experiments, seen = np.nonzero(counts)[0], counts[counts > 0]

    def term(prior: float, count: Any) -> Any:
        return (
            count * special.digamma(prior + count)
            - special.gammaln(prior + count)
            + special.gammaln(prior)
        )

    return np.bincount(experiments, term(own, seen)) - term(_MASS, n)


def _grid(sizes: Sizes, draws: int) -> pd.DataFrame:
    """Every panel's points. Monte Carlo checks those at the powers of ten."""
    rng, rows = np.random.default_rng(0), []
    powers = np.arange(1, np.log10(sizes.largest_n) + 1)
    between = np.geomspace(1, sizes.largest_n, 4 * len(powers) + 1).round()
    for categories in _CATEGORIES + _MANY_CATEGORIES:
        for n in np.unique(between if categories == _FIXED else 10**powers).astype(int):
            row = {"categories": categories, "n": n, "exact": symmetric_information(categories, n)}
            if n in 10**powers and categories in _CATEGORIES:
                samples = _divergences(rng, categories, n, draws)
                row |= {"monte_carlo": samples.mean(), "standard_error": stats.sem(samples)}
            rows.append(row)
    grid = pd.DataFrame(rows)
    return grid.assign(ceiling=dirichlet_ceiling(grid["categories"], _MASS, grid["n"]))


def _curve(ax: Axes, points: pd.DataFrame, over: str, index: int, label: str) -> None:
    style = line_style(index)
    ax.plot(points[over], points["exact"], label=label, **style)
    errors = 2 * points["standard_error"]
    ax.errorbar(points[over], points["monte_carlo"], errors, fmt="o", ms=3, color=style["color"])
    ax.set(xscale="log", ylabel=r"$I(p;\,s_1, \ldots, s_n)$ (nats)")


def _figure_one(grid: pd.DataFrame) -> Exhibit:
    figure, (left, right) = lettered_panels(1, 2)
    for index, (n, points) in enumerate(grid[grid["n"].isin(grid.dropna()["n"])].groupby("n")):
        _curve(left, points, "categories", index, f"$n = 10^{len(str(n)) - 1}$")
    fixed = grid[grid["categories"] == _FIXED]
    _curve(right, fixed, "n", 0, f"$N = {_FIXED}$")
    right.plot(
        fixed["n"], fixed["ceiling"], "--", color="0.35", linewidth=1.1, label="corrected bound"
    )
    for ax, axis in (left, "categories $N$"), (right, "observations $n$"):
        ax.set_xlabel(axis)
        legend(ax)
    caption = (
        "The paper's Figure 1, for α = 2/N. Lines are exact, and dots are Monte Carlo means with two "
        "standard errors. (a) becomes straight in log N, but (b) bends upward in log n."
    )
    return Exhibit("figure_1", caption, figure, grid)


def _ratio_rows(rows: list[tuple[int, float, float]]) -> pd.DataFrame:
    frame = pd.DataFrame(rows, columns=["categories", "n", "concentration"])
    return frame.assign(ratio=[conjecture_ratio(*row) for row in rows])


def _ratios(constant: float) -> Exhibit:
    figure, (left, right) = lettered_panels(1, 2)
    far = _ratio_rows([(_FIXED, 10.0**x, _MASS / _FIXED) for x in np.geomspace(1, 140, 12).round()])
    uniform = _ratio_rows([(count, 10**4, 1.0) for count in _CATEGORIES])
    sparse = _ratio_rows([(count, 10**4, _MASS / count) for count in _CATEGORIES])
    left.plot(
        np.log10(far["n"]), far["ratio"], label=rf"$\alpha = 2/N$, $N = {_FIXED}$", **line_style(0)
    )
    left.set_xlabel(r"$\log_{10} n$")
    for index, (points, label) in enumerate([(sparse, "2/N"), (uniform, "1")]):
        right.plot(
            points["categories"],
            points["ratio"],
            label=rf"$\alpha = {label}$, $n = 10^4$",
            **line_style(index),
        )
    right.set_xlabel("categories $N$")
    for ax in left, right:
        ax.axhline(
            constant, linestyle="--", color="0.35", linewidth=1.1, label="largest in Figure 1"
        )
        ax.set(xscale="log", ylabel=r"$I\,/\,(\log N\,\log n)$", ylim=0)
        legend(ax)
    caption = (
        "Conjecture 19 says that this ratio is bounded. It tends to (N − 1) / (2 log N) as n grows."
    )
    return Exhibit("conjecture_19", caption, figure, pd.concat([far, sparse, uniform]))


def _conjecture_19(grid: pd.DataFrame, constant: float) -> Iterator[Claim]:
    cases = {
        "α = 2/N, n = 1": (1, None),
        "α = 1, n = 10⁴": (10**4, 1),
        "α = 2/N, n = 10¹⁰⁰": (1e100, None),
    }
    gains, ceilings = list(grid["exact"]), list(grid["ceiling"])
    for case, (n, own) in cases.items():
        gains.append(symmetric_information(_FIXED, n, own))
        ceilings.append(dirichlet_ceiling(_FIXED, _FIXED * own if own else _MASS, n))
        statement, bound = (
            f"I ≤ c log N log n, for N = {_FIXED}, {case}",
            constant * np.log(_FIXED) * np.log(n),
        )
        yield Claim("Conjecture 19", statement, Measured(gains[-1]), "≤", bound, should_hold=False)
    statement = "I ≤ ᾱ H (log(1 + N/ᾱ) + H/4), with H = ψ(ᾱ + n) − ψ(ᾱ), in all of these cases"
    yield Claim(
        "Conjecture 19, corrected", statement, Measured(np.array(gains)), "≤", np.array(ceilings)
    )


def _pair_information(states: int, visits: int, concentration: float | None) -> float:
    """Exact, for random actions at a horizon of 1: a pair's visits are then binomial."""
    pairs = 2 * states
    counts = stats.binom(visits * pairs, 1 / pairs)
    likely = np.arange(counts.ppf(1e-6), counts.isf(1e-6) + 1)
    gains = [
        symmetric_information(states, n, concentration) + symmetric_information(2, n)
        for n in likely
    ]
    return float(counts.pmf(likely) @ gains)


def _conjecture_18(constant: float) -> Iterator[Claim]:
    rise = 2 * (symmetric_information(2, 1e100) - symmetric_information(2, 1e50)) / np.log(1e50)
    statement = (
        "I = O(S A), literally: a pair's information levels off, so its slope in log T tends to 0"
    )
    yield Claim("Conjecture 18", statement, Measured(rise), "≤", 0, should_hold=False)
    states, visits = 1250, 4000
    bound = constant * np.log(2 * states) * np.log(2 * states * visits)
    for prior, own in ("2/S", None), ("1", 1.0):
        statement = (
            f"I / (S A) ≤ c log 2S log T, for α = {prior}, with S = {states}, A = 2, τ = 1, T = 10⁷ "
            "and random actions"
        )
        gained = Measured(_pair_information(states, visits, own))
        yield Claim(
            "Conjecture 18, up to logarithms", statement, gained, "≤", bound, should_hold=not own
        )


def check_conjectures(sizes: Sizes) -> Section:
    draws = sizes.draws // 10
    grid = _grid(sizes, draws)
    several, simulated = grid[grid["n"] >= 10], grid.dropna()
    constant = max(several["exact"] / np.log(several["categories"]) / np.log(several["n"]))
    estimate = Measured(
        simulated["monte_carlo"].to_numpy(), simulated["standard_error"].to_numpy(), draws
    )
    statement = "Monte Carlo agrees with the exact values, in both panels"
    claims = [
        Claim("Figure 1", statement, estimate, "=", simulated["exact"].to_numpy()),
        *_conjecture_19(grid, constant),
        *_conjecture_18(constant),
    ]
    text = (
        f"The conjectures leave their constant open. These rows take c = {constant:.2f}, the least that "
        "fits Figure 1 from n = 10 on. Any larger c fails too, further out, since the ratio is unbounded."
    )
    shown = simulated[simulated["categories"].isin([2, 10, 100, _FIXED])]
    table = shown.pivot(index="categories", columns="n", values="exact").map("{:.3f}".format)
    table = table.rename(columns="n = {:,}".format).rename_axis("N").reset_index()
    exhibits = [_figure_one(grid), _ratios(constant)]
    return Section("Figure 1 and the conjectures", text, claims, exhibits, table)
