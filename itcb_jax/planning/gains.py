"""Optimal gains and policies of any tabular MDP that never ends, even one in several parts."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Int

from itcb_jax.numerics.axes import Count, Flag, Key, PerPair, PerState, Scalar
from itcb_jax.numerics.choice import choose, tie_breakers
from itcb_jax.planning.chains import BetweenStates, chain_values, rough_values, unless_rounding
from itcb_jax.planning.continuing import Gain, Iterate, Iteration
from itcb_jax.planning.policies import of_chosen
from itcb_jax.planning.transitions import Transitions

Rule = Int[Array, "state"]
"""An action for each state."""

TOLERANCE = 1e-4
"""The most gain that an agent's plan may lose, as a share of the range of the mean rewards."""
# Less than all of each rise, so that periodic chains converge too.
_SHARE = 0.9
_ROUGH_POLICIES = 12


class Optimum(NamedTuple):
    gains: PerState
    """The optimal average reward from each state, or NaN if it was not found."""
    advantages: PerPair
    """Q less the state's value. It is 0 for the best actions."""


def optimum(transitions: Transitions, rewards: PerPair) -> Optimum:
    """Exact up to rounding: by policy iteration, from a policy that is nearly best."""
    shares, least, span = _normalised(rewards)
    gains, advantages = _improved(transitions, shares, _rough(transitions, shares).q, True)
    return Optimum(least + span * gains, span * advantages)


def best_rule(key: Key, transitions: Transitions, rewards: PerPair) -> Rule:
    """A rule within the tolerance of the optimal gain, with ties broken at random.

    Rough values usually prove that. Exact ones take over where they do not.
    """
    shares = _normalised(rewards)[0]
    rough = _rough(transitions, shares)
    return greedy_rule(key, _improved(transitions, shares, rough.q, ~rough.converged).advantages)


def greedy_rule(key: Key, q: PerPair) -> Rule:
    return choose(tie_breakers(key), q.T)[1]


def _normalised(rewards: PerPair) -> tuple[PerPair, Scalar, Scalar]:
    least, span = rewards.min(), jnp.ptp(rewards)
    return (rewards - least) / jnp.where(span > 0, span, 1), least, span


def _rough(transitions: Transitions, rewards: PerPair) -> Gain:
    """Value iteration, and once that has cost as much, policy iteration in plain arithmetic."""
    states, actions = rewards.shape
    iteration = Iteration(lambda values: rewards + transitions.expect(values), TOLERANCE)

    def evaluated(now: Iterate) -> PerState:
        rule = lax.argmax(iteration.q(now.values), 1, jnp.int32)
        return rough_values(_chain(transitions, rule), now.rise - now.rise[0])

    start = iteration.at(jnp.zeros(states))
    near = iteration.repeated(lambda now: _SHARE * now.rise, start, 1 + 3 * states // actions)
    last = iteration.repeated(evaluated, near, _ROUGH_POLICIES)
    # Values may be so large that they settle only because all differences are lost in rounding.
    is_plain = abs(last.values).max() * jnp.finfo(rewards.dtype).eps < TOLERANCE / 8
    return iteration.gain(last._replace(is_settled=last.is_settled & is_plain))


def _chain(transitions: Transitions, rule: Rule) -> BetweenStates:
    (chances,) = transitions.layout.factors(transitions.layout.transition_scopes, transitions.table)
    is_taken = jnp.arange(transitions.layout.actions, dtype=jnp.int32)[:, None] == rule[None]
    return jnp.where(is_taken[None], chances, 0).sum(1).T


def _improved(
    transitions: Transitions, rewards: PerPair, q: PerPair, is_wanted: Flag | bool
) -> Optimum:
    """Howard's policy iteration from the greedy policy. Unless it ``is_wanted``, it hands back ``q``."""
    states, actions = rewards.shape
    chances = transitions.layout.pairs_at(transitions.table, 0)  # [next state, state, action]

    def improve(now: tuple[Count, Flag, Rule, Optimum]) -> tuple[Count, Flag, Rule, Optimum]:
        count, _, rule, _ = now
        is_taken = rule[:, None] == jnp.arange(actions, dtype=jnp.int32)[None]
        gains, leads = chain_values(_chain(transitions, rule), of_chosen(rule, rewards))
        terms = chances * leads[..., None]
        advantages = rewards - gains[:, None] + terms.sum(0)
        advantages = jnp.where(is_taken, 0, unless_rounding(advantages, 1 + abs(terms).sum(0)))
        is_better = advantages.max(1) > 0
        rule = jnp.where(is_better, lax.argmax(advantages, 1, jnp.int32), rule)
        return count + 1, is_better.any(), rule, Optimum(gains, advantages)

    rule, unknown = lax.argmax(q, 1, jnp.int32), Optimum(jnp.zeros(states), q)
    start = jnp.int32(0), jnp.asarray(is_wanted), rule, unknown
    most = 50 + 2 * states
    _, is_open, _, found = lax.while_loop(lambda now: (now[0] < most) & now[1], improve, start)
    return found._replace(gains=jnp.where(is_open, jnp.nan, found.gains))
