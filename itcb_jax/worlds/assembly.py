"""Builds environments from tables of numbers. Tables are [column, row], as in ``Layout``."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from itcb_jax.conjugate.rewards import BernoulliRewards, BranchRewards, GaussianRewards, Rewards
from itcb_jax.conjugate.sparse_dirichlet import SparseRows
from itcb_jax.models.mdp import arguments
from itcb_jax.models.mdp.environment import MDPEnvironment
from itcb_jax.numerics import checks
from itcb_jax.numerics.recipe import remembered
from itcb_jax.planning.layout import Layout
from itcb_jax.planning.sparse import prefers_sparse


def tabular_layout(
    states: int, actions: int, horizon: int, by_step: bool = False, slots: int | None = None
) -> Layout:
    """The layout, if it is not too large, even in any sparse form that so many ``slots`` allow."""
    slots = slots if slots and prefers_sparse(states, actions, slots) else None
    return arguments.layout([states], [actions], [(0, 1)], [(0, 1)], horizon, by_step, slots)


@remembered
def payments(means: Any, noise_std: Any) -> Rewards:
    """Rewards with these means: Gaussian, or with no ``noise_std``, Bernoulli where they can be."""
    if noise_std is not None:
        noise = checks.nonnegative("noise_std", noise_std, None)
        return GaussianRewards(checks.floats(means), checks.floats(noise))
    if not checks.is_traced(means) and np.all((means >= 0) & (means <= 1)):
        return BernoulliRewards(checks.floats(means))
    return payments(means, 0.0)


@remembered
def branch_payments(successors: Any, chances: Any, paid: Any, noise_std: Any) -> BranchRewards:
    """Rewards from [branch, row] tables of where a step leads, how often, and what it pays."""
    return BranchRewards(
        checks.floats((chances * paid).sum(0)),
        jnp.asarray(np.asarray(successors, np.int32)),
        checks.floats(chances),
        payments(paid.ravel(), noise_std),
    )


@remembered
def environment(layout: Layout, transitions: Any, rewards: Rewards, start: Any) -> MDPEnvironment:
    return _create(layout, checks.floats(transitions), rewards, arguments.start(layout, start))


@remembered
def slotted_environment(
    layout: Layout, successors: Any, chances: Any, rewards: Rewards, start: Any
) -> MDPEnvironment:
    """In the sparse form, from [slot, row] tables of where a step leads and how often."""
    rows = SparseRows(checks.floats(chances), jnp.asarray(np.asarray(successors, np.int32)))
    return _create(layout, rows, rewards, arguments.start(layout, start))


@jax.jit(static_argnums=0)
def _create(
    layout: Layout, transitions: Array | SparseRows, rewards: Rewards, start: Array
) -> MDPEnvironment:
    return MDPEnvironment.create(layout, transitions, rewards, start)
