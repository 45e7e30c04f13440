"""The transition operator: all that a planner or a rollout asks of an MDP's dynamics."""

from typing import Any, Self

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from itcb_jax.numerics import checks, random
from itcb_jax.numerics.axes import Index, Key, PerPair, PerState, RowTable
from itcb_jax.numerics.choice import categorical, running_total
from itcb_jax.numerics.struct import Struct, static
from itcb_jax.planning.elimination import expectation, transition_factors
from itcb_jax.planning.large_tables import prefers_occupancy
from itcb_jax.planning.layout import Layout


class Transitions(Struct):
    """The chance of each next state, in whatever form suits the MDP. ``step`` counts from 0."""

    table: RowTable
    """[next value, row]."""
    totals: RowTable | None
    """The table's running totals, if many draws will need them."""
    rows: Array | None
    """[row, next state]: a large table's transpose, in which a policy's own rows are contiguous."""
    layout: Layout = static()

    @staticmethod
    def of(layout: Layout, table: RowTable) -> "Transitions":
        form = Dense if len(layout.state_sizes) == 1 else Factored
        return form(table, totals=None, rows=None, layout=layout)

    def expect(self, values: PerState, step: Index = 0) -> PerPair:
        """The expectation of the next state's value, [state, action]."""
        raise NotImplementedError

    def push(self, occupancy: PerPair, step: Index = 0) -> PerState:
        """The chance of each next state, given the chance of each state and action."""
        occupancy = self._checked("occupancy", occupancy, "state", "action")
        # The transpose of the expectation.
        values = jnp.zeros(self.layout.states, self.table.dtype)
        return jax.vjp(lambda values: self.expect(values, step), values)[1](occupancy)[0]

    def draw(self, key: Key, state: Index, action: Index, step: Index = 0) -> Array:
        """A next state."""
        self._check_step(step)
        uniforms = random.uniform(key, (len(self.layout.state_sizes),), self.table.dtype)
        state = checks.indices("state", state, self.layout.states, ())
        action = checks.indices("action", action, self.layout.actions, ())
        return self.successor(uniforms, state, action, jnp.asarray(step, jnp.int32))

    def successor(self, uniforms: Array, state: Array, action: Array, step: Array) -> Array:
        """The next state that a uniform draw for each state variable selects."""
        rows = self.layout.rows(self.layout.transition_scopes, step, state, action)
        totals = running_total(self.table[:, rows]) if self.totals is None else self.totals[:, rows]
        return self.layout.state_of(categorical(uniforms, totals))

    def with_caches(self) -> Self:
        """For an environment, which draws from it and evaluates policies in every period."""
        rows = self.table.T if prefers_occupancy(self.layout) else None
        return self.replace(totals=running_total(self.table), rows=rows)

    def replace(self, **changes: Any) -> Self:
        stale = {"totals": None, "rows": None} if "table" in changes else {}
        return super().replace(**stale | changes)

    def _checked(self, name: str, value: ArrayLike, *axes: str) -> Array:
        sizes = {"state": self.layout.states, "action": self.layout.actions}
        array, shape = jnp.asarray(value, self.table.dtype), [sizes[axis] for axis in axes]
        if list(array.shape) != shape:
            raise ValueError(
                f"{name} must be [{', '.join(axes)}] = {shape}, not {list(array.shape)}"
            )
        return array

    def _check_step(self, step: Index) -> None:
        """JAX would read the nearest step's rows without a word."""
        if self.layout.by_step:
            checks.indices("step", step, self.layout.horizon, ())


class Dense(Transitions):
    """There is one state variable, so an expectation is one matrix product."""

    def expect(self, values: PerState, step: Index = 0) -> PerPair:
        self._check_step(step)
        values = self._checked("values", values, "state")
        (chances,) = self.layout.factors(self.layout.transition_scopes, self.table, step)
        flat = jnp.matmul(values, chances.reshape(len(values), -1), precision=lax.Precision.HIGHEST)
        return self.layout.by_pair(flat.reshape(chances.shape[1:]))


class Factored(Transitions):
    """The state's variables move independently, and no flat array is ever made."""

    def expect(self, values: PerState, step: Index = 0) -> PerPair:
        self._check_step(step)
        values = self._checked("values", values, "state")
        return expectation(self.layout, transition_factors(self.layout, self.table, step), values)


def dense(chances: ArrayLike) -> Transitions:
    """The operator of an array [state, action, next state], or [step, state, action, next state].

    A row may sum to less than 1: the rest ends the episode, as far as ``expect`` and ``push`` go.

    >>> dense([[[0.5, 0.5]], [[0.0, 1.0]]]).expect(jnp.array([0.0, 4.0])).tolist()
    [[2.0], [4.0]]
    """
    array = checks.nonnegative("chances", chances, None)
    if array.ndim not in (3, 4) or array.shape[-1] != array.shape[-3] or not array.size:
        raise ValueError(
            "chances must be [state, action, next state], with or without a leading axis of "
            f"steps, not {list(array.shape)}"
        )
    demand = "needs rows that sum to at most 1"
    checks.require("chances", array, lambda x: x.sum(-1) <= 1 + 1e-5, demand)
    by_step = array.ndim == 4
    array = checks.floats(array if by_step else array[None])
    layout = Layout.tabular(array.shape[1], array.shape[2], len(array), by_step)
    return Transitions.of(layout, layout.table(layout.transition_scopes, [array], jnp))
