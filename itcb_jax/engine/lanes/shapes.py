"""Rules for elementwise primitives and those that only rearrange: the lanes ride along."""

import math
from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
from jax import Array, lax
from jax.extend.core import JaxprEqn

from itcb_jax.engine.lanes.value import Value, bind, rule, shape_of
from itcb_jax.numerics import elementary
from itcb_jax.numerics.barrier import together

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
    if jnp.size(value.array) < math.prod(target):
        value.settled()
    axes = (*axes, len(shape)) if value.varies else axes
    return lax.broadcast_in_dim(value.array, target, axes)


@rule(*ELEMENTWISE)
def _elementwise(equation: JaxprEqn, values: Sequence[Value], lanes: int) -> list[Value]:
    name, shape = equation.primitive.name, shape_of(equation.outvars[0])
    if name == "bitcast_convert_type" and shape != shape_of(equation.invars[0]):
        # A change of width adds or consumes the last axis, so the lanes must leave it.
        words = bind(equation, jnp.moveaxis(values[0].settled(), -1, 0))[0]
        return [Value(jnp.moveaxis(words, 0, -1), True)]
    operands = [
        _expand(value, shape, range(len(shape_of(variable))), lanes)
        for value, variable in zip(values, equation.invars, strict=True)
    ]
    pending = max(value.pending for value in values) + (
        _COSTLY_OPERATIONS if name in _COSTLY else 1
    )
    if name in _VECTORISED and operands[0].dtype in (jnp.float32, jnp.float64):
        return [Value(_VECTORISED[name](*operands), True, pending)]
    return [Value(bind(equation, *operands)[0], True, pending)]


@rule("optimization_barrier")
def _barrier(equation: JaxprEqn, values: Sequence[Value], lanes: int) -> list[Value]:
    if len(values) == 1:
        return [Value(values[0].settled(), True)]
    ordered = together([value.spread(lanes) for value in values])
    return [Value(array, True) for array in ordered]


@rule("broadcast_in_dim")
def _broadcast(equation: JaxprEqn, values: Sequence[Value], lanes: int) -> list[Value]:
    shape, axes = equation.params["shape"], equation.params["broadcast_dimensions"]
    return [Value(_expand(values[0], shape, axes, lanes), True, values[0].pending)]


@rule(*REARRANGING)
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
