"""Runs one kernel on several sets of arguments at once, such as the points of a grid."""

import functools
import operator
import threading
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import jaxpr_as_fun

from itcb_jax.engine.cache import jit_to_keep, kept_executable
from itcb_jax.engine.compiler import compiler_options, lowering, placement_on
from itcb_jax.engine.equations import equations_in
from itcb_jax.engine.kernel import Kernel
from itcb_jax.engine.tracing import KEPT_PROGRAMS

_compiling = threading.Lock()


def stacked(
    kernel: Kernel, lanes: int, device: jax.Device, calls: Sequence[Sequence[Any]], settled: int
) -> Callable[[], list[Any]]:
    """Compiles the kernel under ``jax.vmap``. Calling the result gives each call's outputs.

    Arguments that are equal in all the calls stay shared. But those after the first ``settled``
    change as a run goes on, so only its counters may, or each stretch could need a new program.
    """
    columns = list(zip(*calls, strict=True))
    own = range(len(columns) - 1 - kernel.own, len(columns) - 1)
    axes = tuple(
        None if place not in own and _is_shared(column, place < settled) else 0
        for place, column in enumerate(columns)
    )
    with _compiling:
        executable = _executable(kernel, lanes, device, axes, len(calls))

    def run() -> list[Any]:
        pairs = zip(columns, axes, strict=True)
        found = executable(*(x[0] if axis is None else np.stack(x) for x, axis in pairs))
        found = jax.tree.map(np.asarray, found)
        return [jax.tree.map(operator.itemgetter(i), found) for i in range(len(calls))]

    return run


@functools.lru_cache(maxsize=KEPT_PROGRAMS)
def can_stack(kernel: Kernel, lanes: int, platform: str) -> bool:
    """Not if it keeps a branch: ``jax.vmap`` would run both sides, and one may never end."""

    def find() -> bool:
        with lowering:
            jaxpr = kernel.traced(lanes, platform).jaxpr.jaxpr
        return all(equation.primitive.name != "cond" for equation in equations_in(jaxpr))

    return kernel.program.fact(("stacks", kernel.details(lanes), platform), find)


def _is_shared(column: Sequence[Any], is_settled: bool) -> bool:
    first = column[0]
    may_be = is_settled or jnp.issubdtype(first.dtype, jnp.integer)
    return may_be and all(x is first or np.array_equal(x, first) for x in column)


@functools.lru_cache(maxsize=KEPT_PROGRAMS)
def _executable(
    kernel: Kernel, lanes: int, device: jax.Device, axes: tuple[int | None, ...], count: int
) -> Any:
    def compiled() -> Any:
        placement = placement_on(device)
        inputs = [
            x if axis is None else x.update(shape=(count, *x.shape))
            for x, axis in zip(kernel.inputs(lanes, placement), axes, strict=True)
        ]
        with lowering:
            one = jaxpr_as_fun(kernel.traced(lanes, device.platform).jaxpr)
            each = jax.vmap(
                lambda *xs: jax.tree.unflatten(structure, one(*xs)), axes, axis_size=count
            )
            lowered = jit_to_keep(each, compiler_options(device.platform)).lower(*inputs)
        return lowered.compile()

    program = kernel.program
    structure, details = jax.tree.structure(program.outputs), (kernel.details(lanes), axes, count)
    return kept_executable(program.name, details, device, compiled, program.outputs)
