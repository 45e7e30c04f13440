"""An MDP's arrays from SciPy's sparse matrices."""

import math
from typing import Any

import numpy as np
from scipy import sparse

from itcb_jax.numerics.limits import require_fits


def densified(name: str, given: Any) -> Any:
    """A list with a sparse matrix for each action, as [state, action, next state].

    One sparse array keeps its axes, and anything else is returned as it is.
    """
    if sparse.issparse(given):
        require_fits("this MDP", f"table of {name}", math.prod(given.shape))
        return given.toarray()
    if not _holds_sparse(given):
        return given

    shapes: set[tuple[int, ...]] = {getattr(matrix, "shape", ()) for matrix in given}
    shape = shapes.pop()
    if shapes or len(shape) != 2 or shape[0] != shape[1]:
        raise ValueError(
            f"sparse {name} must be a list with one [state, next state] matrix for each action, "
            "all of one size: give any other form as a dense array"
        )
    states, actions = shape[0], len(given)
    require_fits("this MDP", f"table of {name}", states * actions * states)
    if states == actions > 1:
        raise ValueError(
            f"{name} lists {actions} sparse matrices of {states} x {states}, so there may be one for "
            "each action or for each state. Give a dense [state, action, next state] array: with one "
            f"for each action, that is np.stack([matrix.toarray() for matrix in {name}], axis=1)"
        )
    return np.stack([sparse.coo_array(matrix).toarray() for matrix in given], axis=1)


def _holds_sparse(given: Any) -> bool:
    is_objects = isinstance(given, np.ndarray) and given.dtype == object and given.ndim > 0
    if is_objects or isinstance(given, list | tuple):
        return any(map(_holds_sparse, given))
    return bool(sparse.issparse(given))
