"""Rules for elementwise primitives and those that only rearrange: the lanes ride along."""

import math
from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.extend.core import JaxprEqn

from itcb_jax.engine.lanes.interpreter import through_vmap
from itcb_jax.engine.lanes.rules import anything, rule, unset
from itcb_jax.engine.lanes.value import Value, bind, dtype_of, shape_of
from itcb_jax.numerics import elementary
from itcb_jax.numerics.barrier import together
from itcb_jax.numerics.target import is_for_cpu

_CHEAP = """
    abs add add_any and ceil clamp convert_element_type copy eq floor ge gt integer_pow is_finite
    le lt max min mul ne neg not or round select_n shift_left shift_right_arithmetic
    shift_right_logical sign square stop_gradient sub xor bitcast_convert_type
    complex imag real
""".split()
_COSTLY = """
    cos digamma div erf erf_inv erfc exp exp2 expm1 lgamma log log1p logistic pow rem rsqrt sin
    sqrt tanh
""".split()
ELEMENTWISE = *_CHEAP, *_COSTLY
REARRANGING = "reshape squeeze transpose slice rev concatenate stack unstack split".split()
_COSTLY_OPERATIONS = 8
_VECTORISED = {"log1p": elementary.log1p, "expm1": elementary.expm1}


def _expand(value: Value, shape: tuple[int, ...], axes: Sequence[int], lanes: int) -> Array:
    """Broadcast to ``shape`` and lanes. What would be recomputed for each copy is settled first."""
    target = (*shape, lanes)
    if value.varies and value.array.shape == target and tuple(axes) == tuple(range(len(shape))):
        return value.array
    if jnp.size(value.array) < math.prod(target):
        value.settled()
    axes = (*axes, len(shape)) if value.varies else axes
    return lax.broadcast_in_dim(value.array, target, axes)


def _keeps_entries(equation: JaxprEqn) -> bool:
    """A cast of bits to another width adds or consumes an axis."""
    is_cast = equation.primitive.name == "bitcast_convert_type"
    return not is_cast or shape_of(equation.invars[0]) == shape_of(equation.outvars[0])


@rule(
    *ELEMENTWISE,
    where=_keeps_entries,
    accuracy=unset,
    new_dtype=anything,
    out_dtype=unset,
    rounding_method=anything,
    sharding=unset,
    weak_type=anything,
    y=anything,
)
def _elementwise(equation: JaxprEqn, values: Sequence[Value], lanes: int) -> list[Value]:
    name = equation.primitive.name
    shape = shape_of(equation.outvars[0])
    operands = [
        _expand(value, shape, range(len(shape_of(variable))), lanes)
        for value, variable in zip(values, equation.invars, strict=True)
    ]
    pending = max(value.pending for value in values) + (
        _COSTLY_OPERATIONS if name in _COSTLY else 1
    )
    if name in _VECTORISED and dtype_of(equation.outvars[0]) in (jnp.float32, jnp.float64):
        return [Value(_VECTORISED[name](*operands), True, pending)]
    return [Value(bind(equation, *operands)[0], True, pending)]


@rule("polynomial", unroll=anything)
def _polynomial(equation: JaxprEqn, values: Sequence[Value], lanes: int) -> list[Value]:
    """Elementwise too, but JAX may stack the coefficients, so shared numbers stay numbers."""
    shape = shape_of(equation.outvars[0])
    operands = []
    for value, variable in zip(values, equation.invars, strict=True):
        array = value.settled()
        rank = len(shape_of(variable))
        is_number = not (rank or value.varies)
        operands.append(array if is_number else _expand(value, shape, range(rank), lanes))
    return [Value(bind(equation, *operands)[0], True)]


@rule("optimization_barrier")
def _barrier(equation: JaxprEqn, values: Sequence[Value], lanes: int) -> list[Value]:
    # On the CPU, the rules have already stored whatever has no work pending.
    if len(values) == 1 and is_for_cpu():
        return [Value(values[0].settled(), True)]
    # Several arrays only order their kernels, which an accelerator can run as one.
    if len(values) > 1 and not is_for_cpu():
        return [Value(value.spread(lanes), True, value.pending) for value in values]
    ordered = together([value.spread(lanes) for value in values])
    return [Value(array, True) for array in ordered]


@rule("broadcast_in_dim", shape=anything, broadcast_dimensions=anything, sharding=unset)
def _broadcast(equation: JaxprEqn, values: Sequence[Value], lanes: int) -> list[Value]:
    shape, axes = equation.params["shape"], equation.params["broadcast_dimensions"]
    return [Value(_expand(values[0], shape, axes, lanes), True, values[0].pending)]


@rule("pad", padding_config=anything)
def _pad(equation: JaxprEqn, values: Sequence[Value], lanes: int) -> list[Value]:
    operand, filling = values
    if filling.varies:
        return through_vmap(equation, values, lanes)
    widths = (*equation.params["padding_config"], (0, 0, 0))
    return [Value(bind(equation, operand.settled(), filling.array, padding_config=widths)[0], True)]


def _counts_from_front(axes: Any) -> bool:
    """Counted from the end, an axis would be another once the lanes are added."""
    return axes is None or bool(np.all(np.greater_equal(axes, 0)))


@rule(
    *REARRANGING,
    axis=_counts_from_front,
    dimension=_counts_from_front,
    dimensions=_counts_from_front,
    limit_indices=anything,
    new_sizes=anything,
    permutation=_counts_from_front,
    sharding=unset,
    sizes=anything,
    start_indices=anything,
    strides=anything,
)
def _rearrange(equation: JaxprEqn, values: Sequence[Value], lanes: int) -> list[Value]:
    rank = len(shape_of(equation.invars[0]))
    for_lanes: dict[str, Any] = {
        "new_sizes": lanes,
        "permutation": rank,
        "start_indices": 0,
        "limit_indices": lanes,
        "strides": 1,
    }
    if equation.primitive.name == "reshape":
        for_lanes |= {"dimensions": rank}
    changes = {
        name: (*equation.params[name], entry)
        for name, entry in for_lanes.items()
        if equation.params.get(name) is not None
    }
    outputs = bind(equation, *(value.spread(lanes) for value in values), **changes)
    return [Value(output, True, max(value.pending for value in values)) for output in outputs]
