"""Real observations, checked while their values are visible: compiled code sees only shapes."""

from typing import Any

import jax.numpy as jnp

from itcb_jax.models.bandit import BanditBelief
from itcb_jax.models.linear.belief import LinearBandit
from itcb_jax.models.mdp.belief import MDP
from itcb_jax.models.mdp.environment import Trajectory
from itcb_jax.numerics import checks


def checked_period(belief: Any, action: Any, outcome: Any, ndim: int = 0) -> tuple[Any, Any]:
    """One period's action and outcome as arrays, or a log of them if ``ndim`` is 1."""
    if isinstance(belief, BanditBelief):
        return belief.checked(action, outcome, ndim)
    if not isinstance(belief, MDP):
        return action, outcome
    belief.visits(outcome)
    states, actions = (jnp.asarray(part, jnp.int32) for part in outcome[:2])
    if actions.ndim != ndim + 1:
        wanted = "[episode, step]" if ndim else "[step]: update_from_log takes many episodes"
        raise ValueError(f"a trajectory's actions are {actions.shape}, but must be {wanted}")
    policy = None if action is None else jnp.asarray(action)
    return policy, Trajectory(states, actions, checks.floats(outcome[2]))


def checked_log(belief: Any, actions: Any, outcomes: Any, contexts: Any) -> tuple[Any, Any, Any]:
    """Many periods' actions, outcomes and contexts, as arrays."""
    if contexts is not None and isinstance(belief, LinearBandit):
        return belief.checked_with_contexts(actions, outcomes, contexts)
    log = *checked_period(belief, actions, outcomes, 1), contexts
    return tuple(jnp.asarray(part) if isinstance(part, list) else part for part in log)  # type: ignore[return-value]
