"""What makes the planner fast, and changes none of its results.

Q is [state, action] in every signature, but is stored with the actions first, so that the maximum
over them vectorises. XLA cancels the transposes in between.
"""

from collections.abc import Callable

import jax.numpy as jnp
from jax import Array, lax

from itcb_jax.numerics.axes import PerPair, PerState
from itcb_jax.numerics.barrier import materialise
from itcb_jax.numerics.target import target_platform
from itcb_jax.planning.layout import Layout

Expectation = Callable[[PerState, Array], PerPair]
"""Maps the next step's values, and the step, to their expectation."""


def stored_by_action(q: PerPair) -> PerPair:
    return materialise(q.T).T


def unless_last(layout: Layout, expect: Expectation, values: PerState, step: Array) -> PerPair:
    """``expect(values, step)``, which is not computed at the last step, where it is zero."""
    # The branch copies Q at every step, and an expectation costs a copy for each value of each
    # variable. On an accelerator the branch would also wait for the host.
    if layout.horizon >= sum(layout.state_sizes) or target_platform() != "cpu":
        return expect(values, step)
    nothing = jnp.zeros((layout.actions, layout.states), values.dtype)
    return lax.cond(step == layout.horizon - 1, lambda: nothing, lambda: expect(values, step).T).T
