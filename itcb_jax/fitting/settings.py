"""How the optimiser's free parameters move a prior's numbers.

Parameters of 0 give a first guess, and their steps are scaled by the data, so the optimiser's
problem is the same in any units.
"""

from typing import Any, Literal

import jax.numpy as jnp
import numpy as np
from jax import Array

from itcb_jax.conjugate.normal_gamma import LEAST_SHAPE, NormalGamma
from itcb_jax.numerics.struct import Struct

Tie = Literal["all", "rows", "none"]

# Outcomes with no noise have unbounded evidence, so the noise stays above this share of their spread.
_LEAST_NOISE = 1e-4
_FINITE_SHAPE = 1.001


class Setting(Struct):
    """One array of a prior."""

    given: Any
    guess: Any
    groups: Any
    """Which parameter moves each entry."""

    def value(self, parameters: Array) -> Array:
        raise NotImplementedError


class Multiplied(Setting):
    """Its parameters are the logarithms of multipliers, so zeros stay zero."""

    floor: Any = 0.0

    def value(self, parameters: Array) -> Array:
        return self.floor + self.guess * jnp.exp(parameters)[self.groups]


class Shifted(Setting):
    units: Any

    def value(self, parameters: Array) -> Array:
        return self.guess + self.units * parameters[self.groups]


def concentrations(alpha: np.ndarray, factors: np.ndarray, tie: Tie) -> Setting:
    """For a [category, row] table, whose rows belong to ``factors``."""
    category, row = np.indices(alpha.shape)
    owners = row if tie == "none" else factors[row]
    return Multiplied(alpha, alpha, owners if tie == "all" else owners * len(alpha) + category)


def outcome_spread(residual_square: float, outcome_square: float) -> float:
    """The outcomes' unit, from mean squares about the guessed mean and about 0. It is never 0."""
    return float(max(residual_square, 1e-12 * outcome_square) ** 0.5 or 1.0)


def unknown_noise(prior: NormalGamma, groups: np.ndarray, spread: float) -> dict[str, Setting]:
    """All but the mean. The guess puts half of the outcomes' ``spread`` down to the noise."""
    # A fit keeps finite variances if it starts with them.
    floor = np.where(prior.shape > _FINITE_SHAPE, _FINITE_SHAPE, LEAST_SHAPE)
    rate = prior.rate * (spread / 2) ** 2 / np.mean(prior.rate / prior.shape)
    return {
        "count": Multiplied(prior.count, prior.count, groups),
        "shape": Multiplied(prior.shape, np.maximum(prior.shape - floor, 0.5), groups, floor),
        "rate": Multiplied(prior.rate, rate, groups, (_LEAST_NOISE * spread) ** 2),
    }


def scale_and_noise(
    basis: np.ndarray, groups: np.ndarray, predicted: float, noise_std: Any, spread: float
) -> dict[str, Setting]:
    """The guess puts half of the outcomes' ``spread`` down to each.

    ``predicted`` is the standard deviation of their means that ``basis`` implies. Several
    noises keep their ratios.
    """
    half, noise = spread / 2, np.asarray(noise_std, float)
    return {
        "scale": Multiplied(basis, basis * (half / predicted if predicted else 1), groups),
        "noise": Multiplied(
            noise, half * (noise / noise.mean()), np.int32(0), _LEAST_NOISE * spread
        ),
    }
