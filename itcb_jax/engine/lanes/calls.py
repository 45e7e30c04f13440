"""Interprets and lowers a jitted function once, however many programs call it, and however often."""

import weakref
from collections.abc import Callable, Sequence
from typing import Any

import jax

from itcb_jax.engine.lanes.interpreter import evaluate
from itcb_jax.engine.lanes.value import Value
from itcb_jax.numerics.target import Target, current_target

# A shorter function takes less time to interpret than to call.
_FEWEST_EQUATIONS = 12

_jitted = weakref.WeakKeyDictionary[Any, Callable[..., Any]]()


def evaluate_once(closed: Any, inputs: Sequence[Value], lanes: int) -> list[Value]:
    """As :func:`evaluate`, which settles some of its inputs for their later readers too."""
    if len(closed.eqns) < _FEWEST_EQUATIONS or len(set(map(id, inputs))) < len(inputs):
        return evaluate(closed, inputs, lanes)
    if closed not in _jitted:
        _jitted[closed] = _interpreter_of(weakref.ref(closed))
    outputs, settled = _jitted[closed](list(inputs), lanes, current_target())
    for position, array in settled.items():
        inputs[position].array, inputs[position].pending = array, 0
    return list(outputs)


def _interpreter_of(closed: Callable[[], Any]) -> Callable[..., Any]:
    """It holds the function weakly, so that users' old code and its constants can be freed."""

    @jax.jit(static_argnums=(1, 2), inline=True)
    def in_lanes(inputs: list[Value], lanes: int, target: Target) -> Any:
        unsettled = {position: x for position, x in enumerate(inputs) if x.pending}
        outputs = evaluate(closed(), inputs, lanes)
        return outputs, {position: x.array for position, x in unsettled.items() if not x.pending}

    return in_lanes
