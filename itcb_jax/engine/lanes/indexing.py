"""Rules for reading and writing at computed indices, without moving the array's lane axis."""

from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.extend.core import JaxprEqn

from itcb_jax.engine.lanes.contractions import LONG_ROW
from itcb_jax.engine.lanes.interpreter import through_vmap
from itcb_jax.engine.lanes.rules import anything, has_entries, is_plain, rule, unset
from itcb_jax.engine.lanes.value import Value, bind, dtype_of, shape_of
from itcb_jax.numerics.barrier import materialise_on_cpu
from itcb_jax.numerics.target import current_target

# XLA numbers the lanes in the indices' type, which must therefore be wide.
_INDEX_TYPES = np.int32, np.uint32, np.int64, np.uint64
_MODES = (
    lax.GatherScatterMode.CLIP,
    lax.GatherScatterMode.FILL_OR_DROP,
    lax.GatherScatterMode.PROMISE_IN_BOUNDS,
)
_INDEXING_PARAMETERS: dict[str, Any] = {
    "dimension_numbers": anything,
    "indices_are_sorted": anything,
    "mode": _MODES.__contains__,
    "out_sharding": unset,
    "unique_indices": anything,
}


def _indexes_an_array(equation: JaxprEqn) -> bool:
    has_axes = bool(shape_of(equation.invars[0]))
    return has_axes and has_entries(equation) and dtype_of(equation.invars[1]) in _INDEX_TYPES


def _sets_or_adds(equation: JaxprEqn) -> bool:
    """``x.at[i].apply(f)`` is a "scatter" too, with ``f`` as its way to combine."""
    combine = equation.params["update_jaxpr"]
    if equation.primitive.name == "scatter":
        return combine is None
    return combine is not None and [step.primitive.name for step in combine.eqns] == ["add"]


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
    lanes = indices.shape[-2]
    is_contiguous = lanes == 1 and sizes[-1] >= LONG_ROW
    if operand.varies:
        numbers = _paired(numbers, "start_indices_batching_dims", array, indices)
        sizes = (*sizes, 1)
    entries = lax.gather(array, indices, numbers, sizes, **options)
    # A gather would stop any kernel that it joined from vectorising, unless it reads long runs.
    return Value(entries if is_contiguous else materialise_on_cpu(entries), True)


@rule(
    "gather",
    where=_indexes_an_array,
    fill_value=anything,
    slice_sizes=anything,
    **_INDEXING_PARAMETERS,
)
def _gather(equation: JaxprEqn, values: Sequence[Value], lanes: int) -> list[Value]:
    operand, indices = values
    given = equation.params
    numbers, sizes = given["dimension_numbers"], given["slice_sizes"]
    options = {name: given[name] for name in ("mode", "fill_value")}
    if indices.varies or lanes == 1:
        return [_read(operand, _index_vectors(indices, lanes), numbers, sizes, **options)]
    # All seeds read the same places, so each read copies a whole row of lanes.
    offsets = (*numbers.offset_dims, len(shape_of(equation.outvars[0])))
    numbers = numbers._replace(offset_dims=offsets)
    rows = lax.gather(operand.settled(), indices.array, numbers, (*sizes, lanes), **options)
    return [Value(materialise_on_cpu(rows), True)]


@rule("dynamic_slice", where=_indexes_an_array, slice_sizes=anything)
def _dynamic_slice(equation: JaxprEqn, values: Sequence[Value], lanes: int) -> list[Value]:
    operand, *starts = values
    sizes = equation.params["slice_sizes"]
    if not any(start.varies for start in starts):
        corner = [start.array for start in starts]
        corner.append(jnp.zeros_like(corner[0]))
        (window,) = bind(equation, operand.settled(), *corner, slice_sizes=(*sizes, lanes))
        return [Value(materialise_on_cpu(window), True)]
    shape = shape_of(equation.invars[0])
    cut = tuple(axis for axis, size in enumerate(sizes) if size < shape[axis])
    if not cut:
        return [Value(operand.spread(lanes), True, operand.pending)]
    vectors = materialise_on_cpu(jnp.stack([starts[axis].spread(lanes) for axis in cut], -1))
    numbers = lax.GatherDimensionNumbers(tuple(range(len(sizes))), (), cut)
    return [_read(operand, vectors, numbers, sizes, mode="clip")]


@rule("dynamic_update_slice", where=has_entries)
def _dynamic_update_slice(equation: JaxprEqn, values: Sequence[Value], lanes: int) -> list[Value]:
    operand, update, *starts = values
    if not starts or any(start.varies for start in starts):
        return through_vmap(equation, values, lanes)
    update.settled()
    corner = [start.array for start in starts]
    corner.append(jnp.zeros_like(corner[0]))
    return [Value(bind(equation, operand.spread(lanes), update.spread(lanes), *corner)[0], True)]


@rule(
    "scatter",
    "scatter-add",
    where=lambda equation: _indexes_an_array(equation) and _sets_or_adds(equation),
    update_consts=unset,
    update_jaxpr=anything,
    **_INDEXING_PARAMETERS,
)
def _scatter(equation: JaxprEqn, values: Sequence[Value], lanes: int) -> list[Value]:
    numbers = equation.params["dimension_numbers"]
    array = values[0].spread(lanes)
    vectors = _index_vectors(values[1], lanes)
    values[2].settled()
    updates = values[2].spread(lanes)
    is_simple = is_plain(array.dtype) and vectors.dtype == np.int32
    if current_target().avoids_library_calls and is_simple and not numbers.operand_batching_dims:
        return [Value(_write_in_turn(equation, array, vectors, updates), True)]
    numbers = _paired(numbers, "scatter_indices_batching_dims", array, vectors)
    changes = {"dimension_numbers": numbers, "indices_are_sorted": False}
    return [Value(bind(equation, array, vectors, updates, **changes)[0], True)]


def _write_in_turn(equation: JaxprEqn, array: Array, vectors: Array, updates: Array) -> Array:
    """A scatter as a loop, which unlike a scatter can be part of a larger kernel."""
    numbers = equation.params["dimension_numbers"]
    adds = equation.primitive.name == "scatter-add"
    window = numbers.update_window_dims
    lengths = (updates.shape[axis] for axis in window)
    sizes = [
        1 if axis in numbers.inserted_window_dims else next(lengths, 1)
        for axis in range(array.ndim)
    ]
    updates = jnp.moveaxis(updates, window, range(-len(window), 0)).reshape(-1, *sizes)

    lane = lax.broadcasted_iota(jnp.int32, vectors.shape[:-1], vectors.ndim - 2)
    corners = {array.ndim - 1: lane.ravel()}
    is_inside = jnp.ones(len(updates), bool)
    for part, axis in enumerate(numbers.scatter_dims_to_operand_dims):
        corner = vectors[..., part].ravel()
        is_inside &= (corner >= 0) & (corner <= array.shape[axis] - sizes[axis])
        corners[axis] = corner
    is_inside |= equation.params["mode"] == lax.GatherScatterMode.CLIP

    def write(array: Array, entry: tuple[dict[int, Array], Array, Array]) -> tuple[Array, None]:
        corner, is_inside, update = entry
        start = [corner.get(axis, jnp.int32(0)) for axis in range(array.ndim)]
        old = lax.dynamic_slice(array, start, sizes, allow_negative_indices=False)
        new = jnp.where(is_inside, old + update if adds else update, old)
        return lax.dynamic_update_slice(array, new, start, allow_negative_indices=False), None

    return lax.scan(write, array, (corners, is_inside, updates))[0]
