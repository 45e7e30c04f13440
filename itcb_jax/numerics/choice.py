"""Choosing an index: the best one with ties broken at random, or a categorical draw."""

import math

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
    """One random word for each call of :func:`best_index`."""
    return materialise(random.words(key, shape)[0])


def _better(left: tuple[Array, Array], right: tuple[Array, Array]) -> tuple[Array, Array]:
    (left_score, left_priority), (right_score, right_priority) = left, right
    priority = jnp.where(left_score > right_score, left_priority, right_priority)
    tied = jnp.maximum(left_priority, right_priority)
    return jnp.maximum(left_score, right_score), jnp.where(
        left_score == right_score, tied, priority
    )


def best_index(tie_breaker: Array, scores: Array) -> Array:
    """The argmax over the leading axis, with each column's ties broken independently."""
    count, columns = len(scores), scores.shape[1:]
    column = lax.iota(jnp.uint32, math.prod(columns)).reshape(columns) * np.uint32(count)
    ticket = lax.broadcasted_iota(jnp.uint32, scores.shape, 0) + column[None] + tie_breaker
    best, priority = fold(_better, (scores, ticket), lambda slab: (slab[0], _hash(slab[1])))
    index = (_unhash(priority) - column - tie_breaker).astype(jnp.int32)
    return materialise(jnp.where(jnp.isnan(best), NO_CHOICE, index))


def near_ties(scores: Array) -> Array:
    """Scores in which those within rounding of the leading axis's best are exactly equal.

    Actions that tie by symmetry are computed by different sums, which must not decide the tie.
    """
    if not jnp.issubdtype(scores.dtype, jnp.floating):
        return scores
    best = scores.max(0, keepdims=True)
    return jnp.minimum(
        scores, best * (1 - jnp.sign(best) * (_TIE_ULPS * jnp.finfo(scores.dtype).eps))
    )


def random_argmax(key: Array, scores: Array) -> Array:
    """The index of the largest score along the leading axis, uniform among ties up to rounding.

    It is -1 where a score is NaN, which ``simulate`` flags and ``sweep`` reports as an error.
    """
    return best_index(tie_breakers(key), near_ties(materialise(jnp.asarray(scores))))


def running_total(probabilities: Array) -> Array:
    """Sums over the leading axis, added in order so that a zero entry has an empty interval."""

    def add(total: Array, row: Array) -> tuple[Array, Array]:
        return total + row, total + row

    return lax.scan(add, jnp.zeros_like(probabilities[0]), probabilities)[1]


def categorical(uniform: Array, totals: Array) -> Array:
    """The category that a uniform draw selects, given a :func:`running_total`."""
    return jnp.sum(totals < (uniform * totals[-1])[None], axis=0, dtype=jnp.int32)
