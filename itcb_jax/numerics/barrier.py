"""Stops XLA from computing an array again inside every kernel that reads it."""

import functools
import inspect
from collections.abc import Callable

import jax
from jax import Array, lax

from itcb_jax.numerics.target import current_target, is_for_cpu

_called_barrier = jax.jit(lax.optimization_barrier)


def materialise[Tree](tree: Tree) -> Tree:
    """Have each array computed once."""
    return jax.tree.map(together, tree)


def materialise_on_cpu[Tree](tree: Tree) -> Tree:
    """For a barrier that only saves work. On an accelerator it would cost a launch instead."""
    return materialise(tree) if is_for_cpu() else tree


def computed_once[**Arguments, Tree](
    function: Callable[Arguments, Tree],
) -> Callable[Arguments, Tree]:
    """Materialise a function's results, so that its body shows only the formula."""

    @functools.wraps(function)
    def call(*positional: Arguments.args, **named: Arguments.kwargs) -> Tree:
        return materialise(function(*positional, **named))

    return call


def own_kernel[**Arguments, Tree](
    *, stored: tuple[str, ...]
) -> Callable[[Callable[Arguments, Tree]], Callable[Arguments, Tree]]:
    """:func:`computed_once`, for a formula that reads the ``stored`` arguments many times."""

    def decorate(function: Callable[Arguments, Tree]) -> Callable[Arguments, Tree]:
        signature = inspect.signature(function)

        @functools.wraps(function)
        def call(*positional: Arguments.args, **named: Arguments.kwargs) -> Tree:
            given = signature.bind(*positional, **named)
            for name in stored:
                given.arguments[name] = materialise(given.arguments[name])
            return function(*given.args, **given.kwargs)

        return computed_once(call)

    return decorate


def entrywise(formula: Callable[[Array], Array], array: Array) -> Array:
    """``formula(array)``. A long one vectorises only over one stored, flat array."""
    return materialise(formula(materialise(array.ravel()))).reshape(array.shape)


def together[Tree](tree: Tree) -> Tree:
    """Have every array computed before any of them is read."""
    if current_target().is_old_cpu:
        from jax.experimental.xla_metadata import set_xla_metadata  # Only the lanes need it.

        # It drops barriers before it fuses, but it cannot fuse across a call either.
        return set_xla_metadata(_called_barrier(tree), inlineable="false")
    return lax.optimization_barrier(tree)
