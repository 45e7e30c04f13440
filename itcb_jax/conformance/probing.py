"""Traces users' methods as a sweep would, and says what went wrong."""

import dataclasses
import re
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any, NoReturn

import jax
import numpy as np

from itcb_jax.engine.tracing import in_edition, new_edition
from itcb_jax.numerics.struct import has_users_code
from itcb_jax.protocols import UnsupportedError
from itcb_jax.simulation.fields import overflowing_field

KEY = jax.eval_shape(lambda: jax.random.key(0))
"""Stands for any key, while tracing."""
_TRACER_ERRORS = (
    jax.errors.ConcretizationTypeError,
    jax.errors.TracerArrayConversionError,
    jax.errors.TracerIntegerConversionError,
)


class ConformanceError(AssertionError):
    """An agent, model or recorder breaks its protocol."""


def fail(owner: object, method: str, fault: str, cause: Exception | None = None) -> NoReturn:
    raise ConformanceError(f"{type(owner).__name__}.{method} {fault}") from cause


def check_fields(name: str, owner: Any, kind: Any, wanted: str) -> None:
    """Numbers are traced, and everything else is a key of the compilation cache."""
    if not isinstance(owner, kind):
        raise ConformanceError(f"{name} must be an instance of {wanted}, not {owner!r:.60}")
    for path, leaf in jax.tree.leaves_with_path(owner):
        if not isinstance(leaf, jax.Array) and np.asarray(leaf).dtype.kind not in "biuf":
            field = jax.tree_util.keystr(path).lstrip(".")
            fail(owner, field, f"holds {leaf!r:.60}, not numbers: declare it with itcb.static()")
    for declared in dataclasses.fields(owner):
        try:
            hash(getattr(owner, declared.name) if declared.metadata.get("static") else None)
        except TypeError as error:
            fail(owner, declared.name, "is static, so it must be hashable, as tuples are", error)


def wide_enough(*parts: Any) -> AbstractContextManager[Any]:
    """Inside this, as in a sweep, JAX has 64 bits if a field of ``parts`` needs them."""
    return jax.enable_x64(jax.config.jax_enable_x64 or overflowing_field(parts) is not None)


def afresh(*parts: Any) -> AbstractContextManager[Any]:
    """Inside this, no trace that JAX kept of users' code in ``parts`` is used again."""
    return in_edition(new_edition() if has_users_code(jax.tree.structure(parts)) else None)


def traced(owner: Any, method: str, *arguments: Any) -> Any:
    """The shapes that ``owner.method(*arguments)`` returns, when every number is traced."""

    def trace() -> tuple[Any, Any]:
        # A new function each time, or JAX would hand back its first trace.
        return jax.make_jaxpr(lambda own, *rest: getattr(own, method)(*rest), return_shape=True)(
            owner, *arguments
        )

    try:
        (first, shapes), (second, _) = trace(), trace()
    except UnsupportedError as error:
        raise ConformanceError(str(error)) from error
    except _TRACER_ERRORS as error:
        fail(
            owner,
            method,
            "uses a traced number in Python or NumPy: use jnp.where for `if` and jax.numpy for "
            "numpy, and declare a field that fixes a shape with itcb.static()",
            error,
        )
    except Exception as error:
        fail(owner, method, f"raised {error!r}", error)
    if _text(first) != _text(second):
        fail(owner, method, "is not pure: it changes from call to call. Draw only from its key")
    return shapes


def _text(closed: Any) -> tuple[str, list[str]]:
    return re.sub(r"0x[0-9a-f]+", "", str(closed.jaxpr)), [repr(x) for x in closed.consts]


@contextmanager
def supported() -> Iterator[None]:
    try:
        yield
    except UnsupportedError as error:
        raise ConformanceError(str(error)) from error


def check_unchanged(owner: object, method: str, before: Any, after: Any) -> None:
    """A loop carries one structure, shape and type from period to period."""
    demand = "must return what it was given, with the same fields, shapes and types, but"
    if len({jax.tree.structure(before), jax.tree.structure(after)}) > 1:
        kinds = type(before).__name__, type(after).__name__
        change = (
            "it made a {} a {}".format(*kinds) if kinds[0] != kinds[1] else "its fields changed"
        )
        fail(owner, method, f"{demand} {change}")
    for (path, old), new in zip(
        jax.tree.leaves_with_path(before), jax.tree.leaves(after), strict=True
    ):
        # JAX promotes a Python number, such as a count that starts at 0, to what the loop makes it.
        if old.shape != new.shape or (old.dtype != new.dtype and not old.weak_type):
            place = jax.tree_util.keystr(path) or "it"
            fail(owner, method, f"{demand} {place} went from {_type(old)} to {_type(new)}")


def _type(leaf: Any) -> str:
    return f"{leaf.dtype}{list(leaf.shape)}"


def check_number(owner: object, method: str, result: Any) -> None:
    if getattr(result, "shape", None) != ():
        fail(owner, method, f"must return one number, not {jax.tree.map(_type, result)}")


def check_action(
    owner: object, method: str, action: Any, best: Any, others: Sequence[Any] = ()
) -> None:
    def kinds(tree: Any) -> Any:
        return jax.tree.map(lambda x: (x.shape, np.issubdtype(x.dtype, np.integer)), tree)

    if kinds(action) not in map(kinds, [best, *others]):
        ours, theirs = (jax.tree.map(_type, x) for x in (action, best))
        fail(owner, method, f"returns {ours}, but this model's actions are {theirs}")
