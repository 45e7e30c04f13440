"""Notices a function of the package that was replaced at run time, which its source does not show."""

import functools
import re
import sys
import types
from collections.abc import Iterator
from typing import Any

# Nothing in these is traced.
_UNTRACED = re.compile(r"itcb_jax\.(analysis|cli|experiments|fitting|reproduce|sweeps\.(?!job))")
_LIBRARIES = {"itcb_jax", "jax", "jaxlib", "jaxtyping", "lazy_loader", "numpy", "scipy"}
_TRUSTED = _LIBRARIES | sys.stdlib_module_names - {"unittest"}


def is_patched() -> bool:
    return any(_author(member).partition(".")[0] not in _TRUSTED for member in _members())


def _members() -> Iterator[Any]:
    """What the imported modules hold, and what their classes do."""
    for name, module in sys.modules.copy().items():
        if name.startswith("itcb_jax.") and not _UNTRACED.match(name):
            for member in _public(module):
                yield member
                if isinstance(member, type) and member.__module__ == name:
                    yield from _public(member)


def _public(owner: Any) -> list[Any]:
    """Python makes special methods for dataclasses and named tuples, in modules of no name."""
    return [x for name, x in vars(owner).copy().items() if not name.startswith("__")]


def _author(member: Any) -> str:
    """The module that holds its code, whatever ``functools.wraps`` has made it claim."""
    match member:
        case types.FunctionType():
            return str(member.__globals__.get("__name__"))
        case type():
            return member.__module__
        case property():
            return _author(member.fget)
        case functools.partial() | functools.cached_property():
            return _author(member.func)
        case types.MethodType() | classmethod() | staticmethod():
            return _author(member.__func__)
    if callable(member):
        return _author(getattr(member, "__wrapped__", type(member)))
    return "builtins"
