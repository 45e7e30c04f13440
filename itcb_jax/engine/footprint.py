"""The memory and work that one seed needs, tallied over a jaxpr's equations."""

import dataclasses
import math
from typing import Any

from jax.extend.core import JaxprEqn

VECTOR = 16
WHILE_TRIPS = 16
"""A guess at how often a while loop runs."""


@dataclasses.dataclass
class Footprint:
    """Bytes, for one seed. All but the first two count an array each time that a loop makes it."""

    largest: int = 1
    """Its largest array."""
    total: int = 1
    """All its arrays together."""
    traffic: float = 1
    """What it writes: a rough measure of its work."""
    narrow: float = 0
    """The part of that in arrays whose last axis is too short to fill a vector."""
    shared: float = 0
    """What it reads from matrices that all seeds multiply by, which a tile reads just once."""
    gathered: float = 0
    """What it copies as long rows, which in lanes would have to move an entry at a time."""

    @property
    def memory(self) -> int:
        """An allowance for the arrays that are alive at once."""
        return min(12 * self.largest, self.total)

    def add(self, equation: JaxprEqn, varies: list[bool], repeats: float) -> None:
        """Count an equation, given which of its inputs vary between seeds."""
        size, name = max(map(_bytes, equation.outvars)), equation.primitive.name
        self.largest, self.total = max(self.largest, size), self.total + size
        if name == "dot_general":
            operands = [(_bytes(x), own) for x, own in zip(equation.invars, varies, strict=True)]
            self.shared += repeats * sum(read for read, own in operands if not own)
            size = max(size, *(read * own for read, own in operands))
        if name == "gather" and equation.params["slice_sizes"][-1] >= VECTOR:
            self.gathered += repeats * size
        if name not in ("scatter", "scatter-add", "reshape", "squeeze", "optimization_barrier"):
            lengths = [1, *(length for length in _shape(equation.outvars[0]) if length > 1)]
            self.traffic += repeats * size
            self.narrow += repeats * size * (lengths[-1] < VECTOR)


def _shape(variable: Any) -> tuple[int, ...]:
    return tuple(variable.aval.shape)


def _bytes(variable: Any) -> int:
    return int(math.prod(_shape(variable)) * variable.aval.dtype.itemsize)
