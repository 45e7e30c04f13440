"""Turns the numbers in a run's fields into arrays of the working precision, or names one that won't."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from itcb_jax.numerics import checks


def as_arrays[Tree](tree: Tree) -> Tree:
    """In 32 bits, it is for a tree without an :func:`overflowing_field`."""
    with np.errstate(over="ignore"):
        return jax.tree.map_with_path(_converted, tree)


def overflowing_field(tree: Any) -> str | None:
    """The first field, with its value, that 32 bits would turn into another number altogether."""
    for path, leaf in jax.tree.leaves_with_path(tree):
        if not isinstance(leaf, jax.Array) and (lost := _lost(np.asarray(leaf))).size:
            return f"the field {_name(path)}, which is {lost[0]}"
    return None


def _lost(array: np.ndarray) -> np.ndarray:
    if array.dtype.kind not in "iuf" or array.dtype.itemsize <= 4:
        return np.empty(0)
    with np.errstate(over="ignore"):
        narrow = array.astype(f"{array.dtype.kind}4")
    if array.dtype.kind != "f":
        return array[narrow != array]
    # Tiny entries beside larger ones, such as a kernel's, lose nothing by becoming 0.
    vanishes = np.abs(narrow).max(initial=0) < np.finfo(np.float32).tiny
    return array[(np.isinf(narrow) & np.isfinite(array)) | (vanishes & (array != 0))]


def _converted(path: Any, leaf: Any) -> Any:
    if checks.is_key(leaf):
        return leaf
    array = leaf if checks.is_traced(leaf) else np.asarray(leaf)
    if not (jnp.issubdtype(array.dtype, jnp.number) or array.dtype == bool):
        raise ValueError(
            f"the field {_name(path)} holds {leaf!r:.80}, which JAX cannot take as numbers: "
            "declare it with itcb.static()"
        )
    if jnp.issubdtype(array.dtype, jnp.floating):
        return array.astype(jnp.result_type(float), copy=False)
    if checks.is_traced(array):
        return array
    fits = array.dtype == np.int64 and not _lost(array).size
    return array.astype(
        np.int32 if fits else jax.dtypes.canonicalize_dtype(array.dtype), copy=False
    )


def _name(path: Any) -> str:
    return jax.tree_util.keystr(path, simple=True, separator=".")
