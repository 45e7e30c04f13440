"""Choosing an index: the best one with ties broken at random, or a categorical draw."""

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from itcb_jax.numerics import random
from itcb_jax.numerics.barrier import materialise
from itcb_jax.numerics.fold import fold

NO_CHOICE = -1
"""The index chosen among scores that include NaN. No environment admits it as an action."""

_TIE_ULPS = 4
# Wellons's "lowbias32" multipliers. The hash is a bijection, so the winner's priority names it.
_MULTIPLIERS = 0x7FEB352D, 0x846CA68B


def _shift_xor(word: Array, bits: int) -> Array:
    return word ^ (word >> np.uint32(bits))


def _hash(word: Array) -> Array:
    first, second = map(np.uint32, _MULTIPLIERS)
    return _shift_xor(_shift_xor(word, 16) * first, 15) * second


def _unhash(word: Array) -> Array:
    first, second = (np.uint32(pow(multiplier, -1, 2**32)) for multiplier in _MULTIPLIERS)
    return _shift_xor(_shift_xor(_shift_xor(word * second, 15), 30) * first, 16)


def tie_breakers(key: Array, shape: tuple[int, ...] = ()) -> Array:
    """One random word for each call of :func:`choose`."""
    return materialise(random.words(key, shape)[0])


def choose(tie_breaker: Array, scores: Array) -> tuple[Array, Array]:
    """The maximum over the leading axis and its index, with each column's ties broken independently.

    Actions that tie by symmetry are computed by different sums, so scores within rounding tie too.
    """
    scores = materialise(scores)
    best = lowest = materialise(fold(jnp.maximum, scores))
    if jnp.issubdtype(scores.dtype, jnp.floating):
        lowest = best * (1 - jnp.sign(best) * (_TIE_ULPS * jnp.finfo(scores.dtype).eps))
    lowest = materialise(lowest)

    def priorities(slab: tuple[Array, Array]) -> Array:
        return jnp.where(slab[0] >= lowest[None], _hash(slab[1]), 0)

    column = lax.iota(jnp.uint32, best.size).reshape(best.shape) * np.uint32(len(scores))
    ticket = lax.broadcasted_iota(jnp.uint32, scores.shape, 0) + column[None] + tie_breaker
    winner = _unhash(fold(jnp.maximum, (scores, ticket), priorities))
    index = (winner - column - tie_breaker).astype(jnp.int32)
    return best, materialise(jnp.where(jnp.isnan(best), NO_CHOICE, index))


def random_argmax(key: Array, scores: Array) -> Array:
    """The index of the largest score along the leading axis, uniform among ties up to rounding.

    It is -1 where a score is NaN, which ``simulate`` flags and ``sweep`` reports as an error.
    """
    return choose(tie_breakers(key), jnp.asarray(scores))[1]


def running_total(probabilities: Array) -> Array:
    """Sums over the leading axis, added in order so that a zero entry has an empty interval."""

    def add(total: Array, row: Array) -> tuple[Array, Array]:
        return total + row, total + row

    return lax.scan(add, jnp.zeros_like(probabilities[0]), probabilities)[1]


def categorical(uniform: Array, totals: Array) -> Array:
    """The category that a uniform draw selects, given a :func:`running_total`."""
    return jnp.sum(totals < (uniform * totals[-1])[None], axis=0, dtype=jnp.int32)
