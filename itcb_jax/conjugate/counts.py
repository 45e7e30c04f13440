"""The counts that each step of an episode meets, which rise as the episode goes on."""

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from itcb_jax.numerics.axes import CategoryCounts, PathIndices, VisitIndices

# Within a block, comparing all pairs of steps is cheaper than writing to the table at each.
_BLOCK = 32


def counted(counts: CategoryCounts, rows: VisitIndices, categories: VisitIndices) -> CategoryCounts:
    """``counts``, [category, row], with some observations added. A row may appear several times."""
    return counts.at[categories, rows].add(1, mode="drop")


def counts_met(counts: CategoryCounts, rows: PathIndices, categories: PathIndices) -> Array:
    """For [step, factor] observations, the row's counts just before each: [category, step, factor]."""
    steps, factors = rows.shape
    if steps <= _BLOCK:
        is_earlier = np.arange(steps)[:, None, None] < np.arange(steps)[None, :, None]
        revisits = (rows[:, None] == rows[None]) & is_earlier
        seen = categories[:, None] == jnp.arange(len(counts), dtype=categories.dtype)[None, :, None]
        added = jnp.einsum("skf,stf->ktf", seen.astype(counts.dtype), revisits.astype(counts.dtype))
        return counts[:, rows] + added

    def block(counts: Array, observed: tuple[Array, Array]) -> tuple[Array, Array]:
        return counted(counts, *observed), counts_met(counts, *observed)

    size = _BLOCK // 2

    def in_blocks(indices: PathIndices) -> Array:
        return jnp.pad(indices, ((0, -steps % size), (0, 0))).reshape(-1, size, factors)

    met = lax.scan(block, counts, (in_blocks(rows), in_blocks(categories)))[1]
    return met.swapaxes(0, 1).reshape(len(counts), -1, factors)[:, :steps]
