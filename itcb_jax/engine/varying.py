"""Which of a traced function's outputs differ between seeds. The rest are computed once a tile."""

from typing import Any

import jax
from jax.custom_batching import custom_vmap
from jax.extend.core import jaxpr_as_fun

from itcb_jax.engine.selection import Engine


def varying_outputs(engine: Engine, closed: Any, varies: list[bool]) -> list[bool]:
    """``varies`` marks the inputs that do."""
    if engine == "lanes":
        from itcb_jax.engine.lanes import interpreter, tile

        if tile.is_pure(closed):
            return interpreter.varying(closed, varies)
    found = [False] * len(closed.out_avals)
    probe = custom_vmap(lambda *outputs: ())

    @probe.def_vmap
    def _(size: int, has_axis: list[bool], *outputs: Any) -> tuple[Any, Any]:
        found[:] = has_axis
        return (), ()

    pairs = zip(closed.in_avals, varies, strict=True)
    inputs = [jax.ShapeDtypeStruct((1,) * own + x.shape, x.dtype) for x, own in pairs]
    axes = [0 if own else None for own in varies]
    jax.eval_shape(jax.vmap(lambda *xs: probe(*jaxpr_as_fun(closed)(*xs)), axes), *inputs)
    return found
