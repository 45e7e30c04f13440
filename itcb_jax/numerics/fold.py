"""Reductions written as elementwise operations, which XLA's CPU back end vectorises."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from itcb_jax.numerics.barrier import computed_once, materialise

# Each stage is one fused kernel. More ways mean fewer stages but longer compilation.
WAYS = 16


def fold[Tree](
    combine: Callable[[Tree, Tree], Tree],
    tree: Any,
    prepare: Callable[..., Tree] = lambda slab: slab,
) -> Tree:
    """Reduce the leading axis with an associative, commutative ``combine``.

    ``prepare`` maps slices of ``tree`` to the terms, so that the terms are never stored whole.
    """
    length = len(jax.tree.leaves(tree)[0])

    def terms(start: int, size: int) -> Tree:
        return prepare(jax.tree.map(lambda x: lax.slice_in_dim(x, start, start + size), tree))

    if length <= WAYS:
        total = _pairwise(combine, [terms(row, 1) for row in range(length)])
        return jax.tree.map(lambda x: lax.squeeze(x, [0]), total)
    ways = min(range(WAYS, WAYS // 4, -1), key=lambda ways: length % ways)
    size = length // ways
    slabs = _pairwise(combine, [terms(way * size, size) for way in range(ways)])
    total = fold(combine, materialise(slabs))
    if length % ways:
        total = combine(total, fold(combine, terms(ways * size, length % ways)))
    return total


@computed_once
def weighted_sum(terms: Array, weights: Array) -> Array:
    """Over the leading axis. The other axes broadcast."""
    # A matrix product would reorder those axes. And JAX 0.10 crashes on the CPU if it fuses a
    # product of eight axes into `sum`.
    return fold(jnp.add, terms * weights)


def _pairwise[Tree](combine: Callable[[Tree, Tree], Tree], terms: list[Tree]) -> Tree:
    if len(terms) == 1:
        return terms[0]
    half = len(terms) // 2
    return combine(_pairwise(combine, terms[:half]), _pairwise(combine, terms[half:]))
