"""The extremes of a linear bandit's actions, whether they are fixed or drawn."""

from typing import NamedTuple

import jax
import numpy as np

from itcb_jax.conjugate.gaussian import Gaussian, product
from itcb_jax.models.linear.actions import ActionDrawer, SphereActions, UniformActions
from itcb_jax.numerics.axes import Covariance, Features, Vectors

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

    @classmethod
    def of_fixed(cls, prior: Gaussian, actions: Features) -> "Extremes":
        means = np.asarray(product(actions, prior.mean), float)
        used = np.asarray(prior.project(actions)).any(0).sum()
        rank = int(np.clip(used, 1, len(actions)))
        variance = float(prior.variance(actions).max())
        return cls(_largest_norm(actions), variance, float(np.ptp(means)), rank, [])

    @classmethod
    def of_drawn(cls, prior: Gaussian, draw: ActionDrawer) -> "Extremes":
        faults = []
        if isinstance(draw, SphereActions | UniformActions):
            norm = float(draw.radius)
        else:
            norm = _largest_norm(jax.vmap(draw)(jax.random.split(jax.random.key(0), _SAMPLED_SETS)))
            faults = [
                "The actions come from your own function, so their largest norm is only sampled"
            ]
        span = 2 * norm * _largest_norm(prior.mean)
        return cls(norm, norm**2 * largest_eigenvalue(prior.cov), span, len(prior.mean), faults)


def largest_eigenvalue(cov: Covariance) -> float:
    return max(float(np.linalg.eigvalsh(np.asarray(cov, float))[-1]), 0.0)


def _largest_norm(vectors: Vectors) -> float:
    return float(np.linalg.norm(np.asarray(vectors, float), axis=-1).max())
