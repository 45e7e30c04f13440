"""Compiled code as entries of the cache."""

import functools
import pickle
import uuid
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax.stages import Compiled

from itcb_jax.engine.branch import Branch
from itcb_jax.engine.cache import folder
from itcb_jax.engine.cache.entries import holds, kept
from itcb_jax.engine.cache.keys import compilation_for

Executable = Compiled | Branch

# Each branch's entry holds the whole switch, which is saved and loaded just once for them all.
_RECENT = 8


def kept_executable(
    name: str | None,
    details: object,
    device: jax.Device,
    make: Callable[[], Executable],
    outputs: Any,
) -> Executable:
    """As :func:`kept`, for code that takes arrays, and gives a pytree shaped like ``outputs``."""
    decode = functools.partial(_decoded, device, jax.tree.structure(outputs))
    return kept(name, (details, compilation_for(device)), make, _encoded, decode)


def holds_executable(name: str | None, details: object, device: jax.Device) -> bool:
    return holds(name, (details, compilation_for(device)))


def jit_to_keep(function: Callable[..., Any], options: dict[str, Any] | None) -> Any:
    """``jax.jit``, under a name that JAX's own cache has never seen.

    An executable which that cache served is saved without its kernels, and fails only when it is run.
    """

    def renamed(*inputs: Any) -> Any:
        return function(*inputs)

    renamed.__name__ = "tiles" if folder.folder_in_use() is None else f"tiles_{uuid.uuid4().hex}"
    return jax.jit(renamed, compiler_options=options)


def _encoded(executable: Executable) -> bytes:
    if isinstance(executable, Branch):
        return pickle.dumps((_saved(executable.whole), executable.number))
    return pickle.dumps((_saved.__wrapped__(executable), None))


def _decoded(device: jax.Device, outputs: Any, content: bytes) -> Executable:
    saved, number = pickle.loads(content)
    if number is None:
        return _loaded.__wrapped__(device, outputs, saved)
    return Branch(_loaded(device, outputs, saved), number, device)


@functools.lru_cache(maxsize=_RECENT)
def _saved(compiled: Compiled) -> bytes:
    from jax.experimental.serialize_executable import serialize

    # The outputs' structure is left out, since it may hold users' classes.
    return pickle.dumps(serialize(compiled)[:2])


@functools.lru_cache(maxsize=_RECENT)
def _loaded(device: jax.Device, outputs: Any, saved: bytes) -> Compiled:
    from jax.experimental.serialize_executable import deserialize_and_load

    if b"lapack_" in saved:
        _link_lapack()
    code, inputs = pickle.loads(saved)
    return deserialize_and_load(code, inputs, outputs, device.client, [device])


@functools.cache
def _link_lapack() -> None:
    """JAX finds LAPACK's routines as it lowers a call of one. Before that, a call would crash."""
    matrix = jax.ShapeDtypeStruct((2, 2), np.float32)
    jax.jit(jax.lax.linalg.cholesky).trace(matrix).lower(lowering_platforms=("cpu",))
