"""Kernel matrices over finite sets of points."""

import math
from collections.abc import Callable
from typing import Any, Literal

import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from itcb_jax.numerics import checks

KernelName = Literal["rbf", "matern12", "matern32", "matern52"]
KernelFunction = Callable[[Any, Any], ArrayLike]
MOST_POINTS = 5_000

# Matérn kernels: 2 nu, and the polynomial that multiplies exp(-x), where x = sqrt(2 nu) distance.
_MATERN: dict[str, tuple[int, Callable[[Any], Any]]] = {
    "matern12": (1, lambda x: 1),
    "matern32": (3, lambda x: 1 + x),
    "matern52": (5, lambda x: 1 + x + x * x / 3),
}


def kernel_matrix(kernel: Any, points: ArrayLike | None, length_scale: ArrayLike) -> Any:
    """[count, count], in double precision unless it is traced."""
    lengths = checks.positive("length_scale", length_scale, None)
    if not (isinstance(kernel, str) or callable(kernel)):
        if points is not None:
            raise ValueError("kernel is a matrix already: leave points out")
        checks.require("length_scale", lengths, lambda x: x == 1, "cannot rescale a kernel matrix")
        matrix = checks.finite("kernel", kernel, 2)
        return _square(matrix, len(matrix))
    scaled = _checked_points(points)
    scaled = scaled / checks.broadcast("length_scale", lengths, scaled.shape[1:], "dim")
    if callable(kernel):
        return _square(checks.finite("kernel(points, points)", kernel(scaled, scaled)), len(scaled))
    return _named(checks.one_of("kernel", kernel, "rbf", *_MATERN), scaled)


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


def _named(name: str, points: Any) -> Any:
    xp: Any = jnp if checks.is_traced(points) else np
    squared = sum((column[:, None] - column[None]) ** 2 for column in points.T)
    if name == "rbf":
        return xp.exp(-squared / 2)
    order, polynomial = _MATERN[name]
    distance = math.sqrt(order) * xp.sqrt(squared)
    return polynomial(distance) * xp.exp(-distance)
