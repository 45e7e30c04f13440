"""Arrays by their named axes. A test checks every signature that uses one of these."""

import numpy.typing as npt
from jax import Array
from jax.typing import ArrayLike
from jaxtyping import Bool, Float, Int, PRNGKeyArray, Real, Shaped

Key = PRNGKeyArray
Flag = Bool[Array, ""]
Scalar = Float[Array, ""]
Number = Real[ArrayLike, ""]
Index = Int[ArrayLike, ""]
Count = Int[Array, ""]
Step = Int[Array, ""]
Setting = Real[Array, ""] | float
"""One number, which a sweep may trace."""
Numbers = npt.ArrayLike
"""A user's number, array or nested list, before it is checked."""

Arm = Int[Array, ""]
PerArm = Float[Array, "arm"]
ArmDraws = Float[Array, "arm draw"]

Vector = Float[Array, "dim"]
Covariance = Float[Array, "dim dim"]
Features = Float[Array, "arm dim"]
VectorDraws = Float[Array, "dim draw"]
Vectors = Float[Array, "*vector dim"]
PerVector = Float[Array, "*vector"]
Basis = Float[Array, "dim rank"] | Vector
"""A root of a covariance, or the standard deviations of a diagonal one."""
Whitened = Float[Array, "rank"]
"""In the coordinates in which the prior is standard normal."""
WhitenedRoot = Float[Array, "rank rank"]
WhitenedVectors = Float[Array, "*vector rank"]

PerState = Float[Array, "state"]
BetweenStates = Float[Array, "state state"]
PerPair = Float[Array, "state action"]
PerStepPair = Float[Array, "step state action"]
Rule = Int[Array, "state"]
"""An action for each state."""
Policy = Int[Array, "step state"]
"""A stochastic policy is a ``PerStepPair`` of chances."""
PerRow = Shaped[Array, "row"]
"""A table's rows are laid out as :class:`Layout` says."""
RowTable = Float[Array, "column row"]
RowCounts = Int[Array, "column row"]
PerRewardRow = Float[Array, "reward_row"]

# A conjugate table's ``take`` gives a table whose rows have any shape.
RowValues = Float[Array, "*row"]
RowFlags = Bool[Array, "*row"]
RowVisits = Int[Array, "*row"]
PerCategory = Float[Array, "category *row"]
CategoryCounts = Int[Array, "category *row"]
Margins = Float[Array, "margin *row"]
"""Each row's bonus, and then, for a tight set around Beta rewards, its shortfall."""

VisitIndices = Int[Array, "*visit"]
"""The row, or the category, of each observation."""
PerVisit = Float[Array, "*visit"]
PathIndices = Int[Array, "visit factor"]
"""The same, for one episode's steps in order."""
PathValues = Float[Array, "visit factor"]
