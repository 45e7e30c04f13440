"""When to leave a Gaussian arm for a wage. One induction serves every wage, since only the gap matters.

In units of the prior's standard deviation, an arm is described by its *mass*: the noise's variance,
which is the number of pulls that the prior is worth.
"""

import functools
import math
from typing import NamedTuple, Self

import numpy as np
from scipy import fft
from scipy.special import ndtr, ndtri

from itcb_jax.theory.floors.arms import NANOSECONDS, ArmKinds, Plan, longest_run

# In standard deviations: of the posterior, for the grid, and of one step, for its kernel.
_WINDOW, _KERNEL = 6.5, 8.5
_FINEST, _COARSEST = 0.005, 0.1
_MASSES = 64
# Rough costs, in nanoseconds.
_POINT, _STAGE = 50, 100_000


class Stages(NamedTuple):
    """Runs of pulls. All but the last outcome of a run is shown before it starts."""

    lengths: np.ndarray
    variances: np.ndarray
    """The posterior's, during each."""
    spacing: float
    """Of the grid of gaps between the posterior mean and the wage."""

    @classmethod
    def of(cls, mass: float, periods: float, growth: float) -> Self:
        """Each is about ``growth`` times the pulls so far, and the grid's error is of that order too."""
        base = min(max(mass, 1), periods)
        count = math.ceil(math.log1p(4 * periods / base) / math.log1p(growth))
        ends = np.unique(np.ceil(base * np.expm1(np.arange(1, count + 1) * math.log1p(growth))))
        # Regret is about base log^2(periods / base), and each stage loses periods spacing^2 / 12.
        allowed = growth * (1 + math.log(periods / base)) ** 2 / 4 * base / periods
        return cls(
            np.diff(ends, prepend=0), mass / (mass + (ends - 1)), (allowed / len(ends)) ** 0.5
        )

    def cost(self) -> float:
        points = 2 * _WINDOW * np.sqrt(self.variances).sum() / self.spacing
        return float(points * _POINT + len(self.lengths) * _STAGE) / NANOSECONDS


class NormalArms(ArmKinds):
    """A plan's resolution is its stages' growth."""

    @classmethod
    def of(cls, parameters: np.ndarray) -> Self:
        # Regret does not depend on a common offset, but rounding does.
        parameters = parameters - [parameters[:, 0].max(), 0, 0]
        is_known = parameters[:, 1] == 0
        kinds, counts = np.unique(parameters[~is_known], axis=0, return_counts=True)
        return cls(kinds, counts, float(parameters[is_known, 0].max(initial=-np.inf)))

    @property
    def _stds(self) -> np.ndarray:
        return self.parameters[:, 1:2]

    @functools.cached_property
    def _masses(self) -> np.ndarray:
        """Many are rounded down to a few, which only makes the arms less noisy."""
        masses = np.clip((self.parameters[:, 2] / self.parameters[:, 1]) ** 2, 0, 1e100)
        distinct = np.unique(masses)
        kept = distinct[:: -(-len(distinct) // _MASSES)]
        return kept[np.searchsorted(kept, masses, "right") - 1]

    def _standardised(self, points: np.ndarray) -> np.ndarray:
        return (points - self.means()[:, None]) / self._stds

    def means(self) -> np.ndarray:
        return self.parameters[:, 0]

    def quantiles(self, levels: np.ndarray) -> np.ndarray:
        return self.means()[:, None] + self._stds * ndtri(levels)

    def chances_below(self, points: np.ndarray) -> np.ndarray:
        return ndtr(self._standardised(points))

    def shortfalls(self, points: np.ndarray) -> np.ndarray:
        z = self._standardised(points)
        return self._stds * (np.maximum(z, 0) + _overshoot(z))

    def plan(self, periods: float, effort: float) -> Plan:
        masses = np.unique(self._masses)
        cells = int(np.clip(2**19 // len(self.counts), 64, 2**15))
        periods, growth = min(periods, longest_run(cells, masses[0])), _FINEST

        def cost() -> float:
            return sum(Stages.of(mass, periods, growth).cost() for mass in masses)

        while cost() > effort and growth < _COARSEST:
            growth *= 1.25
        # Even the coarsest stages need a grid that grows with the root of the periods.
        while cost() > effort and periods > 10_000 * max(masses[0], 1):
            periods //= 2
        return Plan(periods, cells, growth, cost())

    def premiums(self, wages: np.ndarray, plan: Plan) -> np.ndarray:
        gaps = -self._standardised(wages)
        premiums = np.maximum(gaps, 0) + _overshoot(_WINDOW)
        for mass in np.unique(self._masses):
            stages = Stages.of(mass, plan.periods, plan.resolution)
            option = option_values(stages, 1 - 1 / plan.periods)
            option = np.pad(option, 1)
            nodes = (np.arange(len(option)) - len(option) // 2) * stages.spacing
            rows = self._masses == mass
            premiums[rows] += np.interp(gaps[rows], nodes, option)
        return self._stds * premiums


def option_values(stages: Stages, discount: float) -> np.ndarray:
    """At least phi less the larger of the mean and the wage, at gaps that are centred on 0."""
    option, later = np.zeros(1), 0.0
    for length, variance in zip(stages.lengths[::-1], stages.variances[::-1], strict=True):
        option = _before_news(option, variance - later, variance, stages.spacing)
        kept, later, half = discount**length, variance, len(option) // 2
        option *= kept
        option[:half] += (1 - kept) * stages.spacing * np.arange(-half, 0)
        option = np.maximum(option, 0)
    return _before_news(option, 1 - later, 1.0, stages.spacing)


def _before_news(option: np.ndarray, news: float, variance: float, spacing: float) -> np.ndarray:
    """The exact mean of the grid's broken line, when the gap takes a step of variance ``news``."""
    if news > 0:
        step = news**0.5 / spacing
        reach = math.ceil(_KERNEL * step) + 1
        hinge = step * _overshoot(np.arange(reach + 2) / step)
        hinge = np.concatenate([hinge[:0:-1], hinge])
        # One node's triangle is the second difference of three hinges.
        kernel = np.diff(hinge, 2)
        kernel[reach] += 1
        size = len(option) + 2 * reach
        padded = fft.next_fast_len(size, real=True)
        option = fft.irfft(fft.rfft(option, padded) * fft.rfft(kernel, padded), padded)[:size]
        option[size // 2 - reach : size // 2 + reach + 1] += spacing * hinge[1:-1]
    spare = len(option) // 2 - math.ceil(_WINDOW * variance**0.5 / spacing)
    return option[spare:-spare] if spare > 0 else np.pad(option, -spare)


def _overshoot(z: np.ndarray | float) -> np.ndarray:
    """E(Z - |z|)+, for a standard normal Z."""
    z = np.minimum(np.abs(z), 40)
    return np.asarray(np.exp(-z * z / 2) / math.sqrt(2 * math.pi) - z * ndtr(-z))
