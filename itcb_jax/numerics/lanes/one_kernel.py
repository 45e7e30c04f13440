"""Compiles a whole loop as one kernel on JAX 0.10, whose runtime takes 50 ns to start each.

XLA's ``SmallWhileLoopHoistingPass`` does that for tiny loops, by marking a call to them. The same
mark works on any loop that the kernel emitter supports. Later versions of JAX gain nothing from it.
"""

import math
from collections.abc import Callable, Iterator
from typing import Any

import jax
from jax.experimental.xla_metadata import set_xla_metadata
from jax.extend.core import JaxprEqn, jaxpr_as_fun, subjaxprs

from itcb_jax.numerics.barrier import Tree
from itcb_jax.numerics.lanes.shapes import ELEMENTWISE, REARRANGING
from itcb_jax.numerics.lanes.value import shape_of
from itcb_jax.numerics.target import current_target, targeting

# The emitter fails on scatters, sorts and library calls, which floating-point reductions and matrix
# products may become. So a loop with any primitive that is not known to be safe stays as it is.
SUPPORTED = {
    *ELEMENTWISE,
    *REARRANGING,
    *"""
    broadcast_in_dim cond custom_jvp_call dynamic_slice dynamic_update_slice gather iota jit
    optimization_barrier pad random_unwrap random_wrap reduce_or scan while xla_metadata_value
    """.split(),
}
# Without our options XLA spreads larger arrays over threads, which one kernel would forgo.
_UNTHREADED_ENTRIES = 2**14


def as_one_kernel(loop: Callable[[], Tree]) -> Tree:
    """What ``loop()`` returns."""
    target = current_target()
    if not target.is_old_cpu:
        return loop()
    is_trial = target.has_options and target.spells_out is None
    with targeting(target._replace(spells_out=is_trial or target.spells_out)):
        # JAX would answer a second trace of the same function from its cache.
        closed, shapes = jax.make_jaxpr(lambda: loop(), return_shape=True)()
    run, equations = jaxpr_as_fun(closed), list(_equations(closed.jaxpr))
    names = {equation.primitive.name for equation in equations}
    sizes = (math.prod(shape_of(x)) for equation in equations for x in equation.outvars)

    if names <= SUPPORTED and (target.has_options or max(sizes, default=0) <= _UNTHREADED_ENTRIES):
        # XLA aborts if a marked call leaves an argument unused. An inner call uses them all.
        outputs = _call(lambda: _call(run), xla_cpu_small_call="true")
    elif is_trial and "dynamic_update_slice" in names:
        with targeting(target._replace(spells_out=False)):
            return as_one_kernel(loop)
    else:
        outputs = run()
    return jax.tree.unflatten(jax.tree.structure(shapes), outputs)


def _equations(jaxpr: Any) -> Iterator[JaxprEqn]:
    yield from jaxpr.eqns
    for inner in subjaxprs(jaxpr):
        yield from _equations(inner)


def _call(function: Callable[[], Tree], **marks: str) -> Tree:
    return set_xla_metadata(jax.jit(function)(), inlineable="false", **marks)
