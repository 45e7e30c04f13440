"""Reductions written as elementwise operations, which XLA's CPU back end vectorises."""

from collections.abc import Callable
from typing import Any, cast

import jax
import jax.numpy as jnp
from jax import Array, lax

from itcb_jax.numerics.barrier import materialise_on_cpu
from itcb_jax.numerics.target import is_for_cpu

# Each stage is one fused kernel. More ways mean fewer stages but longer compilation.
WAYS = 16
# An accelerator reduces any length in one kernel, if it knows the operation.
_NATIVE: dict[Any, Callable[..., Any]] = {
    **dict.fromkeys([jnp.add, lax.add], lax.reduce_sum),
    **dict.fromkeys([jnp.maximum, lax.max], lax.reduce_max),
    **dict.fromkeys([jnp.minimum, lax.min], lax.reduce_min),
}


def _as_it_is[Tree](slab: Tree) -> Tree:
    return slab


def fold[Tree](
    combine: Callable[[Tree, Tree], Tree],
    tree: Any,
    prepare: Callable[..., Tree] = _as_it_is,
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
    # XLA would store prepared terms whole before it reduced them, so they take one stage first.
    if prepare is _as_it_is and combine in _NATIVE and not is_for_cpu():
        return cast(Tree, _NATIVE[combine](tree, (0,)))
    ways = min(range(WAYS, WAYS // 4, -1), key=lambda ways: length % ways)
    size = length // ways
    slabs = _pairwise(combine, [terms(way * size, size) for way in range(ways)])
    total = fold(combine, materialise_on_cpu(slabs))
    if length % ways:
        total = combine(total, fold(combine, terms(ways * size, length % ways)))
    return total


def weighted_sum(terms: Array, weights: Array) -> Array:
    """Over the leading axis. The other axes broadcast."""
    # A matrix product would reorder those axes. And JAX 0.10 crashes on the CPU if it fuses a
    # product of eight axes into `sum`.
    return materialise_on_cpu(fold(jnp.add, terms * weights))


def _pairwise[Tree](combine: Callable[[Tree, Tree], Tree], terms: list[Tree]) -> Tree:
    if len(terms) == 1:
        return terms[0]
    half = len(terms) // 2
    return combine(_pairwise(combine, terms[:half]), _pairwise(combine, terms[half:]))
