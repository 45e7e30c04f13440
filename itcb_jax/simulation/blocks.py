"""The loop for an accelerator, where the host waits to read the condition of a loop of unknown length.

Periods run in blocks of a fixed length, so it waits once a block. Only the last few run singly.
"""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from itcb_jax.numerics.axes import Count

BLOCK = 32


def _in_blocks[Carry](run: Callable[[Any, Carry], Carry], start: Carry, periods: Count) -> Carry:
    """``run(length, carry)`` for each whole block, and then for the periods that are left."""
    blocks, rest = jnp.divmod(jnp.maximum(periods, 0), BLOCK)
    return run(rest, lax.fori_loop(jnp.int32(0), blocks, lambda _, now: run(BLOCK, now), start))


def advanced[Run](step: Callable[[Run], Run], start: Run, periods: Count) -> Run:
    def block(length: Any, state: Run) -> Run:
        return lax.fori_loop(0, length, lambda _, now: step(now), state)

    return _in_blocks(block, start, periods)


def advanced_through[Run](
    step: Callable[[Run], Run],
    report: Callable[[Run], dict[str, Array]],
    start: Run,
    stops: Array,
    count: Count | int,
) -> tuple[Run, dict[str, Array]]:
    """The ``RunState`` after the first ``count`` of ``stops``, and a report from each of them.

    Blocks run straight past the stops. Every period overwrites the next stop's report, which must
    therefore be cheap.
    """
    is_used = lax.iota(jnp.int32, len(stops)) < count

    def next_slots(periods: Array) -> Array:
        return jnp.sum(is_used[None] & (stops[None] <= periods[:, None]), 1, jnp.int32)

    def block(length: Any, carry: tuple[Any, Any]) -> tuple[Any, Any]:
        slots = next_slots(carry[0].period + lax.iota(jnp.int32, BLOCK))

        def period(number: Array, now: tuple[Any, Any]) -> tuple[Any, Any]:
            after = step(now[0])
            write = functools.partial(lax.dynamic_update_index_in_dim, index=slots[number], axis=0)
            return after, jax.tree.map(write, now[1], report(after))

        return lax.fori_loop(0, length, period, carry)

    first: Any = start
    blank = jax.tree.map(lambda x: jnp.full(stops.shape, x), report(first))
    last, reports = _in_blocks(block, (first, blank), stops[count - 1] - first.period)
    # Of equal stops, only the first was written.
    return last, {name: x[next_slots(stops - 1)] for name, x in reports.items()}
