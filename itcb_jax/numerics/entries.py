"""Comparing and changing a vector's entries, for loops that do little else."""

from collections.abc import Callable
from typing import cast

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from itcb_jax.numerics.axes import Count, Key
from itcb_jax.numerics.barrier import materialise_on_cpu
from itcb_jax.numerics.choice import choose
from itcb_jax.numerics.fold import fold

REWRITTEN = 32
"""Up to this length, rewriting every entry with vector instructions is faster than scattering one."""
Terms = tuple[Array, ...]
"""Vectors that hold what an index needs of each arm."""
_GOLDEN = np.uint32(0x9E3779B9)


def counted_key(stream: Key, count: Count) -> Key:
    """A key for each count, which is not scrambled. It suits draws and :func:`highest`, which hash."""
    words = jax.random.key_data(stream)
    last = lax.iota(jnp.int32, len(words)) == len(words) - 1
    stepped = words + jnp.where(last, jnp.asarray(count, jnp.uint32), 0)
    return jax.random.wrap_key_data(stepped, impl=jax.random.key_impl(stream))


def highest(key: Key, scores: Array) -> Count:
    """``random_argmax``, for scores that often tie. The lottery hashes, so the key is its word."""
    words = jax.random.key_data(key)
    if words.ndim != 1:
        raise ValueError(f"key must be one key, not a batch of shape {key.shape}: use jax.vmap")
    return choose(materialise_on_cpu(words[0] + words[-1] * _GOLDEN), scores)[1]


def entries_at(array: Array, indices: Array) -> Array:
    """``array[indices]``, for indices that are known to be in range."""
    return array.at[indices].get(mode="promise_in_bounds", wrap_negative_indices=False)


def get_at[Tree](index: Count, vectors: Tree) -> Tree:
    """Each vector's entry at one index."""

    def read(vector: Array) -> Array:
        if len(vector) > REWRITTEN:
            return vector[index]
        is_chosen = lax.iota(jnp.int32, len(vector)) == index
        return materialise_on_cpu(fold(jnp.add, jnp.where(is_chosen, vector, 0)))

    return cast(Tree, jax.tree.map(read, vectors))


def set_at[Tree](index: Count, vectors: Tree, entries: Tree) -> Tree:
    """The vectors, with new entries at one index. Short ones may be given whole new vectors."""

    def written(old: Array, new: Array) -> Array:
        new = new if new.ndim else materialise_on_cpu(new)
        if len(old) > REWRITTEN:
            return old.at[index].set(new)
        is_chosen = lax.iota(jnp.int32, len(old)) == index
        if jnp.issubdtype(old.dtype, jnp.floating):
            # JAX 0.10 would make a plain choice a masked store, which takes several times as long.
            return jnp.where(is_chosen, new, 0) + jnp.where(is_chosen, 0, old)
        return jnp.where(is_chosen, new, old)

    return cast(Tree, jax.tree.map(written, vectors, entries))


def changed_at[Tree](
    index: Count, vectors: Tree, change: Callable[[Tree], Tree]
) -> tuple[Tree, Tree]:
    """The vectors after an elementwise ``change`` at one index, and their new entries there."""
    entries = change(get_at(index, vectors))
    is_short = len(jax.tree.leaves(vectors)[0]) <= REWRITTEN
    return set_at(index, vectors, change(vectors) if is_short else entries), entries
