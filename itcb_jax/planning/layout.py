"""The shape of a factored MDP, and where each factor's rows lie in its tables."""

import dataclasses
import itertools
import math
from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from itcb_jax.numerics.axes import Index, PerPair

Scope = tuple[int, ...]


@dataclasses.dataclass(frozen=True)
class Layout:
    """Sizes and scopes. A scope lists variables: the state variables first, then the actions.

    States and actions are numbered in row-major order of their variables. A table stacks the rows
    of all its factors, and one such block for each step if ``by_step``. Within a factor, action
    variables come first, so that the maximum over them vectorises.
    """

    state_sizes: tuple[int, ...]
    action_sizes: tuple[int, ...]
    transition_scopes: tuple[Scope, ...]
    reward_scopes: tuple[Scope, ...]
    horizon: int
    by_step: bool = False

    @classmethod
    def tabular(cls, states: int, actions: int, horizon: int, by_step: bool = False) -> "Layout":
        return cls((states,), (actions,), ((0, 1),), ((0, 1),), horizon, by_step)

    @property
    def states(self) -> int:
        return math.prod(self.state_sizes)

    @property
    def actions(self) -> int:
        return math.prod(self.action_sizes)

    @property
    def sizes(self) -> tuple[int, ...]:
        return self.state_sizes + self.action_sizes

    @property
    def is_tabular(self) -> bool:
        return self == self.flat

    @property
    def flat(self) -> "Layout":
        return Layout.tabular(self.states, self.actions, self.horizon, self.by_step)

    @property
    def blocks(self) -> int:
        return self.horizon if self.by_step else 1

    @property
    def reward_rows(self) -> int:
        """D_R: the rows of all reward factors."""
        return self.offsets(self.reward_scopes)[-1] * self.blocks

    @property
    def transition_rows(self) -> int:
        """D_P: the rows of all transition factors."""
        return self.offsets(self.transition_scopes)[-1] * self.blocks

    @property
    def axes(self) -> list[int]:
        """The variables in the order of the stored axes."""
        factors = len(self.state_sizes)
        return [*range(factors, len(self.sizes)), *range(factors)]

    def specification(self) -> dict[str, Any]:
        """As the constructors name them."""
        if not self.is_tabular:
            return dataclasses.asdict(self)
        return {name: getattr(self, name) for name in ("states", "actions", "horizon", "by_step")}

    def grid(self, scope: Sequence[int]) -> tuple[int, ...]:
        """The shape of a factor's rows on the stored axes: 1 outside its scope."""
        return tuple(self.sizes[axis] if axis in scope else 1 for axis in self.axes)

    def offsets(self, scopes: Sequence[Scope]) -> list[int]:
        """Each factor's first row in a block, and then the block's length."""
        return [0, *itertools.accumulate(math.prod(self.grid(scope)) for scope in scopes)]

    def row_states(self, scopes: Sequence[Scope]) -> Array | int:
        """How many states each row's factor tells apart: one number, if all factors agree."""
        counts = [math.prod(self.grid(scope)[len(self.action_sizes) :]) for scope in scopes]
        if len(set(counts)) == 1:
            return counts[0]
        lengths = np.diff(self.offsets(scopes))
        block = [jnp.full(length, float(x)) for length, x in zip(lengths, counts, strict=True)]
        return jnp.concatenate(block * self.blocks)

    def factors(self, scopes: Sequence[Scope], table: Array, step: Index = 0) -> list[Array]:
        """One step's factors of a [..., row] table, each on its :meth:`grid`."""
        offsets, table = self.offsets(scopes), self.block_at(table, step)
        return [
            table[..., start:end].reshape(*table.shape[:-1], *self.grid(scope))
            for scope, (start, end) in zip(scopes, itertools.pairwise(offsets), strict=True)
        ]

    def block_at(self, table: Array, step: Index) -> Array:
        """One step's rows of a [..., row] table."""
        if not self.by_step:
            return table
        rows = table.shape[-1] // self.horizon
        return lax.dynamic_slice_in_dim(table, step * rows, rows, table.ndim - 1)

    def pairs_at(self, table: Array, step: Index) -> Array:
        """One step's part of a tabular MDP's [..., row] table, as [..., state, action]."""
        return self.factors(self.transition_scopes, table, step)[0].swapaxes(-1, -2)

    def by_pair(self, array: Array) -> PerPair:
        """An array on the stored axes as [state, action]."""
        return jnp.broadcast_to(array, self.grid(self.axes)).reshape(self.actions, self.states).T

    def rows(
        self, scopes: Sequence[Scope], step: Array | np.ndarray, state: Array, action: Array
    ) -> Array:
        """The row of every factor, on a new last axis, for equally shaped steps, states, actions."""
        offsets, grids = self.offsets(scopes), np.array([self.grid(scope) for scope in scopes])
        strides = np.cumprod(grids[:, ::-1], axis=1)[:, ::-1] // grids * (grids > 1)
        terms: list[tuple[Any, Any]] = list(
            zip(
                _digits(action, self.action_sizes) + _digits(state, self.state_sizes),
                strides.T,
                strict=True,
            )
        )
        if self.by_step:
            terms.append((step, np.full(len(scopes), offsets[-1])))
        shape = (*jnp.shape(state), len(scopes))
        rows = jnp.broadcast_to(np.array(offsets[:-1], np.int32), shape)
        for digit, stride in terms:
            rows = rows + jnp.expand_dims(digit, -1) * jnp.broadcast_to(np.int32(stride), shape)
        return rows

    def state_digits(self, state: Array) -> Array:
        """The value of each state variable, on a new last axis."""
        return jnp.stack(_digits(state, self.state_sizes), -1)

    def state_of(self, digits: Array) -> Array:
        strides = self.states // np.cumprod(self.state_sizes)
        return (digits * np.int32(strides)).sum(dtype=jnp.int32)

    def table(self, scopes: Sequence[Scope], factors: Sequence[Any], xp: Any) -> Any:
        """Stack [block, *scope sizes, column] arrays as [column, row], padding with zeros."""
        columns, parts = max(factor.shape[-1] for factor in factors), []
        for scope, factor in zip(scopes, factors, strict=True):
            order = [1 + scope.index(axis) for axis in self.axes if axis in scope]
            rows = factor.transpose(factor.ndim - 1, 0, *order).reshape(
                factor.shape[-1], self.blocks, -1
            )
            parts.append(xp.pad(rows, ((0, columns - len(rows)), (0, 0), (0, 0))))
        return xp.concatenate(parts, axis=-1).reshape(columns, -1)

    def arrays(self, scopes: Sequence[Scope], table: Any) -> list[Array]:
        """A table's factors as users write them: [step if by_step, *scope sizes, column if any]."""
        blocks = table.reshape(-1, self.blocks, self.offsets(scopes)[-1])
        result = []
        for scope, (start, end) in zip(
            scopes, itertools.pairwise(self.offsets(scopes)), strict=True
        ):
            stored = [axis for axis in self.axes if axis in scope]
            factor = blocks[..., start:end].reshape(
                *blocks.shape[:2], *(self.sizes[a] for a in stored)
            )
            factor = factor.transpose(1, *(2 + stored.index(axis) for axis in scope), 0)
            factor = factor if self.by_step else factor[0]
            result.append(factor if table.ndim == 2 else factor[..., 0])
        return result

    def transition_arrays(self, table: Array) -> Any:
        """:meth:`arrays` without padding. A tabular MDP's one array is not put in a list."""
        arrays = self.arrays(self.transition_scopes, table)
        if table.ndim == 2:
            arrays = [x[..., :size] for x, size in zip(arrays, self.state_sizes, strict=True)]
        return arrays[0] if self.is_tabular else arrays

    def reward_arrays(self, table: Array) -> Any:
        arrays = self.arrays(self.reward_scopes, table)
        return arrays[0] if self.is_tabular else arrays


class LaidOut:
    """Gives an MDP, or a belief about one, the sizes that the planner asks for."""

    layout: Layout

    @property
    def states(self) -> int:
        return self.layout.states

    @property
    def actions(self) -> int:
        return self.layout.actions

    @property
    def horizon(self) -> int:
        return self.layout.horizon


def _digits(index: Array, sizes: tuple[int, ...]) -> list[Array]:
    digits, index = [], jnp.asarray(index, jnp.int32)
    for size in sizes[:0:-1]:
        digits.append(lax.rem(index, np.int32(size)))
        index = lax.div(index, np.int32(size))
    return [index, *digits[::-1]]
