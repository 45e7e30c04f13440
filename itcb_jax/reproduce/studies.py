"""Three studies of the paper's message: regret follows what there is to learn."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes

from itcb_jax.analysis.legends import legend
from itcb_jax.analysis.margins import with_margin
from itcb_jax.analysis.plots import plot_curves, plot_final
from itcb_jax.analysis.statistics import last_period, loglog_slope, paired_differences
from itcb_jax.analysis.style import COLOURS
from itcb_jax.models.linear.priors import linear_bandit
from itcb_jax.models.mdp.flatten import flatten
from itcb_jax.models.mdp.priors import tabular_mdp
from itcb_jax.reproduce.claims import Claim, mean_of
from itcb_jax.reproduce.panels import lettered_panels, plain_ticks
from itcb_jax.reproduce.problems import THOMPSON, Problem, spread_periods, unit_actions
from itcb_jax.reproduce.section import Exhibit, Section, Sizes, summary_rows
from itcb_jax.sweeps.sweep import sweep
from itcb_jax.theory import regret_bound

_QUANTITIES = {"regret": "regret", "information": "information (nats)"}
_STRENGTHS = [1, 4, 16, 64, 256, 1024]
_ARMS = 100


def _finals(sizes: Sizes, prior: Callable[..., Any], axis: str, values: list[int]) -> xr.Dataset:
    seeds = max(sizes.seeds // 4, 128)
    return sweep(prior, THOMPSON, sizes.periods, seeds, grid={axis: values}, at=sizes.periods)


def _linear(sizes: Sizes, dimension: int, **prior: Any) -> Any:
    """Unused coordinates pad every dimension to the largest, so that all share compiled code."""
    padding = (0, 0), (0, max(sizes.dimensions) - dimension)
    return linear_bandit(np.pad(unit_actions(_ARMS, dimension), padding), **prior)


def _panel(ax: Axes, data: xr.DataArray, axis: str, label: str) -> None:
    plot_final(data, axis, ax).set(
        xlabel=label, ylabel=_QUANTITIES[str(data.name)], xscale="log", yscale="log"
    )


def prior_strength(sizes: Sizes) -> Section:
    rng, states = np.random.default_rng(0), sizes.states
    rewards, transitions = (rng.dirichlet(np.ones(n), (states, 2)) for n in (2, states))

    def linear(strength: int) -> Any:
        return _linear(sizes, 8, mean=8**-0.5, cov=1 / strength)

    def tabular(strength: int) -> Any:
        alpha, beta = 2 / states + strength * transitions, 1 + strength * rewards
        return tabular_mdp(states, 2, sizes.horizon, transition_prior=alpha, reward_prior=beta)

    (figure, axes), rows, claims = lettered_panels(2, 2), {}, []
    studies = [
        ("linear bandit", linear, "prior precision"),
        ("tabular MDP", tabular, "prior counts in each row"),
    ]
    for column, (name, prior, label) in enumerate(studies):
        results = _finals(sizes, prior, "strength", _STRENGTHS)
        regret, information = (
            results[x].squeeze().transpose("seed", ...).values for x in _QUANTITIES
        )
        pairs = zip(_STRENGTHS, information.mean(0), strict=True)
        bounds = [
            regret_bound(prior(strength), sizes.periods, gained) for strength, gained in pairs
        ]
        values, vacuous = (
            np.array([getattr(x, part) for x in bounds]) for part in ("value", "vacuous")
        )
        statement = f"Regret is within its bound at every prior strength, in the {name}"
        claims.append(Claim(bounds[0].name, statement, mean_of(regret), "≤", values, vacuous))
        for ax, quantity in zip(axes[column::2], _QUANTITIES, strict=True):
            _panel(ax, results[quantity], "strength", label)
        axes[column].plot(
            _STRENGTHS, values, "--", color=COLOURS[0], linewidth=1.1, label="its bound"
        )
        axes[column].set_title(name, fontsize="medium")
        legend(axes[column])
        plain_ticks(axes[column + 2])
        rows[name] = frame = summary_rows(results)
        frame.loc[frame["quantity"] == "regret", "bound"] = values
    text = (
        f"Thompson sampling for {sizes.periods:,} periods, as the prior concentrates on a fixed mean. "
        "There is less to learn, so the bound falls. Regret need not fall at once, since actions that "
        "differ less take longer to tell apart."
    )
    caption = "Final regret and information against the prior's strength, with 95% intervals."
    data = pd.concat(rows, names=["model", None]).reset_index("model")
    return Section(
        "The value of prior information",
        text,
        claims,
        [Exhibit("prior_strength", caption, figure, data)],
    )


def scaling(sizes: Sizes) -> Section:
    studies: list[tuple[str, str, list[int], Callable[..., Any]]] = [
        ("dimension", "d", sizes.dimensions, lambda size: _linear(sizes, size)),
        ("states", "S", sizes.state_counts, lambda size: tabular_mdp(size, 2, sizes.horizon)),
        ("horizon", "τ", sizes.horizons, lambda size: tabular_mdp(sizes.states, 2, size)),
    ]
    (figure, axes), rows, table = lettered_panels(2, 3), {}, []
    for column, (name, symbol, values, prior) in enumerate(studies):
        results, slopes = _finals(sizes, prior, "size", values), {}
        for ax, quantity in zip(axes[column::3], _QUANTITIES, strict=True):
            final = last_period(results[quantity])
            fit = loglog_slope(final, "size").squeeze()
            slopes[f"slope of {quantity}"] = words = with_margin(
                float(fit["slope"]), float(fit["high"] - fit["slope"])
            )
            _panel(ax, final, "size", f"{name} ${symbol}$")
            logs = np.log(values), np.log(final.mean("seed", skipna=False).values.ravel())
            line = np.exp(logs[1].mean() + float(fit["slope"]) * (logs[0] - logs[0].mean()))
            ax.plot(values, line, "--", color="0.35", linewidth=1.1, label=f"slope {words}")
            ax.set_xticks(values, map(str, values))
            ax.set_xticks([], minor=True)
            plain_ticks(ax)
            legend(ax)
        bounds = [regret_bound(prior(size), sizes.periods).value for size in values]
        slopes["slope of the bound"] = f"{np.polyfit(np.log(values), np.log(bounds), 1)[0]:.2f}"
        table.append({"varied": f"{name} {symbol}"} | slopes)
        rows[name] = summary_rows(results)
    text = (
        f"Thompson sampling for {sizes.periods:,} periods: a linear bandit of {_ARMS} actions, and a "
        f"tabular MDP of 2 actions, varied from S = {sizes.states} and τ = {sizes.horizon}. Slopes are "
        "fitted on logarithmic axes, and the bound uses the sharpened ceiling. The 95% intervals "
        "measure the seeds' noise, not how straight a curve is."
    )
    data = pd.concat(rows, names=["varied", None]).reset_index("varied")
    exhibit = Exhibit(
        "scaling", "Final regret and information against the problem's size.", figure, data
    )
    return Section("Scaling", text, [], [exhibit], pd.DataFrame(table))


def factored_against_flat(problem: Problem, factored: xr.Dataset) -> Section:
    layout = problem.prior.layout
    prior = tabular_mdp(
        layout.states, layout.actions, layout.horizon, reward_scale=len(layout.reward_scopes)
    )
    agents, at = {"flat": THOMPSON["Thompson"]}, spread_periods(problem.periods)
    flat = sweep(prior, agents, problem.periods, problem.seeds, world=flatten(problem.prior), at=at)
    structured = (
        factored[list(_QUANTITIES)].sel(agent=["Thompson"]).assign_coords(agent=["factored"])
    )
    both = xr.concat([structured, flat], "agent")
    figure, axes = lettered_panels(1, 2)
    for ax, (quantity, label) in zip(axes, _QUANTITIES.items(), strict=True):
        plot_curves(both[quantity], ax).set(ylabel=label, xscale="log", yscale="log")
    saved = paired_differences(last_period(both["regret"]), "factored").squeeze()
    text = (
        f"Thompson sampling on the same {problem.seeds:,} worlds: {problem.description}. The flat "
        f"learner sees {layout.states} unrelated states, and one reward of the same mean. Its regret is "
        f"higher by {with_margin(float(saved['mean']), float(saved['high'] - saved['mean']))} (a paired "
        "95% interval). The worlds are not from its prior, so no bound covers it, and its information "
        "is only what it believes that it gained."
    )
    exhibit = Exhibit(
        "factored_against_flat", "Means with pointwise 95% intervals.", figure, summary_rows(both)
    )
    return Section("Factored against flat learning", text, [], [exhibit])
