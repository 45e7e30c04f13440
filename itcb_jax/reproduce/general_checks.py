"""Lemmas 3 and 4 at the least Gamma that their premise allows, and an agent that they exclude."""

# ruff: noqa: RUF001

from collections.abc import Iterator
from typing import Any

import jax
import numpy as np

from itcb_jax.agents.greedy import greedy
from itcb_jax.models.linear.priors import linear_bandit
from itcb_jax.numerics import random
from itcb_jax.reproduce.claims import Claim
from itcb_jax.reproduce.problems import BOTH, CLIP, unit_actions
from itcb_jax.reproduce.regret_checks import EQUATION_STATEMENT, sides_ratio
from itcb_jax.reproduce.section import Section, Sizes
from itcb_jax.simulation.equation import equation_sides
from itcb_jax.sweeps.sweep import sweep
from itcb_jax.theory import Equation, calibrated_rate, outcome_confidence_set, reward_confidence_set

_DELTA = 0.05


@jax.jit(static_argnames="draws")
def _sides(key: jax.Array, confidence: Any, draws: int) -> dict[str, jax.Array]:
    """Equation 1 for Thompson sampling, and for the set's own UCB."""
    belief = confidence.belief

    def of_agent(agent: jax.Array) -> dict[str, jax.Array]:
        def act(key: jax.Array) -> jax.Array:
            actions = BOTH["Thompson"].act(key, belief), BOTH["UCB"].act(key, confidence)
            return jax.lax.select_n(agent, *actions)

        return equation_sides(key, belief, act, confidence.terms, draws)

    return jax.lax.map(of_agent, np.arange(2))


def _lemmas(sizes: Sizes) -> Iterator[Claim]:
    prior = linear_bandit(unit_actions(20, 5), mean=0.2, cov=np.geomspace(0.02, 0.2, 5), clip=CLIP)
    calibration_key, check_key = random.split(jax.random.key(0))
    constructions: Any = {"Lemma 3": reward_confidence_set, "Lemma 4": outcome_confidence_set}
    for source, construct in constructions.items():
        rate = calibrated_rate(
            calibration_key, construct(prior, 0, _DELTA, np.ptp(CLIP)), sizes.draws
        )
        sides = _sides(check_key, construct(prior, rate, _DELTA, np.ptp(CLIP)), sizes.draws)
        statement = f"At Γ = {rate:.2f}, both agents' expected regret over Γ√I + δB is at most 1"
        vacuous = np.asarray(sides["bound"]) >= np.ptp(CLIP)
        yield Claim(source, statement, sides_ratio(sides, sizes.draws, ""), "≤", 1, vacuous)


def _greedy_control() -> Claim:
    """A known arm looks slightly better than an unknown one, so a greedy agent learns nothing."""
    trap, equation = (
        linear_bandit(np.eye(2), mean=np.array([0.1, 0]), cov=np.array([0, 1])),
        Equation(0.01, 1000),
    )
    results = sweep(trap, greedy(), 10, 8, record={"equation": equation}, at=10)
    statement = (
        f"{EQUATION_STATEMENT}, for a greedy agent that a known arm lures from an unknown one"
    )
    return Claim(
        "Control", statement, sides_ratio(results, equation.draws), "≤", 1, should_hold=False
    )


def check_general_lemmas(sizes: Sizes) -> Section:
    text = (
        f"A linear bandit with clipped rewards, at δ = {_DELTA}. Γ is the least for which the set "
        "covers with probability 1 − δ/2, found by Monte Carlo: the hardest case for each lemma."
    )
    return Section("The general lemmas", text, [*_lemmas(sizes), _greedy_control()])
