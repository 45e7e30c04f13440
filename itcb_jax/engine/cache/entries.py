"""Reads a value or an executable from the cache, or else makes it and writes it there."""

import contextlib
import functools
import pickle
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax.stages import Compiled

from itcb_jax.engine.cache import folder
from itcb_jax.engine.cache.keys import compilation_for, key_of
from itcb_jax.engine.cache.patches import was_patched
from itcb_jax.engine.source import is_as_imported


def kept[Value](
    name: str | None,
    details: object,
    make: Callable[[], Value],
    encode: Callable[[Value], bytes] = pickle.dumps,
    decode: Callable[[bytes], Value] = pickle.loads,
) -> Value:
    """``make()``, which must follow from the program of this ``name``, and from ``details``."""
    if name is None or (place := folder.folder_in_use()) is None:
        return make()
    key = key_of(name, details)
    if (content := folder.read(place, key)) is not None and _runs_its_source():
        # JAX has many ways to refuse to load or save code, and each only costs compiling again.
        with contextlib.suppress(Exception):
            return decode(content)
    was_sound, value = _runs_its_source(), make()
    if was_sound and is_as_imported():
        with contextlib.suppress(Exception):
            folder.write(place, key, encode(value))
    return value


def kept_executable(
    name: str | None,
    details: object,
    device: jax.Device,
    make: Callable[[], Compiled],
    outputs: Any,
) -> Compiled:
    """As :func:`kept`, for code that takes arrays, and gives a pytree shaped like ``outputs``."""
    load = functools.partial(_loaded, device, jax.tree.structure(outputs))
    return kept(name, (details, compilation_for(device)), make, _saved, load)


def _runs_its_source() -> bool:
    return is_as_imported() and not was_patched()


def _saved(executable: Compiled) -> bytes:
    from jax.experimental.serialize_executable import serialize

    # The outputs' structure is left out, since it may hold users' classes.
    return pickle.dumps(serialize(executable)[:2])


def _loaded(device: jax.Device, outputs: Any, content: bytes) -> Compiled:
    from jax.experimental.serialize_executable import deserialize_and_load

    if b"lapack_" in content:
        _link_lapack()
    code, inputs = pickle.loads(content)
    return deserialize_and_load(code, inputs, outputs, device.client, [device])


@functools.cache
def _link_lapack() -> None:
    """JAX finds LAPACK's routines as it lowers a call of one. Before that, a call would crash."""
    matrix = jax.ShapeDtypeStruct((2, 2), np.float32)
    jax.jit(jax.lax.linalg.cholesky).trace(matrix).lower(lowering_platforms=("cpu",))
