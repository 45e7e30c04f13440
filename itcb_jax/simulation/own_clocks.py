"""The loop for an agent that plans only now and then, at times that differ from seed to seed.

A branch that one seed of a tile takes costs them all. So each seed keeps its own clock, and waits
when its plan is due. After a round of steps, all that wait plan together. No result depends on
where the rounds end, since every draw is keyed by its period or its episode.
"""

import functools
import operator
from collections.abc import Callable
from typing import Any, NamedTuple, cast

import jax
import jax.numpy as jnp
from jax import Array, lax

from itcb_jax.agents.replanning import Replanner, replanners_in, with_each_replanner
from itcb_jax.numerics.axes import Count, Flag

# Seeds wait for each other after this many reports, so that no round copies a longer record.
_BLOCK = 64
_FEW_STEPS = 8

Report = Callable[[Any], dict[str, Array]]


class _Progress(NamedTuple):
    run: Any
    slot: Count
    """The number of reports made."""
    reports: dict[str, Array]


def unplanned[Run](start: Run) -> Run:
    """A run's start, with its first plan left to the rounds. That spares compiling a planner."""
    return cast(Run, _changed(Replanner.unplanned, start))


def advanced_through[Run](
    step: Callable[[Run], Run], report: Report, start: Run, stops: Array, count: Count | int
) -> tuple[Run, dict[str, Array]]:
    """The ``RunState`` after the first ``count`` of ``stops``, and a report from each of them."""
    size = min(len(stops), _BLOCK)
    blocks = jnp.pad(stops, (0, -len(stops) % size)).reshape(-1, size)
    counts = jnp.clip(count - size * jnp.arange(len(blocks), dtype=jnp.int32), 0, size)

    def block(run: Run, part: tuple[Array, Count]) -> tuple[Run, dict[str, Array]]:
        return _in_rounds(step, lambda run: report(_waiting(run, False)), run, *part)

    last, reports = lax.scan(block, _waiting(start, True), (blocks, counts))
    # The seeds are in step again, and share their period.
    last = _waiting(last, False)._replace(period=jnp.maximum(_period(start), stops[count - 1]))
    return last, {name: x.ravel()[: len(stops)] for name, x in reports.items()}


def _in_rounds(
    step: Callable[[Any], Any], report: Report, start: Any, stops: Array, count: Count
) -> tuple[Any, dict[str, Array]]:
    slots = jnp.arange(len(stops), dtype=jnp.int32)

    def leg(limit: Count, now: _Progress) -> _Progress:
        """On to the next report, unless a plan or the round's end comes first."""
        stop = stops[now.slot]
        until = jnp.minimum(stop, limit)
        run = lax.while_loop(lambda run: (run.period < until) & _has_plan(run), step, now.run)

        def written() -> dict[str, Array]:
            write = functools.partial(jnp.where, slots == now.slot)
            return jax.tree.map(write, report(run), now.reports)

        is_there = (run.period >= stop) & _has_plan(run)
        reports = lax.cond(is_there, written, lambda: now.reports)
        return _Progress(run, now.slot + is_there.astype(jnp.int32), reports)

    def one_round(now: _Progress) -> _Progress:
        first = now.run.period
        limit = first + jnp.minimum(_patience(now.run), stops[count - 1] - first)

        def goes_on(now: _Progress) -> Flag:
            # A further leg keeps the others waiting, so it must be a short one.
            ahead = stops[now.slot] - now.run.period
            is_short = (now.run.period == first) | (
                ahead <= jnp.minimum(limit - now.run.period, _FEW_STEPS)
            )
            return (now.slot < count) & _has_plan(now.run) & is_short

        now = lax.while_loop(goes_on, functools.partial(leg, limit), now)
        return now._replace(run=_changed(Replanner.replanned, now.run))

    blank = jax.tree.map(lambda x: jnp.zeros(stops.shape, x.dtype), jax.eval_shape(report, start))
    last = lax.while_loop(
        lambda x: x.slot < count, one_round, _Progress(start, jnp.int32(0), blank)
    )
    return last.run, last.reports


def _period(run: Any) -> Count:
    return jnp.asarray(run.period, jnp.int32)


def _patience(run: Any) -> Count:
    """The most steps in a round. Near an episode's length, it wastes few steps and few plans."""
    period = _period(run)
    usual = period // jnp.maximum(replanners_in(run.agent)[0].episode.number, 1)
    # Episodes that grow by a step last about this long, and seeds agree on it.
    growing = jnp.sqrt(period.astype(jnp.float32)).astype(jnp.int32)
    return _FEW_STEPS + jnp.maximum(growing, usual) // 4 * 3


def _has_plan(run: Any) -> Flag:
    return ~functools.reduce(operator.or_, (x.episode.is_over for x in replanners_in(run.agent)))


def _waiting(run: Any, waits: bool) -> Any:
    return _changed(lambda part: part.replace(waits=waits), run)


def _changed(change: Callable[[Replanner], Replanner], run: Any) -> Any:
    return run._replace(agent=with_each_replanner(change, run.agent))
