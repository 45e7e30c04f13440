"""A prior's Dirichlet tables, one for each factor, as the bounds see them."""

from typing import NamedTuple

import numpy as np

from itcb_jax.conjugate.reward_beliefs import BetaTable
from itcb_jax.models.bernoulli.bandit import BernoulliBandit
from itcb_jax.models.mdp.belief import MDP


class Tables(NamedTuple):
    """Each factor's parameters, [row, category]. A step observes one row of every factor."""

    rewards: list[np.ndarray]
    """Empty if the rewards are Gaussian."""
    transitions: list[np.ndarray]
    horizon: int


def dirichlet_tables(prior: BernoulliBandit | MDP) -> Tables:
    if isinstance(prior, BernoulliBandit):
        return Tables([np.asarray(prior.alpha, float)], [], 1)
    layout, rewards = prior.layout, []
    if isinstance(prior.rewards, BetaTable):
        rewards = layout.arrays(layout.reward_scopes, np.asarray(prior.rewards.table.alpha, float))  # type: ignore[arg-type]
    padded = layout.arrays(layout.transition_scopes, np.asarray(prior.transitions.alpha, float))  # type: ignore[arg-type]
    return Tables(
        [np.reshape(alpha, (-1, 2)) for alpha in rewards],
        [
            np.reshape(alpha[..., :size], (-1, size))
            for alpha, size in zip(padded, layout.state_sizes, strict=True)
        ],
        layout.horizon,
    )
