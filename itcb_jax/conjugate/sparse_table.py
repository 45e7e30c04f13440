"""A table that lists only the entries that are not zero, and whose work grows with their number."""

import functools
from collections.abc import Callable
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from itcb_jax.numerics import checks
from itcb_jax.numerics.axes import Count, VisitIndices
from itcb_jax.numerics.entries import entries_at
from itcb_jax.numerics.limits import require_fits
from itcb_jax.numerics.struct import Struct, either, static
from itcb_jax.numerics.target import is_for_cpu

# The room that a table starts with. A row drawn from the default prior shows this many next states
# in some 6,000 visits.
ROOM_PER_ROW = 16
_LEAST_ROOM = 2**16
_BLOCKS_IN_ROWS = 4
_LEAST_BLOCK = 256
_END = -1


class SparseTable(Struct):
    """Entries of a [column, row] table, in the order of their coming. All rows share the room.

    A traced table cannot grow. If it runs out of room, all its sums are NaN from then on.

    A CPU walks through the entries in use. An accelerator takes the whole room at once, since it
    would wait for the host in each step of a walk.
    """

    entries: Array
    """[place]. They are 0 beyond ``length``."""
    rows: Array
    columns: Array
    previous: Array
    """The place of the same row's entry before this one, or -1."""
    latest: Array
    """[row]: the place of its last entry, or -1."""
    length: Count
    width: int = static()
    """The number of columns."""

    @classmethod
    def empty(cls, width: int, rows: int) -> Self:
        """Of integers."""
        room = _room_for(max(ROOM_PER_ROW * rows, _LEAST_ROOM), width, rows)
        zeros, latest = jnp.asarray(np.zeros(room, np.int32)), np.full(rows, _END, np.int32)
        return cls(zeros, zeros, zeros, zeros, jnp.asarray(latest), jnp.asarray(np.int32(0)), width)

    def emptied(self) -> Self:
        """With the same room."""
        blank = jax.tree.map(checks.zeros_like, self)
        return blank.replace(latest=blank.latest + _END)

    def with_room(self, more: int) -> Self:
        """Able to take so many more entries: itself, if it is already, or is traced."""
        if checks.is_traced(self):
            return self
        rows, held = len(self.latest), len(self.entries)
        if (length := int(self.length)) > held:
            raise ValueError(
                "this posterior or history ran out of room inside your jit or scan: start again "
                "from prior.with_room(periods)"
            )
        if min(length + more, self.width * rows) <= held:
            return self
        # Doubling keeps the shapes, and so the programs, few.
        room = _room_for(1 << (length + more - 1).bit_length(), self.width, rows)
        listed = "entries", "rows", "columns", "previous"
        return self.replace(**{name: padded(getattr(self, name), room) for name in listed})

    def counted(self, rows: VisitIndices, columns: VisitIndices) -> Self:
        """With 1 added for each observation. A row may appear several times."""
        return self.with_room(rows.size)._counted(rows, columns)

    @jax.jit
    def _counted(self, rows: VisitIndices, columns: VisitIndices) -> Self:
        observed = rows.ravel(), columns.ravel()
        return lax.scan(lambda table, x: (table.with_one_more(*x), None), self, observed)[0]

    def with_one_more(self, row: Array, column: Array) -> Self:
        place = self._place_of(row, column)
        is_new, room = place == self.length, len(self.entries)
        # Only a new entry is linked, and only if it fits: any other write falls outside the arrays.
        new = jnp.where(is_new, place, room)
        linked = jnp.where(new < room, row, len(self.latest))
        return self.replace(
            entries=self.entries.at[place].add(1, mode="drop"),
            rows=self.rows.at[new].set(row, mode="drop"),
            columns=self.columns.at[new].set(column, mode="drop"),
            previous=self.previous.at[new].set(self.latest[row], mode="drop"),
            latest=self.latest.at[linked].set(place, mode="drop"),
            length=jnp.minimum(self.length + is_new.astype(jnp.int32), room + 1),
        )

    def _place_of(self, row: Array, column: Array) -> Array:
        """Or ``length``, if it has none."""
        if not is_for_cpu():
            is_it = (self._owners == row) & (self.columns == column)
            return jnp.where(is_it, self._places, self.length).min()

        def look(found: Array, place: Array) -> Array:
            return jnp.where(entries_at(self.columns, place) == column, place, found)

        return self._along(row, look, self.length)

    def spent(self, row: Array, scale: Array, amount: Array, column: Array) -> tuple[Array, Array]:
        """Take a row's entries, times ``scale``, from ``amount``, the latest first.

        Returns the last column at which there was any to take, or else ``column``, and what is left.
        """
        if not is_for_cpu():
            is_own = self._owners == row
            costs = jnp.where(is_own, scale * self.entries.astype(float), 0)
            earlier = jnp.append(lax.cumsum(costs, reverse=True), 0)
            is_reached = is_own & (amount > earlier[1:])
            last = entries_at(self.columns, is_reached.argmax().astype(jnp.int32))
            return jnp.where(is_reached.any(), last, column), amount - earlier[0]

        def take(carried: tuple[Array, Array], place: Array) -> tuple[Array, Array]:
            chosen, left = carried
            cost = scale * entries_at(self.entries, place).astype(float)
            return jnp.where(left > 0, entries_at(self.columns, place), chosen), left - cost

        return self._along(row, take, (column, amount))

    def leaders(self, rows: Array, term: Callable[[Array], Array]) -> tuple[Array, Array, Array]:
        """Some rows' largest counts, the sums of their others, and the sums of ``term`` of those.

        The term must be 0 at a count of 0.
        """
        if not is_for_cpu():
            most = jnp.zeros_like(self.latest).at[self._owners].max
            largest = most(self.entries, mode="drop")
            is_largest = self.entries == entries_at(largest, self.rows)
            leader = most(jnp.where(is_largest, self._places, 0), mode="drop")
            is_leader = self._places == entries_at(leader, self.rows)
            others = self.replace(entries=jnp.where(is_leader, 0, self.entries))
            rest, terms = others.sums(dtype=jnp.int32), others.sums(lambda x, *_: term(x))
            return largest[rows], rest[rows], terms[rows]

        def take(carried: tuple[Array, Array, Array], place: Array) -> tuple[Array, Array, Array]:
            (largest, rest, terms), count = carried, entries_at(self.entries, place)
            lesser = jnp.minimum(largest, count)
            return jnp.maximum(largest, count), rest + lesser, terms + term(lesser.astype(float))

        none = jnp.zeros(rows.shape, jnp.int32)
        return self._along(rows, take, (none, none, jnp.zeros(rows.shape)))

    @property
    def _places(self) -> Array:
        return lax.iota(jnp.int32, len(self.entries))

    @property
    def _owners(self) -> Array:
        """[place]: its row, or one past the last if it is not in use."""
        return jnp.where(self._places < self.length, self.rows, len(self.latest))

    def _along[Tree](self, rows: Array, take: Callable[[Tree, Array], Tree], start: Tree) -> Tree:
        """Fold ``take(carried, place)`` over the entries of each of some rows."""

        def earlier(now: tuple[Array, Tree]) -> tuple[Array, Tree]:
            is_live, place = now[0] != _END, jnp.maximum(now[0], 0)
            taken = entries_at(self.previous, place), take(now[1], place)
            return either(is_live, taken, now)

        first = self.latest[rows], start
        return lax.while_loop(lambda now: jnp.any(now[0] != _END), earlier, first)[1]

    def sums(
        self, term: Callable[..., Array] | None = None, *others: Array, dtype: Any = float
    ) -> Array:
        """Each row's sum of its entries, or of ``term(entries, rows, columns, *others)``.

        ``others`` have a number for each place. A term must be 0 where its entry is.
        """

        def add(total: Array, _: Array, entries: Array, rows: Array, *rest: Array) -> Array:
            terms = entries.astype(dtype)
            terms = terms if term is None else term(terms, rows, *rest)
            if not is_for_cpu():
                # Spare places would all queue to add their zeros to the first row.
                return total.at[self._owners].add(terms, mode="drop")
            return total.at[rows].add(terms, mode="promise_in_bounds", wrap_negative_indices=False)

        start = jnp.zeros(len(self.latest), dtype)
        start = self.unless_full(start) if dtype is float else start
        return self._by_blocks(add, start, self.entries, self.rows, self.columns, *others)

    def mapped(self, function: Callable[[Array, Array], Array]) -> Self:
        """With ``function(entries, first place)``, which must keep zeros, for each block's entries."""
        if not is_for_cpu():
            blocks = self.entries.astype(float).reshape(-1, size := _block(len(self.latest)))
            return self.replace(entries=jax.vmap(function)(blocks, self._places[::size]).ravel())

        def write(result: Array, first: Array, entries: Array) -> Array:
            made = function(entries.astype(float), first)
            return lax.dynamic_update_slice(result, made, (first,), allow_negative_indices=False)

        start = jnp.zeros(len(self.entries))
        return self.replace(entries=self._by_blocks(write, start, self.entries))

    def unless_full(self, value: Array) -> Array:
        """NaN, or -1 for a count, if an observation found no room."""
        spoilt = -1 if jnp.issubdtype(value.dtype, jnp.integer) else jnp.nan
        return jnp.where(self.length > len(self.entries), spoilt, value)

    def dense(self) -> Array:
        """[column, row]."""
        require_dense(self.width, len(self.latest))
        zeros = jnp.zeros((self.width, len(self.latest)), self.entries.dtype)
        return zeros.at[self.columns, self.rows].add(self.entries)

    def _by_blocks(self, take: Callable[..., Array], start: Array, *arrays: Array) -> Array:
        """Fold ``take(carried, first place, *blocks)`` over the blocks that are in use."""
        if not is_for_cpu():
            return take(start, jnp.int32(0), *arrays)
        size = _block(len(self.latest))

        def later(now: tuple[Array, Array]) -> tuple[Array, Array]:
            cut = functools.partial(lax.dynamic_slice, allow_negative_indices=False)
            return now[0] + size, take(now[1], now[0], *(cut(x, now[:1], (size,)) for x in arrays))

        end = jnp.minimum(self.length, len(self.entries))
        return lax.while_loop(lambda now: now[0] < end, later, (jnp.int32(0), start))[1]


def padded(array: Array, length: int) -> Array:
    """With zeros, on the host, where no shape has to be compiled."""
    if len(array) == length:
        return array
    return jnp.asarray(np.pad(np.asarray(array), (0, length - len(array))))


def require_dense(width: int, rows: int) -> None:
    require_fits("this MDP", "dense transition table", width * rows)


def _block(rows: int) -> int:
    return max(rows // _BLOCKS_IN_ROWS, _LEAST_BLOCK)


def _room_for(entries: int, width: int, rows: int) -> int:
    """Whole blocks, and no more than the table could ever fill."""
    entries = min(entries, width * rows)
    require_fits("this run", "list of the transitions that so many periods could show", entries)
    return entries + -entries % _block(rows)
