"""A tabular MDP from arrays."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike
from scipy import sparse

from itcb_jax.conjugate.rewards import Rewards
from itcb_jax.models.continuing.belief import checked_start
from itcb_jax.models.mdp.arguments import Tables
from itcb_jax.numerics import checks
from itcb_jax.worlds.assembly import (
    branch_payments,
    environment,
    payments,
    slotted_environment,
    tabular_layout,
)
from itcb_jax.worlds.continuing import never_ending
from itcb_jax.worlds.sparse import at_slots, densified, slots_of, stacked


def from_arrays(
    transitions: ArrayLike,
    rewards: ArrayLike,
    horizon: int | None,
    start: ArrayLike | None = None,
    *,
    terminal: Sequence[int] = (),
    noise_std: ArrayLike | None = None,
    by_step: bool | None = None,
) -> Any:
    """A tabular MDP with these transitions and mean rewards, in any units.

    Args:
        transitions: probabilities [state, action, next state], or [step, state, action, next state].
            Or a list of ``scipy.sparse`` matrices, one [state, next state] for each action. A large
            MDP that is given so is kept sparse.
        rewards: [state, action], or [state, action, next state]. If ``by_step``, each form has a
            leading axis of steps, and [state, action] serves for every step. Sparse matrices are
            read as for ``transitions``, and a single one is [state, action].
        horizon: the steps in an episode, or None for an MDP that never ends.
        start: the first state's distribution, or its number. The default is uniform. An MDP that
            never ends starts in one state, which is 0 by default.
        terminal: states that absorb and pay nothing more, whatever their rows say.
        noise_std: adds Gaussian noise to the rewards: one number, or [state, action]. By default,
            rewards that all lie in [0, 1] are the chances of paying 1, which a Beta prior can
            learn, and any others are paid exactly. 0 always pays exactly.
        by_step: whether the arrays depend on the step. By default they do if either has four axes.

    >>> import itcb_jax as itcb
    >>> world = from_arrays([[[0, 1]], [[0, 1]]], [[-3.0], [10.0]], horizon=3, start=0)
    >>> float(itcb.optimal_value(world))
    17.0
    """
    moves, paid = stacked("transitions", transitions), stacked("rewards", rewards)
    is_branching = sparse.issparse(paid) and paid.ndim == 3
    paid = paid if is_branching else checks.finite("rewards", densified("rewards", paid))
    by_step = None if by_step is None else checks.flag("by_step", by_step)
    is_stationary = horizon is not None and paid.ndim < 4 and not by_step
    slots = slots_of(moves) if is_stationary else None
    if slots is None:
        moves = checks.finite("transitions", densified("transitions", moves))
        paid = checks.finite("rewards", densified("rewards", paid))
    if moves.ndim not in (3, 4) or moves.shape[-1] != moves.shape[-3] or 0 in moves.shape:
        raise ValueError(
            "transitions must be [state, action, next state], with or without a leading axis of "
            "steps, or a list with one sparse [state, next state] matrix for each action, but its "
            f"shape is {moves.shape}"
        )
    states, actions = moves.shape[-3:-1]
    by_step = 4 in (moves.ndim, paid.ndim) if by_step is None else by_step
    if horizon is None:
        start = 0 if start is None else start
        checked_start(states, start)
        if by_step:
            raise ValueError("horizon is None, so the arrays cannot vary by step: give a horizon")
    columns = states if slots is None else slots.chances.shape[2]
    layout = tabular_layout(states, actions, 1 if horizon is None else horizon, by_step, columns)
    tables, pair = Tables(layout, factored=False), (states, actions)
    steps = (layout.horizon,) * layout.by_step
    if paid.shape not in (pair, (*steps, *pair), (*steps, *pair, states)):
        mend = "" if steps else ": to vary by step, pass by_step=True"
        raise ValueError(
            f"rewards must be {[*steps, *pair]}, or {[*steps, *pair, states]} to depend on the next "
            f"state, but its shape is {paid.shape}{mend}"
        )

    xp: Any = jnp if checks.is_traced(moves, paid, noise_std) else np
    with jax.ensure_compile_time_eval():
        ended = np.isin(np.arange(states), checks.indices("terminal", terminal, states))[:, None]
    if slots is None:
        if ended.any():
            moves = xp.where(ended[..., None], np.eye(states)[:, None], moves)
        table = tables.transitions("transitions", moves, checks.distributions)
        successors = np.broadcast_to(np.arange(states)[:, None], table.shape)
    else:
        reached = np.where(ended[..., None], np.arange(states)[:, None, None], slots.successors)
        moves = np.where(ended[..., None], np.arange(columns) == 0, slots.chances)
        table = tables.rewards("transitions", moves, checks.distributions, columns)
        successors = tables.rewards("transitions", reached, checks.finite, columns)
        paid = at_slots(paid, reached) if paid.ndim == 3 else paid
    is_live = tables.rewards("terminal", ~ended, checks.finite)
    noise = None
    if noise_std is not None:
        noise = tables.rewards("noise_std", noise_std, checks.finite) * is_live

    payment: Rewards
    if paid.ndim == 3 + len(steps):
        branches = tables.rewards("rewards", paid, checks.finite, columns) * is_live[None]
        branches = xp.where(table > 0, branches, 0) if not checks.is_traced(table) else branches
        noise = None if noise is None else xp.tile(noise, columns)
        payment = branch_payments(successors, table, branches, noise)
    else:
        payment = payments(tables.rewards("rewards", paid, checks.finite) * is_live, noise)
    if slots is not None:
        return slotted_environment(layout, successors, table, payment, start)
    world = environment(layout, table, payment, start)
    return never_ending(world) if horizon is None else world
