"""Traces built-in code once, and users' code afresh, so that an edit always takes effect.

JAX keeps a function's trace for as long as the function lives, whatever globals it read. So users'
code is traced in a new *edition*, which no cache of JAX's has seen. A trace that turns out to be one
seen before is replaced by that one, which keeps its compiled code.
"""

import functools
import threading
import uuid
from collections.abc import Callable
from typing import Any

import jax

from itcb_jax.engine.program import Program
from itcb_jax.numerics.struct import has_users_code
from itcb_jax.numerics.target import tracing_for

KEPT_PROGRAMS = 64

in_edition = jax.make_user_context()
_tracing = threading.RLock()


def new_edition() -> str:
    """Stands for users' code as it is now."""
    return uuid.uuid4().hex


def program_of(
    function: Callable[..., Any], arguments: tuple[Any, ...], platform: str, edition: str
) -> Program:
    """``function`` is one of this package's: users' code reaches it through ``arguments``."""
    leaves, structure = jax.tree.flatten(arguments)
    shapes = tuple((leaf.shape, leaf.dtype) for leaf in leaves)
    settings = platform, edition if has_users_code(structure) else None, jax.config.jax_enable_x64
    with _tracing:
        return _traced(function, structure, shapes, *settings)


@functools.lru_cache(maxsize=KEPT_PROGRAMS)
def _traced(
    function: Callable[..., Any],
    structure: Any,
    shapes: tuple[Any, ...],
    platform: str,
    edition: str | None,
    is_double: bool,
) -> Program:
    arguments = structure.unflatten([jax.ShapeDtypeStruct(*shape) for shape in shapes])
    with in_edition(edition), tracing_for(platform), jax.disable_jit(False):
        program = Program(function, *arguments)
    if edition is None or program.digest is None:
        return program
    return _earlier(program.digest, is_double).setdefault("program", program)


@functools.lru_cache(maxsize=KEPT_PROGRAMS)
def _earlier(digest: str, is_double: bool) -> dict[str, Program]:
    """A slot for the first program with this digest."""
    return {}
