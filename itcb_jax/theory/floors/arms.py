"""What the floor needs of a family of independent arms."""

import abc
import dataclasses
from typing import NamedTuple

import numpy as np

NANOSECONDS = 1e9
"""About what the floor at one period may cost, at an effort of 1."""


class Plan(NamedTuple):
    """How finely one floor is computed. Any plan gives a valid floor."""

    periods: float
    """No more than were asked for: a floor holds for every longer run too."""
    cells: int
    """Of the grid of wages."""
    resolution: float
    """The family's own measure of how finely it follows one arm."""
    effort: float
    """About what it takes."""


@dataclasses.dataclass
class ArmKinds(abc.ABC):
    """The distinct arms whose means are uncertain. Results are [kind, point], in float64."""

    parameters: np.ndarray
    counts: np.ndarray
    """How many arms are of each kind."""
    known: float
    """The best mean of the other arms, or minus infinity."""

    @abc.abstractmethod
    def means(self) -> np.ndarray:
        """[kind]."""

    @abc.abstractmethod
    def quantiles(self, levels: np.ndarray) -> np.ndarray:
        """Of an arm's mean theta."""

    @abc.abstractmethod
    def chances_below(self, points: np.ndarray) -> np.ndarray:
        """P(theta <= point)."""

    @abc.abstractmethod
    def shortfalls(self, points: np.ndarray) -> np.ndarray:
        """E(point - theta)+."""

    @abc.abstractmethod
    def plan(self, periods: float, effort: float) -> Plan:
        """The finest plan that is of use, within about this effort."""

    @abc.abstractmethod
    def premiums(self, wages: np.ndarray, plan: Plan) -> np.ndarray:
        """At least phi(wage) - wage, where phi is the arm's worth if it may be left for the wage."""


def longest_run(cells: int, mass: float) -> float:
    """Past this many periods, the cells' error would grow faster than the floor.

    ``mass`` is the number of pulls that the weakest prior is worth.
    """
    return float(np.floor(2 * cells**2 * max(mass, 1)))
