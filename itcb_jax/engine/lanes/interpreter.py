"""Evaluates a jaxpr across lanes, and works out which of its values vary."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
from jax.extend.core import ClosedJaxpr, JaxprEqn, Literal
from jax.interpreters.partial_eval import dce_jaxpr

from itcb_jax.engine.lanes.value import RULES, Value, bind
from itcb_jax.numerics.target import current_target

Flow = Callable[[JaxprEqn, list[bool], "Visitor | None"], list[bool]]
Visitor = Callable[[JaxprEqn, list[bool], float], None]
"""Sees an equation that varies, which of its inputs do, and how many times it runs."""

FLOWS: dict[str, Flow] = {}
"""For primitives that hold a jaxpr: which outputs vary, given which inputs do."""

# These apply their rule even to shared inputs: see the rule for argmax.
_ALWAYS = {"jit", "argmax", "argmin"}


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

    def apply(equation: JaxprEqn, values: list[Value]) -> list[Value]:
        name = equation.primitive.name
        with equation.ctx.manager:
            is_folded = (
                current_target().avoids_library_calls
                and name.startswith("reduce_")
                and name in RULES
            )
            if name in _ALWAYS or is_folded or any(value.varies for value in values):
                return RULES.get(name, through_vmap)(equation, values, lanes)
            return [Value(x, False) for x in bind(equation, *(value.array for value in values))]

    return _walk(closed, inputs, lambda array: Value(array, False), apply)


def through_vmap(equation: JaxprEqn, values: Sequence[Value], lanes: int) -> list[Value]:
    """The rule for primitives that have no other: right, though it may transpose."""
    axes = [-1 if value.varies else None for value in values]
    mapped = jax.vmap(lambda *xs: bind(equation, *xs), axes, out_axes=-1, axis_size=lanes)
    return [Value(x, True) for x in mapped(*(value.settled() for value in values))]


def varying(closed: Any, inputs: Sequence[bool], visit: Visitor | None = None) -> list[bool]:
    """Which outputs :func:`evaluate` would give a lane axis."""

    def apply(equation: JaxprEqn, flags: list[bool]) -> list[bool]:
        name = equation.primitive.name
        varies = any(flags) or name in _ALWAYS
        if varies and name in FLOWS:
            return FLOWS[name](equation, flags, visit)
        if visit and varies and equation.outvars:
            visit(equation, flags, 1)
        return [varies] * len(equation.outvars)

    return _walk(closed, inputs, lambda _: False, apply)
