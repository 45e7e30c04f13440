"""A fixed world that never ends, if it has one optimal gain."""

import numpy as np
from scipy.sparse import csgraph

from itcb_jax.models.continuing.environment import ContinuingEnvironment
from itcb_jax.models.mdp.environment import MDPEnvironment
from itcb_jax.numerics import checks
from itcb_jax.numerics.recipe import remembered

_ROUNDINGS = 100


@remembered
def never_ending(one_step: MDPEnvironment) -> ContinuingEnvironment:
    """An MDP of horizon 1 that starts in one state, with its resets taken away."""
    with checks.at_once(not checks.is_traced(one_step)):
        world = ContinuingEnvironment.of(one_step)
        if not checks.is_traced(world):
            _require_one_gain(world)
    return world


def _require_one_gain(world: ContinuingEnvironment) -> None:
    gains, means = np.asarray(world.gains), np.asarray(world.one_step.reward_table.mean)
    moves = np.asarray(world.one_step.dynamics.table).reshape(world.states, -1, world.states)
    first = int(world.state)
    reached = csgraph.breadth_first_order(moves.any(1).T, first, return_predecessors=False)
    if np.isnan(gains).any():
        raise ValueError(
            "transitions: policy iteration did not settle on an optimal gain, as may happen if it "
            "depends on the start. Let every state lead to every other, or give a horizon"
        )
    worst = reached[gains[reached].argmin()]
    # Gains are found as shares of the rewards' range, so an offset rounds them only once.
    eps, span = np.finfo(gains.dtype).eps, np.ptp(means)
    if gains[first] - gains[worst] > (_ROUNDINGS * eps + 1e-9) * span + eps * np.abs(means).max():
        raise ValueError(
            f"transitions: the optimal gain depends on the start. It is {gains[first]:.6g} from "
            f"state {first}, but {gains[worst]:.6g} from state {worst}, which cannot lead back, so "
            "one step there would cost regret for ever. Add a way back, or give a horizon"
        )
