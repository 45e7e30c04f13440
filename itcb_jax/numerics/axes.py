"""Arrays by their named axes. A test checks every signature that uses one of these."""

from jax import Array
from jax.typing import ArrayLike
from jaxtyping import Bool, Float, Int, PRNGKeyArray, Real, Shaped

Key = PRNGKeyArray
Flag = Bool[Array, ""]
Scalar = Float[Array, ""]
Number = Real[ArrayLike, ""]
Index = Int[ArrayLike, ""]

Arm = Int[Array, ""]
PerArm = Float[Array, "arm"]
ArmDraws = Float[Array, "arm draw"]

Vector = Float[Array, "dim"]
Covariance = Float[Array, "dim dim"]
Features = Float[Array, "arm dim"]
VectorDraws = Float[Array, "dim draw"]

PerState = Float[Array, "state"]
PerPair = Float[Array, "state action"]
PerStepPair = Float[Array, "step state action"]
Policy = Int[Array, "step state"]
"""A stochastic policy is a ``PerStepPair`` of chances."""
PerRow = Shaped[Array, "row"]
"""A table's rows are laid out as :class:`Layout` says."""
RowTable = Float[Array, "column row"]
