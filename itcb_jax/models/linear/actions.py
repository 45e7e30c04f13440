"""Sets of actions with features: given, or drawn for each seed or period."""

import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from itcb_jax.numerics import checks, random
from itcb_jax.numerics.axes import Features, Key, Numbers, Scalar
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


def checked_actions(actions: ArrayLike | ActionDrawer) -> tuple[Any, ActionDrawer | None, int]:
    """The actions if they are given, their drawer if they are not, and their dimension."""
    drawer = known = None
    if callable(actions):
        drawer = actions if isinstance(actions, Struct) else jax.tree_util.Partial(actions)
        shape = jax.eval_shape(lambda: jnp.asarray(actions(jax.random.key(0)))).shape
    else:
        known = checks.finite("actions", actions)
        shape = known.shape
    if len(shape) != 2 or 0 in shape:
        raise ValueError(
            f"actions must be a non-empty [count, dim] array, but its shape is {shape}"
        )
    if drawer is not None:
        require_drawable(shape)
    return known, drawer, shape[1]


def require_drawer(actions: object) -> None:
    if not callable(actions):
        raise ValueError(
            "actions must be a function of a key, such as itcb.sphere_actions(count, dim)"
        )


def first_draw(draw_actions: ActionDrawer) -> Features:
    return checks.floats(draw_actions(jax.random.key(0)))


def drawn_count(draw_actions: ActionDrawer) -> int:
    return int(jax.eval_shape(lambda: first_draw(draw_actions)).shape[0])


def shown_actions(actions: Features | None) -> Features:
    if actions is None:
        raise ValueError("this bandit's actions are drawn: call with_context(actions) first")
    return actions


def checked_context(context: Numbers, dim: int) -> Features:
    actions = checks.floats(checks.finite("the actions", context, 2))
    if actions.shape[1] != dim:
        raise ValueError(f"the actions must be [count, {dim}], not {actions.shape}")
    return actions


def checked_contextual_log(
    actions: Numbers, outcomes: Numbers, contexts: Numbers, dim: int
) -> tuple[Array, Array, Array]:
    outcomes = checks.finite("outcomes", outcomes, 1)
    shown = checks.finite("contexts", contexts, 3)
    periods = len(outcomes)
    if shown.shape[::2] != (periods, dim):
        raise ValueError(f"contexts must be [{periods}, count, {dim}], not {shown.shape}")
    chosen = checks.indices("actions", actions, shown.shape[1], (periods,))
    return chosen, checks.floats(outcomes), checks.floats(shown)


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
