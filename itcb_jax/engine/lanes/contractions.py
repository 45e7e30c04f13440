"""Rules for reductions and products: folds along one seed's axes, or one matrix product."""

import math
from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
from jax import Array, lax
from jax.extend.core import JaxprEqn

from itcb_jax.engine.footprint import VECTOR
from itcb_jax.engine.lanes.interpreter import through_vmap
from itcb_jax.engine.lanes.value import Value, bind, rule, shape_of
from itcb_jax.numerics.barrier import materialise
from itcb_jax.numerics.choice import NO_CHOICE
from itcb_jax.numerics.fold import WAYS, fold
from itcb_jax.numerics.target import current_target

_COMBINE = {
    "reduce_sum": lax.add,
    "reduce_prod": lax.mul,
    "reduce_max": lax.max,
    "reduce_min": lax.min,
    "reduce_and": lax.bitwise_and,
    "reduce_or": lax.bitwise_or,
}
# A fold compiles its operand once a slab, so only this many pending operations join it.
_FUSED_OPERATIONS = 3
# Below this many multiplications a seed, calling a matrix routine costs more than it saves.
_MATRIX_PRODUCT = 64
# The same for two matrices of a seed that runs alone, whose fold could join a larger kernel.
_OWN_MATRIX_PRODUCT = 2**17
# From this length, one seed's row fills the vector units by itself.
LONG_ROW = 32


def _leading(array: Array, axes: Sequence[int], then: Sequence[int] = ()) -> Array:
    """Merge ``axes`` into one leading axis, followed by ``then`` and the rest in order."""
    rest = [axis for axis in range(array.ndim) if axis not in (*axes, *then)]
    array = array.transpose(*axes, *then, *rest)
    return array.reshape(math.prod(array.shape[: len(axes)]), *array.shape[len(axes) :])


@rule(*_COMBINE)
def _reduce(equation: JaxprEqn, values: Sequence[Value], lanes: int) -> list[Value]:
    (value,) = values
    if not jnp.size(value.array):
        return [Value(bind(equation, value.array)[0], value.varies)]
    terms = _leading(jnp.asarray(value.settled(_FUSED_OPERATIONS)), equation.params["axes"])
    return [Value(materialise(fold(_COMBINE[equation.primitive.name], terms)), value.varies)]


@rule("argmax", "argmin")
def _argmax(equation: JaxprEqn, values: Sequence[Value], lanes: int) -> list[Value]:
    """The first best index, as in JAX. Among NaN scores JAX picks one; this picks NO_CHOICE."""
    largest = equation.primitive.name == "argmax"

    def better(left: Any, right: Any) -> tuple[Array, Array]:
        wins = left[0] > right[0] if largest else left[0] < right[0]
        wins |= (left[0] == right[0]) & (left[1] < right[1])
        score = (jnp.maximum if largest else jnp.minimum)(left[0], right[0])
        return score, jnp.where(wins, left[1], right[1])

    values[0].settled()
    scores = _leading(values[0].spread(lanes), equation.params["axes"])
    positions = lax.broadcasted_iota(equation.params["index_dtype"], scores.shape, 0)
    best, index = fold(better, (scores, positions))
    return [Value(materialise(jnp.where(jnp.isnan(best), NO_CHOICE, index)), True)]


@rule("dot_general")
def _dot(equation: JaxprEqn, values: Sequence[Value], lanes: int) -> list[Value]:
    summed, paired = equation.params["dimension_numbers"]
    shape, dtype = shape_of(equation.outvars[0]), equation.outvars[0].aval.dtype  # type: ignore[attr-defined]
    length = math.prod(shape_of(equation.invars[0])[axis] for axis in summed[0])
    if not length:
        return through_vmap(equation, values, lanes)
    left, right = (value.settled().astype(dtype) for value in values)
    is_paired = any(shape_of(equation.invars[0])[axis] > 1 for axis in paired[0])
    # Across lanes, a fold of one stage is as fast as a matrix routine, and has no cost to call.
    is_long = length > (2 if lanes == 1 else WAYS)
    is_matrix = not is_paired and is_long and length * math.prod(shape) >= _MATRIX_PRODUCT
    # For one seed, a fold reads a matrix once and in order if its first axis is the one summed.
    is_vector = min(left.size, right.size) == length and summed[0] == summed[1] == (0,)
    is_own = values[0].varies and values[1].varies
    is_matrix &= lanes > 1 or not (
        is_vector or (is_own and length * math.prod(shape) < _OWN_MATRIX_PRODUCT)
    )
    if lanes == 1 and len(shape) == 1 and not paired[0] and len(summed[0]) == 1:
        product = _matrix_times_vector(values, summed, dtype)
    elif is_matrix and lanes == 1:
        left, right = _without_lane(values, dtype)
        product = _matrix_product(left, right, summed)
    elif is_matrix and not values[0].varies:
        product = _matrix_product(left, right, summed)
    elif is_matrix and not values[1].varies:
        shared = right.ndim - len(summed[1])
        product = _matrix_product(right, left, summed[::-1])
        product = jnp.moveaxis(product, range(shared), range(-1 - shared, -1))
    else:
        left, right = (
            _leading(x if value.varies else x[..., None], summed[side], paired[side])
            for side, (x, value) in enumerate(zip((left, right), values, strict=True))
        )
        # Both become [summed, paired..., left's own..., right's own..., lanes].
        left_end = left.ndim - 1
        left = jnp.expand_dims(left, range(left_end, len(shape) + 1))
        right = jnp.expand_dims(right, range(1 + len(paired[0]), left_end))
        product = _folded_product(left, right)
    return [Value(materialise(product.reshape(*shape, lanes)), True)]


def _folded_product(left: Array, right: Array) -> Array:
    """The sum of products over the leading axis."""
    return fold(jnp.add, (left, right), lambda slab: slab[0] * slab[1])


def _without_lane(values: Sequence[Value], dtype: Any) -> list[Array]:
    return [(x.array[..., 0] if x.varies else x.array).astype(dtype) for x in values]


def _matrix_times_vector(values: Sequence[Value], summed: Any, dtype: Any) -> Array:
    """For one seed, read the matrix in memory order."""
    arrays = _without_lane(values, dtype)
    side = int(arrays[1].ndim == 2)
    matrix, vector = arrays[side], arrays[1 - side]
    if summed[side][0] == 0:
        return _folded_product(matrix, vector[:, None])
    # XLA's own product is the faster on JAX 0.10, but later can be ten times slower.
    if current_target().is_old_cpu and matrix.size >= _OWN_MATRIX_PRODUCT:
        return _matrix_product(matrix, vector, ((1,), (0,)))
    if (transposed := values[side].transposed) is not None:
        return _folded_product(transposed.astype(dtype), vector[:, None])
    return _row_products(matrix, vector)


def _row_products(matrix: Array, vector: Array) -> Array:
    """Fold slabs of columns, so that vectors run along the rows."""
    rows, length = matrix.shape
    if length < LONG_ROW:
        return _folded_product(matrix.T, vector[:, None])
    width = VECTOR * -(-length // (VECTOR * WAYS))
    whole = length - length % width
    slabs = matrix[:, :whole].reshape(rows, -1, width), vector[:whole].reshape(1, -1, width)
    sums = materialise(_folded_product(*(x.swapaxes(0, 1) for x in slabs)))
    total = _row_products(sums, jnp.ones(width, sums.dtype))
    return total + _row_products(matrix[:, whole:], vector[whole:]) if whole < length else total


def _matrix_product(left: Array, right: Array, summed: Any) -> Array:
    return lax.dot_general(left, right, (summed, ((), ())), precision=lax.Precision.HIGHEST)
