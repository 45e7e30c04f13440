"""The extremes of a linear bandit's actions, whether they are fixed or drawn."""

from typing import NamedTuple

import jax
import numpy as np

from itcb_jax.models.linear.actions import SphereActions, UniformActions
from itcb_jax.models.linear.belief import LinearBandit

_SAMPLED_SETS = 64


class Extremes(NamedTuple):
    norm: float
    variance: float
    """The largest prior variance of an action's mean outcome."""
    span: float
    """The largest difference between two actions' prior means."""
    rank: int
    """No fewer than the directions in which the actions can teach anything."""
    faults: list[str]


def largest_eigenvalue(prior: LinearBandit) -> float:
    return max(float(np.linalg.eigvalsh(np.asarray(prior.cov, float))[-1]), 0.0)


def extremes(prior: LinearBandit) -> Extremes:
    if prior.known_actions is not None and not prior.contextual:
        means, variance = np.asarray(prior.action_means(), float), prior.action_variances().max()
        used = np.asarray(prior.gaussian.project(prior.actions)).any(0).sum()
        rank = int(np.clip(used, 1, prior.arms))
        return Extremes(
            _largest_norm(prior.actions), float(variance), float(np.ptp(means)), rank, []
        )
    drawer, faults = prior.draw_actions, []
    if isinstance(drawer, SphereActions | UniformActions):
        norm = float(drawer.radius)
    else:
        norm = _largest_norm(jax.vmap(drawer)(jax.random.split(jax.random.key(0), _SAMPLED_SETS)))
        faults = ["The actions come from your own function, so their largest norm is only sampled"]
    span = 2 * norm * _largest_norm(prior.mean)
    return Extremes(norm, norm**2 * largest_eigenvalue(prior), span, len(prior.mean), faults)


def _largest_norm(vectors: jax.Array) -> float:
    return float(np.linalg.norm(np.asarray(vectors, float), axis=-1).max())
