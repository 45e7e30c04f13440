"""Bayesian regret from above and below, and the estimators of it and of the best action's entropy."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from itcb_jax.agents.thompson import thompson
from itcb_jax.analysis.adjustment import bayesian_regret, controlled_regret
from itcb_jax.analysis.bound_plots import plot_regret
from itcb_jax.models.bernoulli.bandit import bernoulli_bandit
from itcb_jax.reproduce.beyond_problems import ARMS, OURS, PERIODS, THEIRS, Contest
from itcb_jax.reproduce.claims import Claim, Measured, mean_of, ratio_of, share_of
from itcb_jax.reproduce.panels import lettered_panels
from itcb_jax.reproduce.section import Exhibit, Section, Sizes, summary_rows
from itcb_jax.sweeps.sweep import sweep
from itcb_jax.theory import optimal_regret, regret_floor, thompson_bound

_BOTH = [THEIRS, OURS]
_SCORED = "bernoulli", "linear", "tabular"
_GROUP = 256


def _control(claim: Claim, statement: str, **changes: Any) -> Claim:
    return claim._replace(source="Control", statement=statement, should_hold=False, **changes)


def _over_regret(contest: Contest, quantity: str, agent: str | list[str]) -> Measured:
    return ratio_of(contest.final(quantity, agent), contest.final("regret", agent))


def _upper_claims(found: dict[str, Contest]) -> Iterator[Claim]:
    for contest in (found[name] for name in _SCORED):
        statement = f"Each agent's certificate over its regret, on {contest.title}"
        ratio = _over_regret(contest, "certificate", _BOTH)
        yield (claim := Claim("Certificate, new", statement, ratio, "≥", 1))
    plugged = _over_regret(found["bernoulli"], "plugged", _BOTH)
    yield _control(claim, "The same with the posterior mean for the truth", measured=plugged)
    for name, most in ("linear", 1.5), ("tabular", 10):
        statement = f"Thompson's certificate over its regret, on {found[name].title}"
        ratio = _over_regret(found[name], "certificate", THEIRS)
        yield Claim("Certificate, new", statement, ratio, "≤", most)
    linear = found["linear"]
    bound = thompson_bound(linear.prior, PERIODS, linear.final("information", THEIRS).mean())
    statement, regret = f"Thompson's regret, on {linear.title}", linear.final("regret", THEIRS)
    yield (claim := Claim("The bound without δ", statement, mean_of(regret), "≤", bound.value))
    yield _control(claim, "The same, against a tenth of the bound", bound=bound.value / 10)


def _floor_claims(found: dict[str, Contest]) -> Iterator[Claim]:
    pair, lengths = bernoulli_bandit(2), [2, 20, 100]
    floor, least = (f(pair, lengths).value for f in (regret_floor, optimal_regret))
    statement = "The floor against the exact optimum, for two Bernoulli arms"
    yield Claim("Floor, new", statement, Measured(floor), "≤", least)
    for contest in found["gaussian"], found["bernoulli"]:
        regret, floor = contest.final("regret", _BOTH), regret_floor(contest.prior, PERIODS).value
        statement = f"Each agent's regret against the floor, on {contest.title}"
        yield (claim := Claim("Floor, new", statement, mean_of(regret), "≥", floor))
    yield _control(claim, "The same, against twice the floor", bound=2 * floor)


def _adjustment_claims(found: dict[str, Contest]) -> Iterator[Claim]:
    source = "Adjusted regret, new"
    for contest in (found[name] for name in _SCORED):
        adjusted = controlled_regret(contest.results.isel(period=[-1]), contest.prior)
        ours = adjusted.sel(agent=_BOTH).squeeze("period").transpose("seed", ...).values
        plain = contest.final("regret", _BOTH)
        statement = f"Its mean over the plain one, on {contest.title}"
        yield (claim := Claim(source, statement, ratio_of(ours, plain), "=", 1))
        gain = ratio_of(*(np.square(x[:, 0] - x[:, 0].mean()) for x in (plain, ours)))
        yield Claim(source, f"The fall in Thompson's variance, on {contest.title}", gain, "≥", 4)
    plugged = _over_regret(found["bernoulli"], "plugged", _BOTH)
    yield _control(
        claim, "The mean when actions are scored in the posterior mean", measured=plugged
    )


def _coverage_claims(sizes: Sizes) -> Iterator[Claim]:
    prior, repeats = bernoulli_bandit(ARMS), sizes.seeds // 4
    results = sweep(prior, thompson(), 100, _GROUP * repeats, record="adjusted_regret", at=[100])
    truth = bayesian_regret(results, prior)["mean"].item()

    def coverage(level: float) -> Measured:
        groups = (results.isel(seed=slice(first, None, repeats)) for first in range(repeats))
        intervals = (bayesian_regret(group, prior, level=level) for group in groups)
        return share_of([x["low"].item() <= truth <= x["high"].item() for x in intervals])

    statement = f"The coverage of 95% intervals from {_GROUP} seeds"
    yield (claim := Claim("Adjusted regret, new", statement, coverage(0.95), "≥", 0.94))
    yield _control(claim, "The same of 30% intervals", measured=coverage(0.3))


def _best_action_claims(arms: Contest) -> Iterator[Claim]:
    source = "Russo and Van Roy"
    about_best = arms.final("best_action_information", _BOTH)
    statement = "Information about the best action, against its entropy"
    yield (claim := Claim(source, statement, mean_of(about_best), "≤", math.log(ARMS)))
    about_all = mean_of(arms.final("information", _BOTH))
    yield _control(claim, "The same of information about θ", measured=about_all)
    bound = math.sqrt(ARMS / 2 * PERIODS * about_best[:, 0].mean())
    statement = "Thompson's regret, against √(arms L I / 2) for that information"
    yield Claim(source, statement, mean_of(arms.final("regret", THEIRS)), "≤", bound)


def _exhibit(found: dict[str, Contest]) -> Exhibit:
    (figure, axes), rows = lettered_panels(2, 2), {}
    for ax, name in zip(axes, ("gaussian", *_SCORED), strict=True):
        results = found[name].results.sel(agent=_BOTH)
        plot_regret(results, found[name].prior, ax)
        rows[name] = summary_rows(results)
    titles = (f"({x}) {found[name].title}" for x, name in zip("abcd", rows, strict=True))
    caption = f"Regret between its bounds, on {', '.join(titles)}."
    data = pd.concat(rows, names=["problem"]).reset_index("problem")
    return Exhibit("brackets", caption, figure, data)


def check_brackets(sizes: Sizes, found: dict[str, Contest]) -> Section:
    return Section(
        "Beyond the paper: certificates, floors and sharper estimates",
        "These use the runs of the section before. Ratios are of means over the same worlds.",
        [
            *_upper_claims(found),
            *_floor_claims(found),
            *_adjustment_claims(found),
            *_coverage_claims(sizes),
            *_best_action_claims(found["bernoulli"]),
        ],
        [_exhibit(found)],
    )
