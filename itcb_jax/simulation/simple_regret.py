"""How good an agent's recommendation is."""

from typing import Any, ClassVar

import jax
import jax.numpy as jnp
from jax import Array

from itcb_jax.capabilities import SEPARATE_PERIODS, Capability
from itcb_jax.numerics.choice import TIE_ULPS
from itcb_jax.planning.layout import LaidOut
from itcb_jax.simulation.recorders import Moment, Snapshot


class SimpleRegret(Snapshot, kind="simple_regret"):
    """The regret of the action that the agent would recommend now.

    A second quantity, whose name ends in ``_is_best``, is 1 if that action is best or ties with the
    best, up to rounding. Its mean is the chance of naming the best action.
    """

    reads_belief: ClassVar[bool] = False

    def needs(self) -> list[Capability]:
        return [SEPARATE_PERIODS]

    def measure(self, moment: Moment) -> dict[str, Array]:
        environment: Any = moment.environment
        optimal = jnp.asarray(moment.optimal_value, float)
        action = jax.tree.map(jnp.asarray, moment.agent.recommend(moment.key, moment.state))
        value = environment.value(action)
        gap, steps = jnp.abs(optimal - value), 1
        if isinstance(moment.environment, LaidOut):
            # A planner's sums round differently from a policy's: value a best one in the same way.
            attained = environment.value(environment.best_action(moment.key))
            gap, steps = jnp.minimum(gap, jnp.abs(attained - value)), environment.horizon
        is_best = gap <= TIE_ULPS * steps * jnp.finfo(optimal.dtype).eps * jnp.abs(optimal)
        is_valid = environment.admits(action)
        return {
            "": jnp.where(is_valid, jnp.where(is_best, 0, optimal - value), jnp.nan),
            "is_best": jnp.where(is_valid, is_best.astype(optimal.dtype), jnp.nan),
        }
