"""The memory and work that one seed needs, tallied over a jaxpr's equations."""

import dataclasses
import math
from typing import Any

from jax.extend.core import JaxprEqn, jaxprs_in_params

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
        """Count an equation, given which of its inputs vary between seeds.

        In a jaxpr that it holds, every array counts as each seed's own.
        """
        name = equation.primitive.name
        # What a scatter or a reduction holds only combines two numbers.
        is_leaf = name.startswith(("scatter", "reduce"))
        bodies = [] if is_leaf else list(jaxprs_in_params(equation.params))
        trips = {"scan": equation.params.get("length", 1), "while": WHILE_TRIPS}.get(name, 1)
        for body in bodies:
            self.add_all(body, repeats * trips)
        if equation.outvars and not bodies:
            self._add_arrays(equation, varies, repeats)

    def add_all(self, jaxpr: Any, repeats: float = 1) -> None:
        for equation in jaxpr.eqns:
            self.add(equation, [True] * len(equation.invars), repeats)

    def _add_arrays(self, equation: JaxprEqn, varies: list[bool], repeats: float) -> None:
        size = max(map(_bytes, equation.outvars))
        name = equation.primitive.name
        self.largest, self.total = max(self.largest, size), self.total + size
        if name == "dot_general":
            operands = [(_bytes(x), own) for x, own in zip(equation.invars, varies, strict=True)]
            self.shared += repeats * sum(read for read, own in operands if not own)
            size = max(size, *(read * own for read, own in operands))
        if name == "gather" and math.prod(equation.params["slice_sizes"][-1:]) >= VECTOR:
            self.gathered += repeats * size
        if name not in ("scatter", "scatter-add", "reshape", "squeeze", "optimization_barrier"):
            lengths = [1, *(length for length in _shape(equation.outvars[0]) if length > 1)]
            self.traffic += repeats * size
            self.narrow += repeats * size * (lengths[-1] < VECTOR)


def _shape(variable: Any) -> tuple[int, ...]:
    return tuple(getattr(variable.aval, "shape", ()))


def _bytes(variable: Any) -> int:
    """A token, which only orders effects, has neither a shape nor a type."""
    dtype = getattr(variable.aval, "dtype", None)
    return 0 if dtype is None else int(math.prod(_shape(variable)) * dtype.itemsize)
