"""One entry of a vector: which is the highest, and changing it. For loops that do little else."""

from typing import cast

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from itcb_jax.numerics.axes import Count, Key
from itcb_jax.numerics.barrier import materialise
from itcb_jax.numerics.choice import choose

REWRITTEN = 32
"""Up to this length, rewriting every entry with vector instructions is faster than scattering one."""
_GOLDEN = np.uint32(0x9E3779B9)


def highest(key: Key, scores: Array) -> Count:
    """``random_argmax``, for scores that often tie. The lottery hashes, so the key is its word."""
    words = jax.random.key_data(key)
    if words.ndim != 1:
        raise ValueError(f"key must be one key, not a batch of shape {key.shape}: use jax.vmap")
    return choose(materialise(words[0] + words[-1] * _GOLDEN), scores)[1]


def set_at[Tree](index: Count, vectors: Tree, entries: Tree) -> Tree:
    """The vectors, with new entries at one index. Short ones may be given whole new vectors."""

    def written(old: Array, new: Array) -> Array:
        if len(old) > REWRITTEN:
            return old.at[index].set(new)
        return jnp.where(lax.iota(jnp.int32, len(old)) == index, new, old)

    return cast(Tree, jax.tree.map(written, vectors, entries))
