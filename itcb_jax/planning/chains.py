"""The long-run values of a Markov chain with rewards, however slowly it mixes.

States are eliminated one at a time, with no subtraction (Grassmann, Taksar and Heyman, 1985), so a
gain keeps its digits even if the chain nearly falls apart. Relative values can then be huge, so
what is kept is the difference between every two.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from itcb_jax.numerics.axes import BetweenStates, Count, PerState
from itcb_jax.numerics.barrier import materialise

ENDING = 1e-18
"""The rate at which every chain is taken to end, so that one with several parts has values too."""
_ROUGH_ENDING = 1e-5
_ROUNDINGS = 4
_Chain = tuple[Array, Array, Array, Array]


class ChainValues(NamedTuple):
    gains: PerState
    """The average reward from each state."""
    leads: BetweenStates
    """[i, j]: the extra reward in all from starting in i, and not in j."""


class _Exit(NamedTuple):
    """From one state, until the chain reaches another that was not yet eliminated. They stack."""

    state: Array
    chances: Array
    reward: Array
    time: Array


def chain_values(chances: BetweenStates, rewards: PerState) -> ChainValues:
    """For chances [state, next state], and rewards in [0, 1]."""

    def refined(_: Array, rough: ChainValues) -> ChainValues:
        return _substituted(_eliminated(chances, rewards, abs(rough.leads)))

    nothing = ChainValues(jnp.zeros_like(rewards), jnp.zeros_like(chances))
    return lax.fori_loop(0, 2, refined, nothing)


def rough_values(chances: BetweenStates, rewards: PerState) -> PerState:
    """Relative values at a small part of the cost: to about 1%, unless the chain mixes very slowly."""
    states = jnp.arange(len(rewards), dtype=jnp.int32)

    def eliminate(state: Count, table: Array) -> Array:
        """A column has a state's chances of next reaching each that is left, its reward and time."""
        own = materialise(lax.dynamic_index_in_dim(table, state, 1, keepdims=False))
        leaving = jnp.where(states > state, own[:-2], 0).sum() + _ROUGH_ENDING * own[-1]
        own = materialise(own / leaving)
        into = materialise(lax.dynamic_index_in_dim(table, state, 0))
        return jnp.where(states[None] == state, own[:, None], table + own[:, None] * into)

    whole = jnp.concatenate([chances.T, rewards[None], jnp.ones_like(rewards)[None]])
    rewards, times = lax.fori_loop(jnp.int32(0), jnp.int32(len(states) - 1), eliminate, whole)[-2:]
    return rewards - times * (rewards[-1] / times[-1])


def unless_rounding(total: Array, size: Array) -> Array:
    """A sum of terms of this size, or 0 if it may be all rounding: that would make ties look large."""
    return jnp.where(abs(total) <= _ROUNDINGS * jnp.finfo(total.dtype).eps * size, 0, total)


def _eliminated(chances: BetweenStates, rewards: PerState, distances: BetweenStates) -> _Exit:
    """A state's rounding passes to all that lead to it, so those with the least go first.

    That is the time that it takes to leave, plus the ``distances`` in value that it then jumps.
    """
    states = jnp.arange(len(rewards), dtype=jnp.int32)
    is_move = states[:, None] != states[None]

    def eliminate(chain: _Chain, _: None) -> tuple[_Chain, _Exit]:
        moves, rewards, times, is_left = chain
        leaving = moves.sum(1) + ENDING * times
        errors = (times + (moves * distances).sum(1)) / leaving
        state = lax.argmin(jnp.where(is_left, errors, jnp.inf), 0, jnp.int32)
        gone = _Exit(state, *(x[state] / leaving[state] for x in (moves, rewards, times)))
        is_left &= states != state
        into = jnp.where(is_left, moves[:, state], 0)
        moves = jnp.where(is_move & is_left[None], moves + into[:, None] * gone.chances[None], 0)
        return (moves, rewards + into * gone.reward, times + into * gone.time, is_left), gone

    whole = jnp.where(is_move, chances, 0), rewards, jnp.ones_like(rewards), states >= 0
    return lax.scan(eliminate, whole, length=len(rewards))[1]


def _substituted(exits: _Exit) -> ChainValues:
    states = jnp.arange(len(exits.state), dtype=jnp.int32)

    def restore(known: ChainValues, gone: _Exit) -> tuple[ChainValues, None]:
        is_new = states == gone.state
        gain = ENDING * gone.reward + (gone.chances * known.gains).sum()
        excess = unless_rounding(gone.reward - gone.time * known.gains, gone.reward)
        terms = gone.chances[:, None] * known.leads
        lead = jnp.where(is_new, 0, excess + unless_rounding(terms.sum(0), abs(terms).sum(0)))
        leads = jnp.where(is_new[None], -lead[:, None], known.leads)
        leads = jnp.where(is_new[:, None], lead[None], leads)
        return ChainValues(jnp.where(is_new, gain, known.gains), leads), None

    nothing = ChainValues(jnp.zeros_like(exits.time), jnp.zeros_like(exits.chances))
    return lax.scan(restore, nothing, exits, reverse=True)[0]
