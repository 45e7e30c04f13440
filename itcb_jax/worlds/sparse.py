"""An MDP's arrays from SciPy's sparse matrices."""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from itcb_jax.numerics import checks
from itcb_jax.numerics.limits import require_fits
from itcb_jax.planning.sparse import prefers_sparse


class Slots(NamedTuple):
    """The next states of each pair, and their chances, as [state, action, slot] arrays."""

    successors: np.ndarray
    chances: np.ndarray


def stacked(name: str, given: Any) -> Any:
    """A list with a sparse matrix for each action, as one sparse [state, action, next state] array.

    One sparse array keeps its axes, and anything else is returned as it is.
    """
    if sparse.issparse(given) or not _holds_sparse(given):
        return given

    shapes: set[tuple[int, ...]] = {getattr(matrix, "shape", ()) for matrix in given}
    shape = shapes.pop()
    if shapes or len(shape) != 2 or shape[0] != shape[1]:
        raise ValueError(
            f"sparse {name} must be a list with one [state, next state] matrix for each action, "
            "all of one size: give any other form as a dense array"
        )
    states, actions = shape[0], len(given)
    if states == actions > 1:
        raise ValueError(
            f"{name} lists {actions} sparse matrices of {states} x {states}, so there may be one for "
            "each action or for each state. Give a dense [state, action, next state] array: with one "
            f"for each action, that is np.stack([matrix.toarray() for matrix in {name}], axis=1)"
        )
    return sparse.coo_array(sparse.hstack([sparse.coo_array(x) for x in given])).reshape(
        (states, actions, states)
    )


def densified(name: str, given: Any) -> Any:
    if not sparse.issparse(given):
        return given
    require_fits("this MDP", f"table of {name}", math.prod(given.shape))
    return given.toarray()


def slots_of(transitions: Any) -> Slots | None:
    """Those of a sparse [state, action, next state] array, if it is better kept sparse."""
    shape: Any = np.shape(transitions) if sparse.issparse(transitions) else ()
    if len(shape) != 3 or shape[0] != shape[2]:
        return None
    states, actions = shape[:2]
    rows = _by_rows(transitions)
    lengths = np.diff(rows.indptr)
    if not prefers_sparse(states, actions, slots := max(int(lengths.max(initial=0)), 1)):
        return None
    require_fits("this MDP", "table of transitions", 2 * slots * states * actions)
    is_used = np.arange(slots) < lengths[:, None]
    successors, chances = np.zeros(is_used.shape, np.int32), np.zeros(is_used.shape)
    successors[is_used], chances[is_used] = rows.indices, checks.finite("transitions", rows.data)
    return Slots(*(x.reshape(states, actions, slots) for x in (successors, chances)))


def at_slots(given: Any, successors: np.ndarray) -> Any:
    """A dense or sparse [state, action, next state] array's entries, as [state, action, slot]."""
    state, action = np.indices(successors.shape)[:2]
    if not sparse.issparse(given):
        return given[state, action, successors]
    rows = state * successors.shape[1] + action
    entries = _by_rows(given)[rows.ravel(), successors.ravel()]
    return np.reshape(entries, successors.shape)


def _by_rows(array: Any) -> Any:
    """A new [state and action, next state] matrix, with each entry that is not 0 once, in order."""
    rows = sparse.csr_array(array.reshape((-1, array.shape[2])), copy=True)
    rows.sum_duplicates()
    rows.eliminate_zeros()
    return rows


def _holds_sparse(given: Any) -> bool:
    is_objects = isinstance(given, np.ndarray) and given.dtype == object and given.ndim > 0
    if is_objects or isinstance(given, list | tuple):
        return any(map(_holds_sparse, given))
    return bool(sparse.issparse(given))
