"""Kernel matrices over finite sets of points."""

import math
from collections.abc import Callable
from typing import Any, Literal

import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from itcb_jax.numerics import checks
from itcb_jax.numerics.elementary import flat_root

KernelName = Literal["rbf", "matern12", "matern32", "matern52"]
KernelFunction = Callable[[Any, Any], ArrayLike]
MOST_POINTS = 5_000

# Matérn kernels: 2 nu, and the polynomial that multiplies exp(-x), where x = sqrt(2 nu) distance.
_MATERN: dict[str, tuple[int, Callable[[Any], Any]]] = {
    "matern12": (1, lambda x: 1),
    "matern32": (3, lambda x: 1 + x),
    "matern52": (5, lambda x: 1 + x + x * x / 3),
}


def kernel_matrix(
    kernel: KernelName | ArrayLike | KernelFunction,
    points: ArrayLike | None,
    length_scale: ArrayLike,
) -> Any:
    """[count, count], in double precision unless it is traced."""
    lengths = checks.positive("length_scale", length_scale, None)
    if not (isinstance(kernel, str) or callable(kernel)):
        if points is not None:
            raise ValueError("kernel is a matrix already: leave points out")
        checks.require("length_scale", lengths, lambda x: x == 1, "cannot rescale a kernel matrix")
        matrix = checks.finite("kernel", kernel, 2)
        return _square(matrix, len(matrix))
    places = _checked_points(points)
    lengths = checks.broadcast("length_scale", lengths, places.shape[1:], "dim")
    if callable(kernel):
        scaled = places / lengths[None]
        return _square(checks.finite("kernel(points, points)", kernel(scaled, scaled)), len(scaled))
    name = checks.one_of("kernel", kernel, "rbf", *_MATERN)
    return _stationary_kernel(name, sum(gaps**2 for gaps in map(_scaled_gaps, places.T, lengths)))


def _checked_points(points: ArrayLike | None) -> Any:
    if points is None:
        raise ValueError("points is missing: give [count, dim] points, or a matrix for kernel")
    array = checks.finite("points", points)
    if array.ndim not in (1, 2) or not array.size:
        raise ValueError(f"points must be [count] or [count, dim], but its shape is {array.shape}")
    return array.reshape(checks.count("the number of points", len(array), most=MOST_POINTS), -1)


def _square(matrix: Any, count: int) -> Any:
    if matrix.shape != (checks.count("the number of points", count, most=MOST_POINTS), count):
        raise ValueError(f"kernel must give a [{count}, {count}] matrix, not {matrix.shape}")
    return matrix


def _scaled_gaps(column: Any, length: Any) -> Any:
    """[count, count]: the differences in one coordinate, in units of ``length``."""
    if checks.is_traced(column, length):
        # XLA would fuse an earlier division into the difference, and leave equal points apart.
        return (column[:, None] - column[None]) / length
    return np.subtract.outer(column / length, column / length)


def _stationary_kernel(name: str, squared: Any) -> Any:
    xp: Any = jnp if checks.is_traced(squared) else np
    if name == "rbf":
        return xp.exp(-squared / 2)
    order, polynomial = _MATERN[name]
    distance = math.sqrt(order) * flat_root(squared)
    return polynomial(distance) * xp.exp(-distance)
