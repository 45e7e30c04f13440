"""Rules for reductions and products: folds along one seed's axes, or one matrix product."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.extend.core import JaxprEqn

from itcb_jax.engine.footprint import VECTOR
from itcb_jax.engine.lanes.rules import anything, has_entries, is_plain, rule, unset
from itcb_jax.engine.lanes.value import Value, dtype_of, shape_of
from itcb_jax.numerics.barrier import materialise_on_cpu
from itcb_jax.numerics.fold import WAYS, fold
from itcb_jax.numerics.target import current_target, is_for_cpu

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


def _can_fold(equation: JaxprEqn) -> bool:
    return has_entries(equation) and is_plain(dtype_of(equation.invars[0]))


@rule(*_COMBINE, where=_can_fold, axes=anything, out_sharding=unset)
def _reduce(equation: JaxprEqn, values: Sequence[Value], lanes: int) -> list[Value]:
    (value,) = values
    terms = _leading(jnp.asarray(value.settled(_FUSED_OPERATIONS)), equation.params["axes"])
    return [Value(materialise_on_cpu(fold(_COMBINE[equation.primitive.name], terms)), value.varies)]


@rule(
    "argmax",
    "argmin",
    where=_can_fold,
    axes=lambda axes: len(axes) == 1,
    index_dtype=lambda dtype: dtype in (np.int32, np.int64),
)
def _argmax(equation: JaxprEqn, values: Sequence[Value], lanes: int) -> list[Value]:
    """The first NaN, or else the first best score."""
    reaches, best_of = (
        (lax.ge, lax.max) if equation.primitive.name == "argmax" else (lax.le, lax.min)
    )

    def holds_against(score: Array, other: Array) -> Array:
        return reaches(score, other) | lax.ne(score, score)

    def better(left: Any, right: Any) -> tuple[Array, Array]:
        wins_a_tie = left[1] < right[1]
        wins = holds_against(left[0], right[0]) & (wins_a_tie | ~holds_against(right[0], left[0]))
        return best_of(left[0], right[0]), lax.select(wins, left[1], right[1])

    scores = _leading(values[0].settled(), equation.params["axes"])
    positions = lax.broadcasted_iota(equation.params["index_dtype"], scores.shape, 0)
    return [Value(materialise_on_cpu(fold(better, (scores, positions))[1]), True)]


class _Product(NamedTuple):
    """A ``dot_general`` whose operands have the type of its result."""

    left: Value
    right: Value
    summed: Any
    paired: Any
    shape: tuple[int, ...]
    """Of the result, for one seed."""

    @property
    def length(self) -> int:
        """The terms in each sum."""
        return math.prod(self.left.array.shape[axis] for axis in self.summed[0])

    @property
    def multiplications(self) -> int:
        return self.length * math.prod(self.shape)

    def without_lane(self) -> list[Array]:
        return [x.array[..., 0] if x.varies else x.array for x in (self.left, self.right)]


def _multiplies_in_its_result_type(equation: JaxprEqn) -> bool:
    """JAX converts mixed operands to that type. Like ones it leaves, so only widening is the same."""
    left, right, result = map(dtype_of, (*equation.invars, *equation.outvars))
    is_number = is_plain(result) and result != np.bool_
    return has_entries(equation) and is_number and (left != right or np.can_cast(left, result))


def _names_no_algorithm(precision: Any) -> bool:
    """A level of precision is a floor, and the rule always takes the highest."""
    return precision is None or (
        isinstance(precision, tuple) and all(isinstance(x, lax.Precision) for x in precision)
    )


@rule(
    "dot_general",
    where=_multiplies_in_its_result_type,
    dimension_numbers=anything,
    out_sharding=unset,
    precision=_names_no_algorithm,
    preferred_element_type=anything,
)
def _dot(equation: JaxprEqn, values: Sequence[Value], lanes: int) -> list[Value]:
    (result,) = equation.outvars
    summed, paired = equation.params["dimension_numbers"]
    left, right = (
        Value(lax.convert_element_type(x.settled(), dtype_of(result)), x.varies, 0, x.transposed)
        for x in values
    )
    product = _Product(left, right, summed, paired, shape_of(result))
    array = _in_one_lane(product) if lanes == 1 else _across_lanes(product)
    return [Value(materialise_on_cpu(array.reshape(*product.shape, lanes)), True)]


def _in_one_lane(product: _Product) -> Array:
    left, right, summed, paired, shape = product
    if len(shape) == 1 and not paired[0] and len(summed[0]) == 1:
        return _matrix_times_vector(product)
    # A fold reads a matrix once and in order if its first axis is the one summed.
    has_vector = min(left.array.size, right.array.size) == product.length
    is_in_order = has_vector and summed[0] == summed[1] == (0,)
    is_small = left.varies and right.varies and product.multiplications < _OWN_MATRIX_PRODUCT
    if _suits_a_matrix_routine(product, longer_than=2) and not (is_in_order or is_small):
        first, second = product.without_lane()
        return _matrix_product(first, second, summed)
    return _as_fold(product)


def _across_lanes(product: _Product) -> Array:
    left, right, summed = product.left, product.right, product.summed
    # A fold of one stage is as fast as a matrix routine, and has no cost to call.
    if (left.varies and right.varies) or not _suits_a_matrix_routine(product, longer_than=WAYS):
        return _as_fold(product)
    if right.varies:
        return _matrix_product(left.array, right.array, summed)
    # The shared operand goes first, which leaves the lanes last.
    shared = right.array.ndim - len(summed[1])
    swapped = _matrix_product(right.array, left.array, summed[::-1])
    return jnp.moveaxis(swapped, range(shared), range(-1 - shared, -1))


def _suits_a_matrix_routine(product: _Product, longer_than: int) -> bool:
    is_paired = any(product.left.array.shape[axis] > 1 for axis in product.paired[0])
    is_large = product.length > longer_than and product.multiplications >= _MATRIX_PRODUCT
    return is_large and not is_paired


def _as_fold(product: _Product) -> Array:
    """Both operands become [summed, paired..., left's own..., right's own..., lanes]."""
    sides = zip((product.left, product.right), product.summed, product.paired, strict=True)
    left, right = (
        _leading(x.array if x.varies else x.array[..., None], summed, paired)
        for x, summed, paired in sides
    )
    left_end = left.ndim - 1
    left = jnp.expand_dims(left, range(left_end, len(product.shape) + 1))
    right = jnp.expand_dims(right, range(1 + len(product.paired[0]), left_end))
    return _folded_product(left, right)


def _folded_product(left: Array, right: Array) -> Array:
    """The sum of products over the leading axis."""
    if not is_for_cpu():  # It does multiply within a reduction.
        return fold(jnp.add, left * right)
    return fold(jnp.add, (left, right), lambda slab: slab[0] * slab[1])


def _matrix_times_vector(product: _Product) -> Array:
    """For one seed, read the matrix in memory order."""
    arrays = product.without_lane()
    side = int(arrays[1].ndim == 2)
    matrix, vector = arrays[side], arrays[1 - side]
    if product.summed[side][0] == 0:
        return _folded_product(matrix, vector[:, None])
    # XLA's own product is the faster on JAX 0.10, but later can be ten times slower.
    if current_target().is_old_cpu and matrix.size >= _OWN_MATRIX_PRODUCT:
        return _matrix_product(matrix, vector, ((1,), (0,)))
    if (transposed := (product.left, product.right)[side].transposed) is not None:
        return _folded_product(transposed.astype(matrix.dtype), vector[:, None])
    return _row_products(matrix, vector)


def _row_products(matrix: Array, vector: Array) -> Array:
    """Fold slabs of columns, so that vectors run along the rows."""
    rows, length = matrix.shape
    if length < LONG_ROW:
        return _folded_product(matrix.T, vector[:, None])
    width = VECTOR * -(-length // (VECTOR * WAYS))
    whole = length - length % width
    slabs = matrix[:, :whole].reshape(rows, -1, width), vector[:whole].reshape(1, -1, width)
    sums = materialise_on_cpu(_folded_product(*(x.swapaxes(0, 1) for x in slabs)))
    total = _row_products(sums, jnp.ones(width, sums.dtype))
    return total + _row_products(matrix[:, whole:], vector[whole:]) if whole < length else total


def _matrix_product(left: Array, right: Array, summed: Any) -> Array:
    return lax.dot_general(left, right, (summed, ((), ())), precision=lax.Precision.HIGHEST)
