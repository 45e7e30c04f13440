"""Backward induction: one scan, for any backup."""

from collections.abc import Callable

import jax.numpy as jnp
from jax import Array, lax

from itcb_jax.numerics.barrier import materialise
from itcb_jax.numerics.choice import choose, tie_breakers
from itcb_jax.numerics.target import target_platform
from itcb_jax.planning.layout import Layout

Backup = Callable[[Array, Array], Array]
"""Maps a step and the next step's values, [state], to the step's Q, [action, state]."""


def future_values(layout: Layout, expectation: Backup, step: Array, values: Array) -> Array:
    """``expectation(step, values)``, which is not computed at the last step, where it is zero."""
    # The branch copies Q at every step, and an expectation costs a copy for each value of each
    # variable. On an accelerator the branch would also wait for the host.
    if layout.horizon >= sum(layout.state_sizes) or target_platform() != "cpu":
        return expectation(step, values)
    nothing = jnp.zeros((layout.actions, layout.states), values.dtype)
    return lax.cond(step == layout.horizon - 1, lambda: nothing, lambda: expectation(step, values))


def _induct(
    layout: Layout,
    backup: Backup,
    select: Callable[[Array, Array], tuple[Array, Array]],
    inputs: Array,
) -> tuple[Array, Array]:
    def earlier(values: Array, now: tuple[Array, Array]) -> tuple[Array, Array]:
        return select(materialise(backup(now[0], values)), now[1])

    steps = jnp.arange(layout.horizon, dtype=jnp.int32)
    return lax.scan(earlier, jnp.zeros(layout.states), (steps, inputs), reverse=True)


def action_values(layout: Layout, backup: Backup) -> Array:
    """The optimal Q, [step, action, state]."""
    return _induct(layout, backup, lambda q, _: (q.max(0), q), jnp.zeros(layout.horizon))[1]


def optimal_values(layout: Layout, backup: Backup) -> Array:
    """The optimal value of each state at the first step."""
    return _induct(layout, backup, lambda q, _: (q.max(0), _), jnp.zeros(layout.horizon))[0]


def greedy_policy(key: Array, layout: Layout, backup: Backup) -> Array:
    """An optimal policy, [step, state], with every tie broken independently."""
    breakers = tie_breakers(key, (layout.horizon,))
    return _induct(layout, backup, lambda q, word: choose(word, q), breakers)[1]


def policy_values(layout: Layout, backup: Backup, policy: Array) -> Array:
    """The value of each state at the first step under ``policy``."""

    def follow(q: Array, actions: Array) -> tuple[Array, Array]:
        chosen = lax.broadcasted_iota(actions.dtype, q.shape, 0) == actions[None]
        return jnp.where(chosen, q, 0).sum(0), actions

    return _induct(layout, backup, follow, policy)[0]
