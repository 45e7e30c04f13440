"""The lemmas that break an MDP into rows, and the sum of the epsilons."""

# ruff: noqa: RUF001

from collections.abc import Iterator
from typing import Any

import jax
import numpy as np

from itcb_jax.agents.uniform import uniform_random
from itcb_jax.conjugate.dirichlet_information import (
    dirichlet_information_after,
    min_dirichlet_information,
)
from itcb_jax.models.mdp.belief import MDP
from itcb_jax.models.mdp.policies import Trajectory
from itcb_jax.models.mdp.priors import tabular_mdp
from itcb_jax.reproduce.claims import Claim, Measured, mean_of, share_of
from itcb_jax.reproduce.section import Section, Sizes
from itcb_jax.sweeps.sweep import sweep
from itcb_jax.theory import slack_sum

_STATES, _ACTIONS, _HORIZON = 3, 2, 4
_DELTA = 0.1
_RATE = np.sqrt(24 * np.log(2 / _DELTA))


@jax.jit
def _draw(belief: MDP, policy: jax.Array, keys: jax.Array) -> tuple[jax.Array, ...]:
    def one(key: jax.Array) -> tuple[Any, ...]:
        world = belief.sample(key)
        return world.rewards, world.transitions, world.action_values().max(2), world.value(policy)

    return jax.vmap(one)(keys)


def _worlds(belief: MDP, policy: Any, draws: int) -> list[np.ndarray]:
    """Rewards, transitions, optimal values [step, state], and the policy's value."""
    keys = jax.random.split(jax.random.key(0), draws)
    return [np.asarray(part, float) for part in _draw(belief, policy, keys)]


def _bellman_errors(policy: Any, draws: int) -> Claim:
    """Each drawn MDP is the model of the next. The planner gives the left side, and this the right."""
    rewards, transitions, _, values = _worlds(
        tabular_mdp(_STATES, _ACTIONS, _HORIZON), policy, draws
    )
    modelled, errors = np.zeros((2, draws - 1, _STATES))
    for actions in policy[::-1]:
        paid, moves = (x[:, np.arange(_STATES), actions] for x in (rewards, transitions))
        backed_up = paid[:-1] + np.einsum("nst,nt->ns", moves[:-1], modelled)
        bellman = backed_up - paid[1:] - np.einsum("nst,nt->ns", moves[1:], modelled)
        modelled, errors = backed_up, bellman + np.einsum("nst,nt->ns", moves[1:], errors)
    statement = "A policy's values in two MDPs differ by its expected sum of Bellman errors"
    return Claim(
        "Lemma 8", statement, Measured(-np.diff(values), rounding=1e-5), "=", errors.mean(1)
    )


def _last_state() -> Claim:
    reward, transition = (dirichlet_information_after(np.full(n, 2 / n), 1) for n in (2, _STATES))
    statement = "The trajectory, without its last state, holds all the steps' information (τ = 1)"
    return Claim(
        "Lemma 9, as printed",
        statement,
        Measured(reward),
        "=",
        reward + transition,
        should_hold=False,
    )


def _row_coverage(policy: Any, draws: int) -> Iterator[Claim]:
    """Enough counts that the widths constrain something."""
    rng = np.random.default_rng(0)
    betas, alphas = (
        1 + 1000 * rng.dirichlet(np.ones(n), (_STATES, _ACTIONS)) for n in (2, _STATES)
    )
    belief = tabular_mdp(_STATES, _ACTIONS, _HORIZON, transition_prior=alphas, reward_prior=betas)
    rewards, transitions, optimal, _ = _worlds(belief, policy, draws)
    reward_width, width = (
        _RATE * np.sqrt(min_dirichlet_information(x, _HORIZON)) for x in (betas, alphas)
    )
    errors = transitions - alphas / alphas.sum(-1, keepdims=True)
    checks = [
        ("Lemma 10", "A mean reward", rewards - betas[..., 0] / betas.sum(-1), reward_width, 1),
        (
            "Lemma 10",
            "A row's expectation of the optimal values",
            np.einsum("nsat,nkt->nksa", errors, optimal[:, 1:]),
            _HORIZON * width,
            _HORIZON,
        ),
        (
            "Lemma 12",
            "A transition row, in L1,",
            np.abs(errors).sum(-1),
            2 * _STATES**0.5 * width,
            2,
        ),
    ]
    for source, subject, deviation, radius, most in checks:
        statement = f"{subject} lies within Γ√(I min) of its mean with probability 1 − δ"
        covered = share_of(np.abs(deviation) <= radius)
        yield Claim(source, statement, covered, "≥", 1 - _DELTA, radius >= most)


def _total_variation(draws: int) -> Iterator[Claim]:
    rng, covered = np.random.default_rng(0), []
    for categories, concentration in (2, 50.0), (10, 3.0), (1000, 1.0):
        alpha = np.full(categories, concentration)
        distance = np.abs(rng.dirichlet(alpha, draws) - 1 / categories).sum(1) / 2
        spread = np.sqrt(np.log(1 / _DELTA) / (2 * alpha.sum()))
        covered.append(distance <= np.sqrt(dirichlet_information_after(alpha, 1) / 2) + spread)
    statement = "Total variation is at most √(I/2) + √(log(1/δ) / 2ᾱ) with probability 1 − δ"
    yield Claim("Lemma 10, new proof", statement, share_of(np.transpose(covered)), "≥", 1 - _DELTA)
    statement = (
        "The width √(2 log(2/δ) / ᾱ) holds for all value functions at once (N = 1000, α = 1)"
    )
    within = share_of(distance <= np.sqrt(2 * np.log(2 / _DELTA) / alpha.sum()))
    yield Claim("Lemma 10, printed proof", statement, within, "≥", 1 - _DELTA, should_hold=False)


@jax.jit
def _cold_steps(prior: MDP, episodes: Trajectory) -> jax.Array:
    def play(belief: MDP, episode: Trajectory) -> tuple[MDP, jax.Array]:
        return belief.update(None, episode), belief.cold_visits(episode)[1].sum()

    return jax.lax.scan(play, prior, episodes)[1].sum()


def _cold_claims(seeds: int) -> Iterator[Claim]:
    short, long = (tabular_mdp(2, 1, horizon) for horizon in (10, 50))
    states, nothing = np.array([[0] * 6 + [1] * 5, [0] * 11, [1] * 11]), np.zeros((3, 10), int)
    worst = Measured(int(_cold_steps(short, Trajectory(states, nothing, nothing))))  # type: ignore[arg-type]
    results = sweep(long, uniform_random(), 200, seeds, record="cold_visits", at=200)
    cases = [
        (short, worst, "episodes that visit two states (6, 4), (10, 0) and (0, 10) times"),
        (
            long,
            mean_of(results["cold_visits"].values.ravel()),
            "two states, uniform priors and τ = 50",
        ),
    ]
    for prior, visits, case in cases:
        horizon = prior.layout.horizon
        statement = f"Cold visits number at most S A τ, for {case}"
        yield Claim("Σε, as printed", statement, visits, "≤", 2 * horizon, should_hold=False)
        corrected = (slack_sum(prior, 1, _DELTA) - _DELTA * horizon) / horizon
        yield Claim("Σε, corrected", "They number at most S A (2τ − 4)", visits, "≤", corrected)


def check_mdp_lemmas(sizes: Sizes) -> Section:
    policy = np.random.default_rng(0).integers(_ACTIONS, size=(_HORIZON, _STATES))
    claims = [
        _bellman_errors(policy, sizes.draws),
        _last_state(),
        *_row_coverage(policy, sizes.draws),
        *_total_variation(min(sizes.draws, 10_000)),
        *_cold_claims(4 * sizes.seeds),
    ]
    text = (
        f"Single rows, at δ = {_DELTA}. A row is cold while its mass ᾱ is below τ − 1. The paper "
        "undercounts visits to cold rows, because a row stays cold until its episode ends."
    )
    return Section("The lemmas about MDPs, and the ε sums", text, claims)
