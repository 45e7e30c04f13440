"""Evaluates a jaxpr across lanes, and works out which of its values vary."""

import weakref
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax.extend.core import ClosedJaxpr, JaxprEqn, Literal
from jax.interpreters.partial_eval import dce_jaxpr

from itcb_jax.engine.lanes.rules import Rule, Visitor, rule_for
from itcb_jax.engine.lanes.value import Value, bind
from itcb_jax.numerics.target import current_target, is_for_cpu

_flows = weakref.WeakKeyDictionary[Any, dict[tuple[bool, ...], list[bool]]]()


def _walk(closed: Any, inputs: Sequence[Any], shared: Callable[..., Any], apply: Any) -> list[Any]:
    jaxpr = closed.jaxpr
    known = dict(zip(jaxpr.constvars, map(shared, closed.consts), strict=True))
    known.update(zip(jaxpr.invars, inputs, strict=True))

    def read(atom: Any) -> Any:
        return shared(atom.val) if isinstance(atom, Literal) else known[atom]

    for equation in jaxpr.eqns:
        outputs = apply(equation, [read(atom) for atom in equation.invars])
        known.update(zip(equation.outvars, outputs, strict=True))
    return [read(atom) for atom in jaxpr.outvars]


def pruned(closed: Any) -> Any:
    """A closed jaxpr without the work that its outputs do not need."""
    used = [True] * len(closed.jaxpr.outvars)
    return ClosedJaxpr(dce_jaxpr(closed.jaxpr, used, instantiate=True)[0], closed.consts)


def evaluate(closed: Any, inputs: Sequence[Value], lanes: int) -> list[Value]:
    """The outputs of a closed jaxpr."""
    return _walk(closed, inputs, lambda array: Value(array, False), partial(applied, lanes=lanes))


def applied(equation: JaxprEqn, values: list[Value], lanes: int) -> list[Value]:
    """The outputs of one equation."""
    varies = any(value.varies for value in values)
    with equation.ctx.manager:
        if found := _rule_to_apply(equation, varies):
            return found.apply(equation, values, lanes)
        if varies:
            return through_vmap(equation, values, lanes)
        return [Value(x, False) for x in bind(equation, *(value.array for value in values))]


def _rule_to_apply(equation: JaxprEqn, varies: bool) -> Rule | None:
    """Work that all seeds share is left to JAX, but for what the platform needs rewritten."""
    name = equation.primitive.name
    is_folded = name.startswith("reduce_") and current_target().avoids_library_calls
    is_flattened = name in ("scan", "cond") and not is_for_cpu()
    # A call may hold either.
    return rule_for(equation) if varies or is_folded or is_flattened or name == "jit" else None


def through_vmap(equation: JaxprEqn, values: Sequence[Value], lanes: int) -> list[Value]:
    """The lanes go first, since some primitives can be batched along no other axis."""
    axes = [0 if value.varies else None for value in values]
    arrays = [jnp.moveaxis(x.settled(), -1, 0) if x.varies else x.settled() for x in values]
    outputs = jax.vmap(lambda *xs: bind(equation, *xs), axes, axis_size=lanes)(*arrays)
    return [Value(jnp.moveaxis(x, 0, -1), True) for x in outputs]


def varying(closed: Any, inputs: Sequence[bool], visit: Visitor | None = None) -> list[bool]:
    """Which outputs :func:`evaluate` would give a lane axis."""
    if visit:
        return _varying(closed, inputs, visit)
    # Every loop around a body asks this of it several times.
    known, flags = _flows.setdefault(closed.jaxpr, {}), tuple(inputs)
    if flags not in known:
        known[flags] = _varying(closed, inputs, None)
    return list(known[flags])


def _varying(closed: Any, inputs: Sequence[bool], visit: Visitor | None) -> list[bool]:
    def apply(equation: JaxprEqn, flags: list[bool]) -> list[bool]:
        if not any(flags):
            return [False] * len(equation.outvars)
        if (found := rule_for(equation)) and found.flow:
            return found.flow(equation, flags, visit)
        if visit:
            visit(equation, flags, 1)
        return [True] * len(equation.outvars)

    return _walk(closed, inputs, lambda _: False, apply)
