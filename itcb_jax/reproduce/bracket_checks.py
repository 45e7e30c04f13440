"""Bayesian regret from above and below, and the estimators of it and of the best action's entropy."""

import math
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np
import pandas as pd
import xarray as xr

from itcb_jax.agents.thompson import thompson
from itcb_jax.analysis.adjustment import controlled_regret
from itcb_jax.analysis.bound_plots import plot_regret
from itcb_jax.analysis.controls import controls_of
from itcb_jax.analysis.cross_fit import CrossFit
from itcb_jax.analysis.design import design_of
from itcb_jax.analysis.statistics import CONTROLS, summarise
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
        yield (claim := Claim("Certificate, new", statement, ratio, "≤", most))
        yield _control(claim, "The same, if it had no slack", bound=1)
    linear = found["linear"]
    bound = thompson_bound(linear.prior, PERIODS, linear.final("information", THEIRS).mean())
    statement, regret = f"Thompson's regret, on {linear.title}", linear.final("regret", THEIRS)
    yield (claim := Claim("The bound without δ", statement, mean_of(regret), "≤", bound.value))
    yield _control(claim, "The same, against a tenth of the bound", bound=bound.value / 10)


def _floor_claims(found: dict[str, Contest]) -> Iterator[Claim]:
    pair, lengths = bernoulli_bandit(2), np.array([2, 20, 100])
    floor, least = (f(pair, lengths).value for f in (regret_floor, optimal_regret))
    statement = "The floor against the exact optimum, for two Bernoulli arms"
    yield Claim("Floor, new", statement, Measured(floor), "≤", least)
    for contest in found["gaussian"], found["bernoulli"]:
        regret, floor = contest.final("regret", _BOTH), regret_floor(contest.prior, PERIODS).value
        statement = f"Each agent's regret against the floor, on {contest.title}"
        yield (claim := Claim("Floor, new", statement, mean_of(regret), "≥", floor))
    yield _control(claim, "The same, against twice the floor", bound=2 * floor)


def _fall(before: np.ndarray, after: np.ndarray) -> Measured:
    """The ratio of two variances."""
    return ratio_of(*(np.square(x - x.mean()) for x in (before, after)))


def _adjustment_claims(found: dict[str, Contest]) -> Iterator[Claim]:
    source = "Adjusted regret, new"
    for contest in (found[name] for name in _SCORED):
        adjusted = controlled_regret(contest.results.isel(period=[-1]), contest.prior)
        ours = adjusted.sel(agent=_BOTH).squeeze("period").transpose("seed", ...).values
        plain = contest.final("regret", _BOTH)
        statement = f"Its mean over the plain one, on {contest.title}"
        yield (claim := Claim(source, statement, ratio_of(ours, plain), "=", 1))
        statement = f"The fall in Thompson's variance, on {contest.title}"
        yield (fall := Claim(source, statement, _fall(plain[:, 0], ours[:, 0]), "≥", 4))
    arms = found["bernoulli"]
    alone = _fall(*(arms.final(name, THEIRS) for name in ("regret", "adjusted_regret")))
    yield _control(fall, f"The fall from posterior draws alone, on {arms.title}", measured=alone)
    plugged = _over_regret(found["bernoulli"], "plugged", _BOTH)
    yield _control(
        claim, "The mean when actions are scored in the posterior mean", measured=plugged
    )


def _coverage_claims(sizes: Sizes) -> Iterator[Claim]:
    """Each group is drawn from one sweep, with replacement, so that sweep's mean is the truth."""
    prior, repeats = bernoulli_bandit(ARMS), 8 * sizes.seeds
    results = sweep(
        prior, thompson(), PERIODS, 8 * sizes.seeds, record="adjusted_regret", at=PERIODS
    )
    scores = results["adjusted_regret"].values.reshape(-1, 1).astype(float)
    controls, penalty = controls_of(prior, design_of(results).manifest, results["seed"].values)
    controls -= controls.mean(0)

    def adjusted(group: np.ndarray) -> np.ndarray:
        fit = CrossFit.of([(controls[group], scores[group])], penalty)
        return fit.adjusted(controls[group], scores[group], [0])[:, 0]

    groups = np.random.default_rng(0).integers(len(scores), size=(repeats, _GROUP))
    data = xr.DataArray([adjusted(x) for x in groups], dims=("group", "seed"))

    def coverage(level: float) -> Measured:
        found = summarise(data.assign_attrs({CONTROLS: controls.shape[1]}), level)
        return share_of((found["low"] <= scores.mean()) & (scores.mean() <= found["high"]))

    statement = f"The coverage of 95% intervals from {_GROUP} seeds"
    yield (claim := Claim("Adjusted regret, new", statement, coverage(0.95), "≥", 0.94))
    yield _control(claim, "The same of 85% intervals", measured=coverage(0.85))


def _best_action_claims(arms: Contest) -> Iterator[Claim]:
    source = "Russo and Van Roy"
    about_best = arms.final("best_action_information", _BOTH)
    statement = "Information about the best action, against its entropy"
    yield (claim := Claim(source, statement, mean_of(about_best), "≤", math.log(ARMS)))
    first = arms.prior.best_action_entropy
    entropies = jax.vmap(lambda key: first(key, 255))(jax.random.split(jax.random.key(0), 256))
    bias = mean_of(entropies, rounding=(0.141 * ARMS + 0.5) / 254)
    statement = "The estimate of the first entropy, to within its proved bias"
    yield Claim(source, statement, bias, "=", math.log(ARMS))
    about_all = mean_of(arms.final("information", _BOTH))
    yield _control(claim, "Information about θ, against that entropy", measured=about_all)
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
