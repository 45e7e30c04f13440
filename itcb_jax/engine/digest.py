"""A hash of what a traced program computes: the description of users' code."""

import functools
import hashlib
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np
from jax.extend.core import Primitive, primitives, subjaxprs

from itcb_jax.numerics import checks

# Names, and rules for derivatives that do not change what the program itself computes.
_INERT = {
    "jit": {"name"},
    "custom_jvp_call": {"jvp_jaxpr_fun"},
    "custom_vjp_call": {"fwd_jaxpr_thunk", "bwd", "out_trees"},
    "remat2": {"policy"},
    "checkpoint": {"policy"},
    "reduce": {"computation"},  # Its parameter "jaxpr" says the same.
    # The type of their result names the generator.
    "random_seed": {"impl"},
    "random_wrap": {"impl"},
}
# JAX's own, though it exports no object for them.
_UNEXPORTED = {"empty", "geqrf", "platform_index", "random_unwrap", "random_wrap"}
_EXPANDED = "call_hi_primitive"
_GENERATORS = {"key<fry>", "key<rbg>", "key<urbg>"}


class _OpaqueError(Exception):
    """The program holds something whose behaviour cannot be read, such as a Python callback."""


def digest_of(closed: Any, *extras: object) -> str | None:
    """It covers every operation, parameter and constant, and no name or address."""
    digest = hashlib.sha256(repr((jax.config.jax_threefry_partitionable, extras)).encode())
    try:
        for token in _program(closed):
            content = token.encode() if isinstance(token, str) else token
            digest.update(b"%d:" % len(content) + content)
    except _OpaqueError:
        return None
    return digest.hexdigest()[:32]


def is_self_contained(closed: Any) -> bool:
    """Whether its digest means the same in any process.

    It does not if users defined a primitive or a generator, whose rules the digest cannot see.
    """
    jaxpr = getattr(closed, "jaxpr", closed)
    dtypes = {x.aval.dtype for e in jaxpr.eqns for x in e.invars if checks.is_key(x.aval)}
    others = {equation.primitive for equation in jaxpr.eqns} - _exported_primitives()
    expansions = [_parameters(e)["jaxpr"] for e in jaxpr.eqns if e.primitive.name == _EXPANDED]
    return (
        all(primitive.name in {*_UNEXPORTED, _EXPANDED} for primitive in others)
        and set(map(str, dtypes)) <= _GENERATORS
        and all(map(is_self_contained, [*subjaxprs(jaxpr), *expansions]))
    )


@functools.cache
def _exported_primitives() -> set[Primitive]:
    modules = primitives, jax.lax, jax.lax.linalg
    return {x for module in modules for x in vars(module).values() if isinstance(x, Primitive)}


def _program(closed: Any) -> Iterator[str | bytes]:
    jaxpr = getattr(closed, "jaxpr", closed)
    numbers = dict[Any, int]()

    def define(variables: Any) -> str:
        for variable in variables:
            numbers[variable] = len(numbers)
        return " ".join(
            f"{x.aval.dtype}{x.aval.shape}" for x in variables if hasattr(x.aval, "dtype")
        )

    def read(atoms: Any) -> Iterator[str | bytes]:
        for atom in atoms:
            if hasattr(atom, "val"):
                yield from _array(np.asarray(atom.val, atom.aval.dtype))
            else:
                yield f"%{numbers[atom]}"

    yield define([*jaxpr.constvars, *jaxpr.invars])
    for constant in getattr(closed, "consts", ()):
        yield from _array(constant)
    for equation in jaxpr.eqns:
        name = equation.primitive.name
        yield name
        yield from read(equation.invars)
        if name.startswith("random_"):
            with equation.ctx.manager:  # Users' code can choose, for a block, how keys give bits.
                is_partitionable = jax.config.jax_threefry_partitionable
            yield repr(is_partitionable)
        parameters = _parameters(equation)
        for key in sorted(parameters.keys() - _INERT.get(name, set())):
            yield key
            yield from _parameter(parameters[key])
        yield define(equation.outvars)
    yield "return"
    yield from read(jaxpr.outvars)


def _parameters(equation: Any) -> dict[str, Any]:
    """JAX 0.12 keeps some functions, such as ``searchsorted``, as objects that it expands later."""
    if equation.primitive.name != _EXPANDED:
        return dict(equation.params)
    whole = equation.params["_prim"]
    try:
        return {"jaxpr": jax.make_jaxpr(whole.expand)(*whole.in_avals)}
    except Exception as error:  # Users may define one on types of their own.
        raise _OpaqueError from error


def _parameter(value: Any) -> Iterator[str | bytes]:
    if hasattr(value, "eqns"):
        yield from _program(value)
    elif isinstance(value, tuple | list):
        yield f"{len(value)} items"
        for item in value:
            yield from _parameter(item)
    elif isinstance(value, np.ndarray | jax.Array):
        yield from _array(value)
    elif (callable(value) and not isinstance(value, type | jax.sharding.Mesh)) or " at 0x" in repr(
        value
    ):
        raise _OpaqueError
    else:
        yield repr(value)


def _array(value: Any) -> Iterator[str | bytes]:
    # A caller's tracer, or a mutable reference, has no value yet.
    if checks.is_traced(value) or isinstance(value, jax.Ref):
        raise _OpaqueError
    with jax.ensure_compile_time_eval():  # A caller's jit would make a key's words a tracer.
        array = np.asarray(checks.key_words(value))
    yield f"{array.dtype}{array.shape}"
    yield array.tobytes()
