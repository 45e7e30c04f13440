"""Choosing an index: the best one with ties broken at random, or a categorical draw."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from itcb_jax.numerics import checks, random
from itcb_jax.numerics.barrier import materialise, materialise_on_cpu
from itcb_jax.numerics.fold import WAYS, fold
from itcb_jax.numerics.target import is_for_cpu

NO_CHOICE = -1
"""The index chosen among scores that include NaN. No environment admits it as an action."""

TIE_ULPS = 4
# Among this many scores, checking for ties first is worth a branch, and float32 counts exactly.
_TALLIED = range(24, 2**23)
# Wellons's "lowbias32" multipliers. The hash is a bijection, so the winner's priority names it.
_MULTIPLIERS = 0x7FEB352D, 0x846CA68B


def _shift_xor(word: Array, bits: int) -> Array:
    return word ^ (word >> np.uint32(bits))


def hashed(word: Array) -> Array:
    first, second = map(np.uint32, _MULTIPLIERS)
    return _shift_xor(_shift_xor(word, 16) * first, 15) * second


def _unhash(word: Array) -> Array:
    first, second = (np.uint32(pow(multiplier, -1, 2**32)) for multiplier in _MULTIPLIERS)
    return _shift_xor(_shift_xor(_shift_xor(word * second, 15), 30) * first, 16)


def tie_breakers(key: Array, shape: tuple[int, ...] = ()) -> Array:
    """One random word for each call of :func:`choose`."""
    return materialise_on_cpu(random.words(key, shape)[0])


def choose(tie_breaker: Array, scores: Array) -> tuple[Array, Array]:
    """The maximum over the leading axis and its index, with each column's ties broken independently.

    Actions that tie by symmetry are computed by different sums, so scores within rounding tie too.
    """
    # On any device: scores that were computed again might round differently, and miss their maximum.
    scores = materialise(scores)
    best, lowest = _best_and_lowest_tie(scores)
    return best, _unless_nan(best, _lottery(tie_breaker, scores, lowest))


def _best_and_lowest_tie(scores: Array) -> tuple[Array, Array]:
    best = lowest = materialise_on_cpu(fold(jnp.maximum, scores))
    if jnp.issubdtype(scores.dtype, jnp.floating):
        lowest = best * (1 - jnp.sign(best) * (TIE_ULPS * jnp.finfo(scores.dtype).eps))
    return best, materialise_on_cpu(lowest)


def _lottery(tie_breaker: Array, scores: Array, lowest: Array) -> Array:
    """Of the scores that reach ``lowest``, the one whose ticket has the highest hash."""

    def priorities(slab: tuple[Array, Array]) -> Array:
        return jnp.where(slab[0] >= lowest[None], hashed(slab[1]), 0)

    column = lax.iota(jnp.uint32, lowest.size).reshape(lowest.shape) * np.uint32(len(scores))
    ticket = lax.broadcasted_iota(jnp.uint32, scores.shape, 0) + column[None] + tie_breaker
    winner = _unhash(fold(jnp.maximum, (scores, ticket), priorities))
    return (winner - column - tie_breaker).astype(jnp.int32)


def _unless_nan(best: Array, index: Array) -> Array:
    return materialise_on_cpu(jnp.where(jnp.isnan(best), NO_CHOICE, index))


def random_argmax(key: Array, scores: ArrayLike, axis: int | None = None) -> Array:
    """The index of the largest score, uniform among ties up to rounding.

    It is -1 where a score is NaN, which ``simulate`` flags and ``sweep`` reports as an error.

    Args:
        key: a JAX key.
        scores: real numbers, which may be infinite, or booleans.
        axis: the axis to choose along, which scores with several axes need. The result has the
            other axes, and each of its entries breaks ties independently.

    >>> random_argmax(jax.random.key(0), [[1, 5, 2], [7, 0, 3]], axis=-1).tolist()
    [1, 0]
    """
    scores = jnp.asarray(scores)
    if not scores.ndim or jnp.iscomplexobj(scores):
        raise ValueError(
            f"scores must be an array of real numbers, not {scores.dtype} of shape {scores.shape}"
        )
    if axis is None and scores.ndim > 1:
        raise ValueError(
            f"scores has the shape {scores.shape}, so pass axis= to say which axis holds the "
            "actions: for [state, action], axis=-1"
        )
    axis = checks.count("axis", 0 if axis is None else axis, -scores.ndim, scores.ndim - 1)
    if not scores.shape[axis]:
        raise ValueError(f"scores is empty along axis {axis}: there is nothing to choose from")
    return _random_argmax(key, jnp.moveaxis(scores, axis, 0) if axis else scores)


@jax.jit
def _random_argmax(key: Array, scores: Array) -> Array:
    scores = materialise_on_cpu(scores)
    count = len(scores)
    # On an accelerator a branch would wait for the host.
    if count not in _TALLIED or not is_for_cpu():
        return choose(tie_breakers(key), scores)[1]

    # Each leader adds count + its index, so a sum below twice the count names the only one.
    best, lowest = _best_and_lowest_tie(scores)
    marks = lax.broadcasted_iota(jnp.float32, scores.shape, 0) + count
    tally = materialise(
        fold(jnp.add, (scores, marks), lambda x: jnp.where(x[0] >= lowest[None], x[1], 0))
    )
    index = lax.cond(
        jnp.any(tally >= 2 * count),
        lambda: _lottery(tie_breakers(key), scores, lowest),
        lambda: tally.astype(jnp.int32) - count,
    )
    return _unless_nan(best, index)


def running_total(probabilities: Array) -> Array:
    """Sums over the leading axis, added in order so that a zero entry has an empty interval."""
    if len(probabilities) > WAYS and not is_for_cpu():
        # A loop would cost launches at every entry. Sums in any order do, once zeros add nothing.
        return lax.cummax(jnp.where(probabilities == 0, 0, lax.cumsum(probabilities)))

    def add(total: Array, row: Array) -> tuple[Array, Array]:
        return total + row, total + row

    return lax.scan(add, jnp.zeros_like(probabilities[0]), probabilities)[1]


def categorical(uniform: Array, totals: Array) -> Array:
    """The category that a uniform draw selects, given a :func:`running_total`."""
    return jnp.sum(totals < (uniform * totals[-1])[None], axis=0, dtype=jnp.int32)
