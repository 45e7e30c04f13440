"""The planner, for one seed: any backup and any choice, over any transitions."""

from itcb_jax.planning.continuing import relative_value_iteration
from itcb_jax.planning.induction import (
    action_values,
    backward_induction,
    greedy_policy,
    optimal_values,
    policy_values,
    soft_policy,
)
from itcb_jax.planning.occupancy import occupancies
from itcb_jax.planning.optimism import best_in_ball
from itcb_jax.planning.transitions import Transitions, dense

__all__ = [
    "Transitions",
    "action_values",
    "backward_induction",
    "best_in_ball",
    "dense",
    "greedy_policy",
    "occupancies",
    "optimal_values",
    "policy_values",
    "relative_value_iteration",
    "soft_policy",
]
