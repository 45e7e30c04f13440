"""The problems that the bounds are checked on."""

from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from itcb_jax.agents.thompson import thompson
from itcb_jax.agents.ucb import information_ucb
from itcb_jax.capabilities import TRANSITION_ROWS
from itcb_jax.models.bernoulli.bandit import bernoulli_bandit
from itcb_jax.models.linear.priors import linear_bandit
from itcb_jax.models.mdp.belief import MDP
from itcb_jax.models.mdp.priors import factored_mdp, tabular_mdp
from itcb_jax.reproduce.section import Sizes
from itcb_jax.sweeps.sweep import sweep
from itcb_jax.theory import Coverage, Equation, TransitionWidth, Width

THOMPSON = {"Thompson": thompson()}
BOTH = THOMPSON | {"UCB": information_ucb()}
COVERAGE_DELTA = 0.2
"""Large, so that a set which covers too little is caught by few seeds."""
EQUATION = Equation()
CLIP = -2.0, 2.0


def unit_actions(count: int, dimension: int) -> np.ndarray:
    directions = np.random.default_rng(0).normal(size=(count, dimension))
    return directions / np.linalg.norm(directions, axis=1, keepdims=True)


def ring(factors: int) -> MDP:
    """Each binary factor follows itself, its neighbour and the action. Two of them pay."""
    scopes = [(factor, (factor + 1) % factors, factors) for factor in range(factors)]
    return factored_mdp([2] * factors, [2], scopes, [(0, factors), (factors // 2,)], horizon=5)


def spread_periods(periods: int) -> np.ndarray:
    return np.geomspace(1, periods, 16).round()


class Problem(NamedTuple):
    name: str
    title: str
    description: str
    prior: Any
    set_source: str
    """The statement that gives its confidence set."""
    shrinkage: float
    """Enough to make that set fail."""
    agents: dict[str, Any]
    periods: int
    seeds: int

    def run(self) -> xr.Dataset:
        record: dict[str, Any] = {name: name for name in ("regret", "information", "divergence")}
        record |= {
            "equation": EQUATION,
            "coverage": Coverage(COVERAGE_DELTA),
            "shrunk_coverage": Coverage(COVERAGE_DELTA, scale=self.shrinkage),
            "width": Width(COVERAGE_DELTA),
        }
        if TRANSITION_ROWS.is_offered_by(self.prior):
            record["transition_width"] = TransitionWidth(COVERAGE_DELTA)
        at = spread_periods(self.periods)
        return sweep(self.prior, self.agents, self.periods, self.seeds, record=record, at=at)


def problems(sizes: Sizes) -> list[Problem]:
    actions = unit_actions(20, 5)
    # Bandits are cheap, and their bounds beat the trivial one only in long runs.
    long_periods = 10 * sizes.periods
    linear = "20 actions of norm 1 in 5 dimensions, with a standard normal prior and noise"
    others = THOMPSON if sizes.is_quick else BOTH
    found = [
        Problem(
            "linear",
            "The linear bandit",
            f"{linear}. Rewards are clipped to ±{CLIP[1]:g}",
            linear_bandit(actions, clip=CLIP),
            set_source="Lemma 5",
            shrinkage=0.4,
            agents=BOTH,
            periods=long_periods,
            seeds=sizes.seeds,
        ),
        Problem(
            "unclipped",
            "The linear bandit with unclipped rewards",
            f"{linear}. Rewards have no range, so the bound has half of Γ and a Gaussian tail for ε",
            linear_bandit(actions),
            set_source="Lemma 5",
            shrinkage=0.4,
            agents=others,
            periods=long_periods,
            seeds=sizes.seeds,
        ),
        Problem(
            "bernoulli",
            "The Bernoulli bandit",
            "5 arms with uniform priors. Lemma 3 and Proposition 2 give the bound",
            bernoulli_bandit(5),
            set_source="Lemma 10",
            shrinkage=0.1,
            agents=others,
            periods=long_periods,
            seeds=sizes.seeds,
        ),
        Problem(
            "tabular",
            "The tabular MDP",
            f"{sizes.states} states, 2 actions and a horizon of {sizes.horizon}, with the default priors",
            tabular_mdp(sizes.states, 2, sizes.horizon),
            set_source="Lemma 10",
            shrinkage=0.06,
            agents=BOTH,
            periods=sizes.periods,
            seeds=sizes.seeds,
        ),
        Problem(
            "factored",
            "The factored MDP",
            f"a ring of {sizes.factors} binary factors, 2 actions, 2 reward factors and a horizon of 5",
            ring(sizes.factors),
            set_source="Lemma 12",
            shrinkage=0.06,
            agents=BOTH,
            periods=sizes.periods,
            seeds=sizes.seeds,
        ),
    ]
    smallest = Problem(
        "long",
        "A tabular MDP small enough for its bound to bite",
        "2 states, 2 actions and a horizon of 2, with the default priors",
        tabular_mdp(2, 2, 2),
        set_source="Lemma 10",
        shrinkage=0.04,
        agents=BOTH,
        periods=10**6,
        seeds=256,
    )
    return found if sizes.is_quick else [*found[:-1], smallest, found[-1]]
