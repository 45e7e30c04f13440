"""Rewrites a program to round more coarsely, which shows what rounding can and cannot explain."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.extend.core import JaxprEqn, jaxpr_as_fun

from itcb_jax.engine.program import Program

_DECISIONS = {"argmax", "argmin", "sort", "top_k", "eq", "ne", "lt", "le", "gt", "ge"}
_ARITHMETIC = {"add", "mul", "div", "dot_general", "reduce_sum", "cumsum"}
# The parameters that hold calls, scans and branches.
_BODIES = {"jaxpr", "call_jaxpr", "branches"}


def with_wide_ties(program: Program) -> Program:
    """It ranks and compares numbers by their first three digits, so rounding seldom decides."""
    return _rounding(program, _DECISIONS, _BODIES | {"body_jaxpr"}, lambda bits: bits - 10)


def with_less_precision(program: Program) -> Program:
    """Its arithmetic is a digit coarser, except in while loops, which might then never converge."""
    return _rounding(program, _ARITHMETIC, _BODIES, lambda bits: 3)


def _rounding(
    program: Program, primitives: set[str], bodies: set[str], dropped: Callable[[int], int]
) -> Program:
    """The operands of these ``primitives`` lose ``dropped(bits)`` of their fraction's bits."""

    def rewritten(jaxpr: Any) -> Any:
        if (inner := getattr(jaxpr, "jaxpr", jaxpr)) is not jaxpr:
            return jaxpr.replace(jaxpr=rewritten(inner))
        return jaxpr.replace(eqns=[new for old in jaxpr.eqns for new in replacements(old)])

    def replacements(equation: JaxprEqn) -> list[JaxprEqn]:
        if equation.primitive.name in primitives:
            return _with_rounded_operands(equation, dropped)
        held = {name: equation.params[name] for name in equation.params.keys() & bodies}
        return [equation.replace(params=equation.params | jax.tree.map(rewritten, held))]

    run, structure = jaxpr_as_fun(rewritten(program.jaxpr)), jax.tree.structure(program.outputs)
    return Program(
        lambda *leaves: jax.tree.unflatten(structure, run(*leaves)), *program.jaxpr.in_avals
    )


def _with_rounded_operands(equation: JaxprEqn, dropped: Callable[[int], int]) -> list[JaxprEqn]:
    def rounded(numbers: Array) -> Array:
        return _rounded(numbers, dropped(jnp.finfo(numbers.dtype).nmant))

    calls, operands = [], list[Any](equation.invars)
    for position, operand in enumerate(operands):
        if getattr(operand.aval, "dtype", None) in (jnp.float32, jnp.float64):
            # A new function gives a new variable.
            (call,) = jax.make_jaxpr(lambda x: rounded(x))(operand.aval).eqns
            calls.append(call.replace(invars=[operand]))
            operands[position] = call.outvars[0]
    return [*calls, equation.replace(invars=operands)]


@jax.jit(static_argnums=1)
def _rounded(numbers: Array, dropped: int) -> Array:
    """By hand, as ``lax.reduce_precision`` would change how the lanes compile the loop around it."""
    bits = numbers.view(f"uint{8 * numbers.dtype.itemsize}")
    return ((bits + (1 << (dropped - 1))) >> dropped << dropped).view(numbers.dtype)
