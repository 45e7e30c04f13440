"""The one simulation loop, for one seed of any model."""

import operator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from itcb_jax.agents.base import Agent
from itcb_jax.numerics import random
from itcb_jax.numerics.compensated import Total
from itcb_jax.numerics.struct import Struct, has_users_code
from itcb_jax.protocols import Belief, Environment
from itcb_jax.simulation.recorders import Moment, Recorder, Snapshot

IMPOSSIBLE = "_impossible"
"""Among a run's results: whether it failed on an outcome that the prior rules out."""


class Streams(NamedTuple):
    """One seed's independent keys. Each is folded with the period before use."""

    world: Array
    init: Array
    agent: Array
    outcome: Array
    context: Array
    recorder: Array


class Progress(NamedTuple):
    period: Array
    environment: Environment
    optimal_value: Array
    state: Any
    belief: Belief | None
    """The posterior, unless the agent's state holds it."""
    failed: Array
    impossible: Array | None
    """None in a built-in world, which ``check_world`` vouches for."""

    def flags(self) -> dict[str, Array]:
        if self.impossible is None:
            return {"failed": self.failed}
        return {"failed": self.failed | self.impossible, IMPOSSIBLE: self.impossible}


class Setup(Struct):
    """Everything about a run but its key."""

    prior: Belief
    agent: Agent
    world: Belief | Environment | None
    recorders: dict[str, Recorder | Snapshot]
    periods: Any
    recorded: Any
    """The periods after which to report, in rising order."""

    def run(self, key: Array) -> dict[str, Array]:
        """Each quantity at the recorded periods, and whether the run failed."""
        streams = Streams(*random.split(key, len(Streams._fields)))

        def one_period(_: Any, carry: tuple[Progress, Any]) -> tuple[Progress, Any]:
            progress, _, amounts = self._play(streams, carry[0])
            return progress, {name: carry[1].get(name, zero).add(x) for name, x in amounts.items()}

        def report(carry: tuple[Progress, Any], period: Array) -> tuple[Any, dict[str, Array]]:
            progress, totals = lax.fori_loop(carry[0].period, period, one_period, carry)
            values = {name: total.value for name, total in totals.items()}
            return (progress, totals), _joined(values, self._measure(Snapshot, streams, progress))

        start = self._in_lasting_types(streams, self._start(streams))
        # Without jit the totals can join the loop later, so users' code is never given a tracer.
        names = {} if jax.config.jax_disable_jit else jax.eval_shape(self._play, streams, start)[2]
        zero = Total.starting_at(jnp.zeros(()))
        totals = dict.fromkeys(names, zero)
        (final, _), values = lax.scan(report, (start, totals), self.recorded)
        return values | final.flags()

    def trace(self, key: Array, periods: int) -> dict[str, Any]:
        """The environment, and every period's action, outcome and uncumulated measurements."""
        streams = Streams(*random.split(key, len(Streams._fields)))

        def one_period(progress: Progress, _: None) -> tuple[Progress, dict[str, Any]]:
            after, (action, outcome), amounts = self._play(streams, progress)
            seen = {"action": action, "outcome": outcome}
            context = progress.environment.context()
            if context is not None and after.environment.advance(key) is not None:
                seen["context"] = context
            return after, seen | _joined(amounts, self._measure(Snapshot, streams, after))

        start = self._in_lasting_types(streams, self._start(streams))
        final, values = lax.scan(one_period, start, length=periods)
        return values | {"environment": start.environment, "failed": final.flags()["failed"]}

    def _start(self, streams: Streams) -> Progress:
        world = self.prior if self.world is None else self.world
        environment = world.sample(streams.world) if isinstance(world, Belief) else world
        self.prior.check_world(environment)
        if (changed := environment.advance(random.fold_in(streams.context, 0))) is not None:
            environment = changed
        prior = self.prior.with_context(environment.context())
        state = self.agent.init(streams.init, prior, self.periods)
        is_read = any(recorder.reads_belief for recorder in self.recorders.values())
        belief = prior if is_read and self.agent.posterior(state) is None else None
        impossible = jnp.bool_(False) if has_users_code(jax.tree.structure(environment)) else None
        best = environment.optimal_value()
        return Progress(
            jnp.int32(0), environment, best, state, belief, jnp.bool_(False), impossible
        )

    def _in_lasting_types(self, streams: Streams, progress: Progress) -> Progress:
        """A state that starts in 32 bits, as users' often do, widens when it meets float64 outcomes."""
        is_users = has_users_code(jax.tree.structure(self))
        if jax.config.jax_disable_jit or not (is_users and jax.config.jax_enable_x64):
            return progress
        leaves, structure = jax.tree.flatten(progress)
        for _ in leaves:  # Each round may widen an array that another one reads.
            after = jax.eval_shape(self._play, streams, jax.tree.unflatten(structure, leaves))[0]
            if len(jax.tree.leaves(after)) != len(leaves):
                break
            widened = list(map(_widened_like, leaves, jax.tree.leaves(after)))
            if all(map(operator.is_, widened, leaves)):
                break
            leaves = widened
        return jax.tree.unflatten(structure, leaves)

    def _play(
        self, streams: Streams, progress: Progress
    ) -> tuple[Progress, tuple[Any, Any], dict[str, Array]]:
        period, environment, optimal_value, state, belief, failed, impossible = progress
        action = self.agent.act(random.fold_in(streams.agent, period), state)
        action = jax.tree.map(jnp.asarray, action)
        failed |= ~environment.admits(action)
        outcome = environment.step(random.fold_in(streams.outcome, period), action)
        if impossible is not None:
            impossible |= jnp.logical_not(self.prior.explains(outcome)) & ~failed
        amounts = self._measure(Recorder, streams, progress, action, outcome)
        state = self.agent.update(state, action, outcome)
        belief = None if belief is None else belief.update(action, outcome)

        if (
            changed := environment.advance(random.fold_in(streams.context, period + 1))
        ) is not None:
            environment, optimal_value = changed, changed.optimal_value()
            if (context := changed.context()) is not None:
                state = self.agent.observe(state, context)
                belief = None if belief is None else belief.with_context(context)
        return (
            Progress(period + 1, environment, optimal_value, state, belief, failed, impossible),
            (action, outcome),
            amounts,
        )

    def _measure(
        self, kind: type, streams: Streams, progress: Progress, *seen: Any
    ) -> dict[str, Array]:
        period, environment, optimal_value, state, belief, *_ = progress
        belief = self.agent.posterior(state) if belief is None else belief
        key = random.fold_in(streams.recorder, period)
        moment = Moment(
            key, period, self.periods, environment, optimal_value, belief, self.agent, state
        )
        values: dict[str, Array] = {}
        for name, recorder in self.recorders.items():
            if isinstance(recorder, kind):
                measured = recorder.measure(moment, *seen)
                parts = (
                    {f"{name}_{part}": x for part, x in measured.items()}
                    if isinstance(measured, dict)
                    else {name: measured}
                )
                for label, value in parts.items():
                    if jnp.shape(value):
                        raise ValueError(
                            f"the recorder {label!r} must measure one number, not {jnp.shape(value)}"
                        )
                    values = _joined(values, {label: jnp.asarray(value, float)})
        return values


def _joined(left: dict[str, Array], right: dict[str, Array]) -> dict[str, Array]:
    if clash := left.keys() & right.keys():
        raise ValueError(
            f"record: two quantities are named {min(clash)!r}, since the parts of a recorder's dict "
            "are named RECORDER_PART: rename one of them"
        )
    return left | right


def _widened_like(leaf: Any, later: Any) -> Any:
    pair = jnp.result_type(leaf), later.dtype
    is_narrower = pair in ((jnp.float32, jnp.float64), (jnp.int32, jnp.int64))
    return jnp.asarray(leaf, later.dtype) if is_narrower else leaf
