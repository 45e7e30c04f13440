"""An agent whose outcomes come late."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from itcb_jax.agents.base import Agent
from itcb_jax.agents.wrappers.wrapper import Wrapper, either
from itcb_jax.numerics import checks
from itcb_jax.numerics.axes import Key
from itcb_jax.numerics.limits import require_fits
from itcb_jax.numerics.struct import compiled, static
from itcb_jax.protocols import Belief


class Period(NamedTuple):
    action: Any
    outcome: Any
    context: Any


class DelayedState(NamedTuple):
    inner: Any
    queue: Period
    """The last ``lag + 1`` periods, in a ring."""
    context: Any
    """The present one, once there has been any."""
    periods: Array


class Delayed(Wrapper[DelayedState], kind="delayed"):
    lag: int = static()

    def init(self, key: Key, prior: Belief, periods: ArrayLike) -> DelayedState:
        inner, model = self.agent.init(key, prior, periods), self.own_prior() or prior

        def example(key: Key) -> Period:
            environment = model.sample(key)
            # By hand, a prior may not have seen its first context yet.
            context = environment.context()
            state = self.with_first_context(context).agent.init(
                key, prior.with_context(context), periods
            )
            action = self.agent.act(key, state)
            return Period(action, environment.step(key, action), None)

        return DelayedState(inner, self._ring(jax.eval_shape(example, key)), None, jnp.int32(0))

    def _ring(self, example: Any) -> Any:
        entries = sum(x.size for x in jax.tree.leaves(example)) * (self.lag + 1)
        require_fits(f"a lag of {self.lag:,}", "queue of outcomes", entries)
        return jax.tree.map(lambda x: jnp.zeros((self.lag + 1, *x.shape), x.dtype), example)

    def inner(self, state: DelayedState) -> Any:
        return state.inner

    def observe(self, state: DelayedState, context: Any) -> DelayedState:
        inner, shown = self.agent.observe(state.inner, context), jax.tree.map(jnp.asarray, context)
        contexts = self._ring(shown) if state.context is None else state.queue.context
        return DelayedState(inner, state.queue._replace(context=contexts), shown, state.periods)

    def update(self, state: DelayedState, action: Any, outcome: Any) -> DelayedState:
        action, outcome = self.checked_period(state, action, outcome)
        # An MDP's policy may be left out, since its trajectory says what was done.
        action = jax.tree.map(lambda x: x[0], state.queue.action) if action is None else action
        return self._delivered(state, Period(action, outcome, state.context))

    @compiled
    def _delivered(self, state: DelayedState, now: Period) -> DelayedState:
        newest, oldest = state.periods % (self.lag + 1), (state.periods + 1) % (self.lag + 1)
        queue = jax.tree.map(lambda ring, x: _stored(ring, newest, x), state.queue, now)
        due = jax.tree.map(lambda ring: ring[oldest], queue)
        if now.context is None:
            told = self.agent.update(state.inner, due.action, due.outcome)
        else:
            # An action means what it did when it was taken.
            told = self.agent.observe(state.inner, due.context)
            told = self.agent.observe(self.agent.update(told, due.action, due.outcome), now.context)
        inner = either(state.periods >= self.lag, told, state.inner)
        return DelayedState(inner, queue, state.context, state.periods + 1)


def _stored(ring: Array, place: Array, value: ArrayLike) -> Array:
    if jnp.shape(value) != ring.shape[1:]:
        raise ValueError(
            f"delayed needs whole periods of one shape: {ring.shape[1:]}, not {jnp.shape(value)}"
        )
    if not np.can_cast(dtype := jnp.result_type(value), ring.dtype, "same_kind"):
        raise ValueError(
            f"delayed keeps outcomes as the prior's own environments give them, in {ring.dtype}, "
            f"but this one is {dtype}: let those environments return floats"
        )
    return ring.at[place].set(jnp.asarray(value, ring.dtype))


def delayed(agent: Agent, lag: int) -> Delayed:
    """``agent``, which is told each outcome ``lag`` periods late.

    With a lag of 0 it is unchanged. Its clock counts the outcomes that it has been told, and its
    guarantee is for no lag. Recorders read a posterior that has seen every outcome.

    Args:
        agent: any agent.
        lag: how many further actions are taken before an outcome is told. Each compiles anew.
    """
    return Delayed(agent, checks.count("lag", lag, least=0))
