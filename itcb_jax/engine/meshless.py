"""Keeps a caller's mesh of devices out of programs, which are written for one device."""

import contextlib
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np
from jax import lax
from jax.extend.core import ClosedJaxpr, JaxprEqn, Literal, Var, subjaxprs
from jax.sharding import AbstractMesh, NamedSharding, PartitionSpec

from itcb_jax.numerics import checks

_NO_MESH = AbstractMesh((), ())


@contextlib.contextmanager
def outside_any_mesh() -> Iterator[None]:
    try:
        with jax.sharding.use_abstract_mesh(_NO_MESH):
            yield
    except Exception as error:
        if jax.sharding.get_abstract_mesh().manual_axes:
            error.add_note(
                "If your class closes over a value that differs between the devices of a "
                "jax.shard_map, make that value a field, or pass check_vma=False."
            )
        raise


def unsharded_type(array: Any) -> jax.ShapeDtypeStruct:
    return jax.ShapeDtypeStruct(array.shape, array.dtype, weak_type=jax.typeof(array).weak_type)


def without_meshes(closed: Any) -> Any:
    """An array that users' code closed over passes its mesh to the type of all that it touches."""
    return _cleared(closed) if _has_mesh(closed.jaxpr) else closed


def _is_on_mesh(atom: Any) -> bool:
    return isinstance(atom.aval, jax.core.ShapedArray) and not atom.aval.sharding.mesh.empty


def _has_mesh(jaxpr: Any) -> bool:
    return any(map(_is_on_mesh, jaxpr.constvars)) or any(map(_has_mesh, subjaxprs(jaxpr)))


def _cleared(held: Any) -> Any:
    """A jaxpr, closed or not, or any other parameter of an equation."""
    if isinstance(held, NamedSharding):
        return None
    if type(held) is tuple:
        return tuple(map(_cleared, held))
    if not hasattr(held, "eqns"):
        return held
    jaxpr = getattr(held, "jaxpr", held)
    renamed = dict[Any, Var]()

    def atom(old: Any) -> Any:
        if not _is_on_mesh(old):
            return old
        aval = old.aval.update(sharding=NamedSharding(_NO_MESH, PartitionSpec()))
        if isinstance(old, Literal):
            return Literal(old.val, aval)
        return renamed.setdefault(old, Var(aval))

    def equation(old: JaxprEqn) -> JaxprEqn:
        new = old.replace(invars=list(map(atom, old.invars)), outvars=list(map(atom, old.outvars)))
        if old.primitive.name in ("reshard", "sharding_constraint"):
            return new.replace(primitive=lax.copy_p, params={})
        return new.replace(params={name: _cleared(x) for name, x in old.params.items()})

    ends = {x: list(map(atom, getattr(jaxpr, x))) for x in ("constvars", "invars", "outvars")}
    jaxpr = jaxpr.replace(eqns=list(map(equation, jaxpr.eqns)), **ends)
    if not isinstance(held, ClosedJaxpr):
        return jaxpr
    return ClosedJaxpr(jaxpr, list(map(_off_mesh, held.consts)))


def _off_mesh(constant: Any) -> Any:
    """A caller's tracers stay, for the caller to pass as arguments."""
    if checks.is_traced(constant) or not isinstance(constant, jax.Array):
        return constant
    with jax.ensure_compile_time_eval():
        words: Any = np.asarray(checks.key_words(constant))
        if checks.is_key(constant):
            return jax.random.wrap_key_data(words, impl=jax.random.key_impl(constant))
    return words
