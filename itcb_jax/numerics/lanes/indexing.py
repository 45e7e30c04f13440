"""Rules for reading and writing at computed indices, without moving the array's lane axis."""

from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
from jax import Array, lax
from jax.extend.core import JaxprEqn

from itcb_jax.numerics.barrier import materialise
from itcb_jax.numerics.lanes.value import Value, bind, rule, shape_of


def _index_vectors(indices: Value, lanes: int) -> Array:
    """XLA wants each index's components last, so here alone the lanes come second to last."""
    indices.settled()
    return jnp.swapaxes(indices.spread(lanes), -1, -2)


def _paired(numbers: Any, field: str, operand: Array, indices: Array) -> Any:
    """Dimension numbers that pair each lane of the operand with that lane of the indices."""
    return numbers._replace(
        operand_batching_dims=(*numbers.operand_batching_dims, operand.ndim - 1),
        **{field: (*getattr(numbers, field), indices.ndim - 2)},
    )


def _read(operand: Value, indices: Array, numbers: Any, sizes: Any, **options: Any) -> Value:
    array = operand.settled()
    if operand.varies:
        numbers = _paired(numbers, "start_indices_batching_dims", array, indices)
        sizes = (*sizes, 1)
    # A gather does not vectorise, and would stop any kernel that it joined from doing so.
    return Value(materialise(lax.gather(array, indices, numbers, sizes, **options)), True)


@rule("gather")
def _gather(equation: JaxprEqn, values: Sequence[Value], lanes: int) -> list[Value]:
    (operand, indices), given = values, equation.params
    vectors = _index_vectors(indices, lanes)
    options = {name: given[name] for name in ("mode", "fill_value")}
    return [_read(operand, vectors, given["dimension_numbers"], given["slice_sizes"], **options)]


@rule("dynamic_slice")
def _dynamic_slice(equation: JaxprEqn, values: Sequence[Value], lanes: int) -> list[Value]:
    (operand, *starts), sizes = values, equation.params["slice_sizes"]
    if not any(start.varies for start in starts):
        corner = [start.array for start in starts]
        corner.append(jnp.zeros_like(corner[0]))
        return [
            Value(materialise(lax.dynamic_slice(operand.settled(), corner, (*sizes, lanes))), True)
        ]
    shape = shape_of(equation.invars[0])
    cut = tuple(axis for axis, size in enumerate(sizes) if size < shape[axis])
    if not cut:
        return [Value(operand.spread(lanes), True, operand.pending)]
    vectors = materialise(jnp.stack([starts[axis].spread(lanes) for axis in cut], -1))
    numbers = lax.GatherDimensionNumbers(tuple(range(len(sizes))), (), cut)
    return [_read(operand, vectors, numbers, sizes, mode="clip")]


@rule("scatter", "scatter-add")
def _scatter(equation: JaxprEqn, values: Sequence[Value], lanes: int) -> list[Value]:
    array, vectors = values[0].spread(lanes), _index_vectors(values[1], lanes)
    values[2].settled()
    numbers = equation.params["dimension_numbers"]
    numbers = _paired(numbers, "scatter_indices_batching_dims", array, vectors)
    changes = {"dimension_numbers": numbers, "indices_are_sorted": False}
    return [Value(bind(equation, array, vectors, values[2].spread(lanes), **changes)[0], True)]
