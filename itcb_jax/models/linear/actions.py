"""Random sets of actions, for bandits whose actions are drawn for each seed or period."""

import math
from collections.abc import Callable

import jax.numpy as jnp
from jax import Array

from itcb_jax.numerics import checks, random
from itcb_jax.numerics.axes import Features, Key, Scalar
from itcb_jax.numerics.limits import require_fits
from itcb_jax.numerics.recipe import remembered
from itcb_jax.numerics.struct import Struct, static

ActionDrawer = Callable[[Array], Array]


class SphereActions(Struct, kind="sphere_actions"):
    radius: Scalar
    shape: tuple[int, int] = static()

    def __call__(self, key: Key) -> Features:
        directions = random.normal(key, self.shape)
        return directions * (self.radius / jnp.linalg.norm(directions, axis=1, keepdims=True))


class UniformActions(Struct, kind="uniform_actions"):
    radius: Scalar
    shape: tuple[int, int] = static()

    def __call__(self, key: Key) -> Features:
        return (2 * random.uniform(key, self.shape) - 1) * (self.radius / self.shape[1] ** 0.5)


def require_drawable(shape: tuple[int, ...]) -> None:
    """Refuse a [count, dim] set of actions that is too large for each seed to have its own."""
    require_fits("this bandit", f"set of {shape[0]:,} actions", math.prod(shape))


def _checked(count: int, dim: int, radius: float) -> tuple[Array, tuple[int, int]]:
    shape = checks.count("count", count), checks.count("dim", dim)
    require_drawable(shape)
    return checks.floats(checks.positive("radius", radius)), shape


@remembered
def sphere_actions(count: int, dim: int, radius: float = 1.0) -> SphereActions:
    """``count`` actions of norm ``radius``, in uniformly random directions."""
    return SphereActions(*_checked(count, dim, radius))


@remembered
def uniform_actions(count: int, dim: int, radius: float = 1.0) -> UniformActions:
    """``count`` actions with entries uniform on +/- radius / sqrt(dim), so of norm <= ``radius``."""
    return UniformActions(*_checked(count, dim, radius))
