"""Runs a function of one seed on an engine, under the caller's own ``jax.vmap``."""

import functools
import itertools
import math
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jax.custom_batching import custom_vmap
from jax.extend.core import jaxpr_as_fun

from itcb_jax.engine.compiler import compiler_options
from itcb_jax.engine.program import Program
from itcb_jax.engine.selection import Engine
from itcb_jax.engine.tracing import KEPT_PROGRAMS, new_edition, program_of
from itcb_jax.engine.width import lane_count
from itcb_jax.numerics import checks
from itcb_jax.numerics.target import Target, target_platform


def call_on(engine: Engine, function: Callable[..., Any], *arguments: Any) -> Any:
    """``function(*arguments)``, compiled. Under any number of ``jax.vmap`` it runs on ``engine``."""
    if jax.config.jax_disable_jit:
        return function(*arguments)
    platform = target_platform()
    program = program_of(function, arguments, platform, new_edition())
    is_outermost = not (checks.is_traced(arguments) or checks.is_staging())
    return _compiled(program, engine, platform, is_outermost)(*jax.tree.leaves(arguments))


@functools.lru_cache(maxsize=KEPT_PROGRAMS)
def _compiled(program: Program, engine: Engine, platform: str, is_outermost: bool) -> Any:
    def run(*leaves: Any) -> Any:
        if engine == "lanes":
            return _batched(program, platform, (), [()] * len(leaves))(*leaves)
        outputs = jaxpr_as_fun(program.jaxpr)(*leaves)
        return jax.tree.unflatten(jax.tree.structure(program.outputs), outputs)

    return jax.jit(run, compiler_options=compiler_options(platform) if is_outermost else None)


def _batched(
    program: Program, platform: str, sizes: tuple[int, ...], mapped: list[tuple[bool, ...]]
) -> Callable[..., Any]:
    """``program`` over leading axes of these ``sizes``. ``mapped`` says which each leaf has."""
    batched = custom_vmap(partial(_in_tiles, program, platform, sizes, mapped))

    @batched.def_vmap
    def _(size: int, has_axis: Any, *arguments: Any) -> tuple[Any, Any]:
        pairs = zip(jax.tree.leaves(has_axis), mapped, strict=True)
        wider = _batched(
            program, platform, (size, *sizes), [(outer, *inner) for outer, inner in pairs]
        )
        outputs = wider(*arguments)
        return outputs, jax.tree.map(lambda _: True, outputs)

    return batched


def _in_tiles(
    program: Program,
    platform: str,
    sizes: tuple[int, ...],
    mapped: list[tuple[bool, ...]],
    *leaves: Any,
) -> Any:
    pairs, count = list(zip(leaves, mapped, strict=True)), math.prod(sizes)
    if not count:
        return jax.tree.map(lambda x: jnp.zeros((*sizes, *x.shape), x.dtype), program.outputs)
    # Whatever is drawn from a key goes through the lanes' rules, even in a tile of one.
    varies = [any(has) or checks.is_key(x) for x, has in pairs]
    lanes = lane_count(program.footprint("lanes", varies), count) if count > 1 else 1

    def tile(seeds: jax.Array) -> Any:
        place = jnp.unravel_index(seeds, sizes) if sizes else ()
        inputs = [
            x[None][jnp.zeros_like(seeds), *itertools.compress(place, has)] if own else x
            for (x, has), own in zip(pairs, varies, strict=True)
        ]
        return program.run("lanes", inputs, varies, lanes, Target(platform))

    seeds = jnp.minimum(jnp.arange(-(-count // lanes) * lanes), count - 1).reshape(-1, lanes)
    return jax.tree.map(
        lambda x: x.reshape(seeds.size, *x.shape[2:])[:count].reshape((*sizes, *x.shape[2:])),
        lax.map(tile, seeds),
    )
