"""Reads a value from the cache, or else makes it and writes it there."""

import contextlib
import pickle
from collections.abc import Callable

from itcb_jax.engine.cache import folder
from itcb_jax.engine.cache.keys import key_of
from itcb_jax.engine.patches import was_patched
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


def holds(name: str | None, details: object) -> bool:
    """Whether :func:`kept` is likely to find it."""
    if name is None or (place := folder.folder_in_use()) is None:
        return False
    return folder.read(place, key_of(name, details)) is not None and _runs_its_source()


def _runs_its_source() -> bool:
    return is_as_imported() and not was_patched()
