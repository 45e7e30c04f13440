"""Stops XLA from computing an array again inside every kernel that reads it."""

import contextlib
import contextvars
from collections.abc import Iterator
from typing import TypeVar

import jax
from jax import Array, lax
from jax.experimental.xla_metadata import set_xla_metadata

Tree = TypeVar("Tree")

DROPS_BARRIERS = jax.__version_info__ < (0, 11)
"""Whether XLA removes barriers before it fuses, unless a compiler option forbids that."""

_barrier = contextvars.ContextVar("barrier", default=lax.optimization_barrier)
_called_barrier = jax.jit(lax.optimization_barrier)


def materialise(tree: Tree) -> Tree:
    """Have each array computed once."""
    return jax.tree.map(_barrier.get(), tree)


def _uninlined_call(array: Array) -> Array:
    return set_xla_metadata(_called_barrier(array), inlineable="false")


@contextlib.contextmanager
def lasting_barriers(needed: bool) -> Iterator[None]:
    """Under a caller's ``jit`` our options do not apply. XLA cannot fuse across a call either."""
    token = _barrier.set(_uninlined_call if needed and DROPS_BARRIERS else lax.optimization_barrier)
    try:
        yield
    finally:
        _barrier.reset(token)
