"""What is claimed of ``horizon_ucb``: less regret, a heavier tail, and deep exploration."""

from collections.abc import Iterator
from typing import Any

import jax
import pandas as pd

from itcb_jax import worlds
from itcb_jax.agents.greedy import greedy
from itcb_jax.agents.horizon_ucb import horizon_ucb
from itcb_jax.analysis.distributions import plot_distribution, upper_shares
from itcb_jax.models.mdp.priors import gaussian_rewards, tabular_mdp
from itcb_jax.protocols import drawn_from, optimal_value
from itcb_jax.reproduce.beyond_problems import OURS, PERIODS, THEIRS, Contest
from itcb_jax.reproduce.claims import Claim, mean_of, ratio_of
from itcb_jax.reproduce.panels import lettered_panels
from itcb_jax.reproduce.section import Exhibit, Section, Sizes
from itcb_jax.sweeps.sweep import sweep

_SOURCE = "Horizon UCB, new"
_LAST_PERIODS = 100
_SOLVED = 0.05


def _share_claims(found: dict[str, Contest]) -> Iterator[Claim]:
    for contest in found.values():
        share = ratio_of(contest.final("regret", OURS), contest.final("regret", THEIRS))
        statement = f"Its share of Thompson's regret, on {contest.title}"
        yield Claim(_SOURCE, statement, share, "≤", contest.share)
    arms = found["bernoulli"]
    share = ratio_of(arms.final("regret", "greedy"), arms.final("regret", THEIRS))
    statement = f"The same with no bonus, on {arms.title}"
    yield Claim("Control", statement, share, "≤", arms.share, should_hold=False)


def _tail_claims(arms: Contest) -> Iterator[Claim]:
    regrets = arms.final("regret", [OURS, THEIRS])
    ours, theirs = (regrets / regrets.mean(0) - 1).T ** 2
    statement = f"Its variance over its squared mean, less Thompson's, on {arms.title}"
    yield Claim(_SOURCE, statement, mean_of(ours - theirs), "≥", 0)


def _exploration_claims(sizes: Sizes) -> Iterator[Claim]:
    hard: dict[str, Any] = {"DeepSea": (worlds.deep_sea(sizes.states + 1), (0, 0.5, 0.01))}
    if not sizes.is_quick:
        hard["RiverSwim"], hard["the chain"] = (
            (world, (0, 1, 1)) for world in (worlds.river_swim(), worlds.chain(10))
        )
    for name, (world, rewards) in hard.items():
        example: Any = drawn_from(world, jax.random.key(0))
        prior = tabular_mdp(
            *(example.states, example.actions, example.horizon),
            reward_prior=gaussian_rewards(*rewards),
            start=example.start,
            by_step=example.layout.by_step,
        )
        agents, at = {OURS: horizon_ucb(), "greedy": greedy()}, [PERIODS - _LAST_PERIODS, PERIODS]
        regret = sweep(prior, agents, PERIODS, 128, world=world, record="regret", at=at)["regret"]
        lost = regret.diff("period").squeeze("period") / _LAST_PERIODS / optimal_value(example)
        statement = f"the share of the optimal value lost in the last {_LAST_PERIODS} episodes"
        ours, control = (mean_of(lost.sel(agent=agent).values) for agent in agents)
        yield Claim(_SOURCE, f"On {name}, from a centred prior, {statement}", ours, "≤", _SOLVED)
        statement = f"The same with no bonus, on {name}"
        yield Claim("Control", statement, control, "≤", _SOLVED, should_hold=False)


def _tails(found: dict[str, Contest]) -> Exhibit:
    (figure, axes), rows = lettered_panels(1, 2), {}
    for ax, name in zip(axes, ("bernoulli", "tabular"), strict=True):
        plot_distribution(found[name].results["regret"].sel(agent=[THEIRS, OURS]), ax)
        for agent in THEIRS, OURS:
            regrets, shares = upper_shares(found[name].final("regret", agent))
            rows[name, agent] = pd.DataFrame({"regret": regrets, "share": shares})
    caption = (
        f"The price of a lower mean is a heavier tail: (a) on {found['bernoulli'].title}, and (b) on "
        f"{found['tabular'].title}."
    )
    data = pd.concat(rows, names=["problem", "agent"]).reset_index(["problem", "agent"])
    return Exhibit("horizon_tails", caption, figure, data)


def check_horizon_ucb(sizes: Sizes, found: dict[str, Contest]) -> Section:
    return Section(
        "Beyond the paper: horizon UCB",
        f"Its bonus is the root of the information that the remaining periods could bring. Runs last "
        f"{PERIODS:,} periods, and both agents meet the same worlds.",
        [*_share_claims(found), *_tail_claims(found["bernoulli"]), *_exploration_claims(sizes)],
        [_tails(found)],
    )
