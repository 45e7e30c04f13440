"""Runs a function of one seed on an engine, under the caller's own ``jax.vmap``."""

import functools
import itertools
import math
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.custom_batching import custom_vmap
from jax.extend.core import ClosedJaxpr, jaxpr_as_fun

from itcb_jax.engine.cache import jit_to_keep, kept_executable
from itcb_jax.engine.compiler import compiler_options
from itcb_jax.engine.meshless import outside_any_mesh, unsharded_type
from itcb_jax.engine.program import Program
from itcb_jax.engine.selection import Engine
from itcb_jax.engine.sharding import Axes, batch_shape, on_each_device
from itcb_jax.engine.tiles import run_tiles
from itcb_jax.engine.tracing import KEPT_PROGRAMS, first_like, program_of
from itcb_jax.engine.width import lane_count
from itcb_jax.numerics import checks
from itcb_jax.numerics.target import Target, default_device

Shape = tuple[int, ...]


def call_on(engine: Engine, function: Callable[..., Any], *arguments: Any) -> Any:
    """``function(*arguments)``, compiled. Under any number of ``jax.vmap`` it runs on ``engine``."""
    arguments = jax.tree.map(strongly_typed, arguments)
    if jax.config.jax_disable_jit:
        return function(*jax.tree.map(jnp.asarray, arguments))
    device = default_device()
    leaves = jax.tree.leaves(arguments)
    program = program_of(function, arguments, device.platform, None)
    if program.name and _is_plain_call(leaves):
        return _executable(program, engine, device, (), (False,) * len(leaves))(*leaves)
    is_known = program.name or program.digest
    if not is_known and (tracers := [x for x in program.jaxpr.consts if checks.is_traced(x)]):
        leaves = [*tracers, *leaves]
        program = first_like(_taking(tracers, program), leaves)
        is_known = program.digest
    is_outermost = not (checks.is_traced(leaves) or checks.is_staging())
    compiled = _compiled if is_known else _compiled.__wrapped__
    return compiled(program, engine, device, is_outermost)(*leaves)


def call_on_each(
    engine: Engine, function: Callable[..., Any], shape: Shape, is_mapped: Any, *arguments: Any
) -> Any:
    """:func:`call_on` under a ``jax.vmap`` for each axis of ``shape``, but the cache can keep it.

    ``is_mapped`` is a prefix of ``arguments``, and marks those that begin with these axes.
    """
    leaves, structure = jax.tree.flatten(jax.tree.map(strongly_typed, arguments))
    flags = tuple(jax.tree.leaves(jax.tree.broadcast(is_mapped, arguments)))
    is_batch = all(x.shape[: len(shape)] == shape for x in itertools.compress(leaves, flags))
    if shape and is_batch and _is_plain_call(leaves):
        one_seed = [
            jax.ShapeDtypeStruct(x.shape[len(shape) * own :], x.dtype)
            for x, own in zip(leaves, flags, strict=True)
        ]
        device = default_device()
        program = program_of(
            function, jax.tree.unflatten(structure, one_seed), device.platform, None
        )
        if program.name:
            return _executable(program, engine, device, shape, flags)(*leaves)
    call = partial(call_on, engine, function)
    for _ in shape:
        call = jax.vmap(call, jax.tree.map(lambda own: 0 if own else None, is_mapped))
    return call(*arguments)


def _is_plain_call(leaves: list[Any]) -> bool:
    """Whether nothing transforms, places or debugs it, so that it needs nothing of ``jax.jit``."""
    config = jax.config
    return not (
        checks.is_traced(leaves)
        or checks.is_staging()
        or any(isinstance(x, Array) and x.committed for x in leaves)
        or not jax.sharding.get_abstract_mesh().empty
        or any((config.jax_disable_jit, config.jax_debug_nans, config.jax_debug_infs))
    )


@functools.lru_cache(maxsize=KEPT_PROGRAMS)
def _executable(
    program: Program, engine: Engine, device: jax.Device, shape: Shape, is_mapped: tuple[bool, ...]
) -> Any:
    def compiled() -> Any:
        pairs = zip(program.inputs, is_mapped, strict=True)
        inputs = [jax.ShapeDtypeStruct(shape * own + x.shape, x.dtype) for x, own in pairs]
        run = partial(_in_tiles, program, engine, device, [(x,) * len(shape) for x in is_mapped])
        # A batch gets the code that it would under the caller's own vmap, which can pass no options.
        options = None if shape else compiler_options(device.platform)
        return jit_to_keep(run, options).lower(*inputs).compile()

    details = "call", engine, shape, is_mapped
    return kept_executable(program.name, details, device, compiled, program.outputs)


def strongly_typed(leaf: Any) -> Any:
    """A program is traced for one type of each argument, as a sweep would pass it."""
    if not isinstance(leaf, Array):
        return np.asarray(leaf, jnp.result_type(leaf))
    return lax.convert_element_type(leaf, leaf.dtype) if jax.typeof(leaf).weak_type else leaf


def _taking(tracers: list[Any], program: Program) -> Program:
    """A program that takes first, as arguments, the caller's tracers that users' code closed over."""
    closed = program.jaxpr

    def opened(given: list[Array], *leaves: Array) -> Any:
        remaining = iter(given)
        constants = [next(remaining) if checks.is_traced(x) else x for x in closed.consts]
        outputs = jaxpr_as_fun(ClosedJaxpr(closed.jaxpr, constants))(*leaves)
        return jax.tree.unflatten(jax.tree.structure(program.outputs), outputs)

    with outside_any_mesh():
        return Program(opened, list(map(unsharded_type, tracers)), *closed.in_avals)


@functools.lru_cache(maxsize=KEPT_PROGRAMS)
def _compiled(program: Program, engine: Engine, device: jax.Device, is_outermost: bool) -> Any:
    run: Callable[..., Any] = partial(_in_tiles, program, engine, device)
    axes: list[Axes] = [()] * len(program.inputs)
    # JAX 0.10 cannot compile a mutable reference under a custom rule, so its own vmap maps effects.
    run = partial(run, axes) if program.jaxpr.effects else _batched(run, axes)
    options = compiler_options(device.platform) if is_outermost else None
    return jax.jit(lambda *leaves: run(*leaves), compiler_options=options)


def _batched(run: Callable[..., Any], axes: list[Axes]) -> Callable[..., Any]:
    """``run(axes, *leaves)``, for which each ``jax.vmap`` around it adds an axis to the batch."""

    def plain(*leaves: Array) -> Any:
        return on_each_device(partial(run, axes), leaves, axes)

    batched = custom_vmap(plain)

    @batched.def_vmap
    def _(size: int, has_axis: list[bool], *leaves: Array) -> tuple[Any, Any]:
        wider = [(outer, *inner) for outer, inner in zip(has_axis, axes, strict=True)]
        # When only tangents are mapped, as by jax.jacfwd, JAX maps what this returns by itself.
        outputs = (_batched(run, wider) if any(has_axis) else plain)(*leaves)
        return outputs, jax.tree.map(lambda _: any(has_axis), outputs)

    return batched


def _in_tiles(
    program: Program, engine: Engine, device: jax.Device, axes: list[Axes], *leaves: Array
) -> Any:
    shape = batch_shape(leaves, axes)
    if not (seeds := math.prod(shape)):
        return jax.tree.map(lambda x: jnp.zeros((*shape, *x.shape), x.dtype), program.outputs)
    # Whatever is drawn from a key goes through the engine's rules, even in a tile of one.
    varies = [any(has) or checks.is_key(x) for x, has in zip(leaves, axes, strict=True)]
    width = lane_count(program.footprint(engine, varies), seeds, device) if seeds > 1 else 1

    def pick(leaf: Array, has: Axes, row: Array) -> Array:
        # The last tile is filled up with copies of the last seed.
        rows = jnp.minimum(row.astype(jnp.int32) + lax.iota(jnp.int32, width), seeds - 1)
        place = jnp.unravel_index(rows, shape) if shape else ()
        return leaf[None][jnp.zeros_like(rows), *itertools.compress(place, has)]

    sources = [
        partial(pick, x, has) if own else x
        for x, has, own in zip(leaves, axes, varies, strict=True)
    ]
    count = -(-seeds // width)
    outputs = run_tiles(
        program, engine, Target(device.platform), sources, width=width, count=count, capacity=count
    )
    return jax.tree.map(lambda x: x[:seeds].reshape((*shape, *x.shape[1:])), outputs)
