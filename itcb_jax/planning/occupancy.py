"""Where a policy spends its steps."""

import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from itcb_jax.numerics import checks
from itcb_jax.numerics.axes import PerPair, PerState, PerStepPair
from itcb_jax.planning.policies import chances_of, checked_policy
from itcb_jax.planning.transitions import Transitions


def occupancies(transitions: Transitions, start: ArrayLike, policy: ArrayLike) -> PerStepPair:
    """The chance of each state and action at each step, [step, state, action].

    ``start`` is the first state's distribution, and ``policy`` may be stochastic.
    """
    layout, horizon = transitions.layout, jnp.shape(jnp.asarray(policy))[:1]
    steps = layout.horizon if layout.by_step or not horizon else horizon[0]
    rules = checked_policy(policy, steps, layout.states, layout.actions)
    first = checks.broadcast(
        "start", checks.distributions("start", start), (layout.states,), "state"
    )

    def later(chances: PerState, now: tuple[Array, Array]) -> tuple[PerState, PerPair]:
        step, rule = now
        occupancy = chances[:, None] * chances_of(rule, layout.actions)
        return transitions.push(occupancy, step), occupancy

    return lax.scan(later, checks.floats(first), (jnp.arange(steps, dtype=jnp.int32), rules))[1]
