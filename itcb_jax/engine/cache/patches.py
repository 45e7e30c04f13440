"""Notices a function of the package that was replaced at run time, which its source does not show."""

import functools
import re
import sys
import threading
import types
from typing import Any

TRACED = re.compile(r"itcb_jax\.(?!__main__|analysis|cli|experiments|fitting|reproduce|sweeps)")
"""The modules whose code can be part of a program."""
_LIBRARIES = {"itcb_jax", "jax", "jaxlib", "jaxtyping", "lazy_loader", "numpy", "scipy"}
_TRUSTED = _LIBRARIES | sys.stdlib_module_names - {"unittest"}

_seen = threading.Event()


def was_patched() -> bool:
    """It stays true, since JAX's traces of a patch outlive it."""
    names = [name for name in list(sys.modules) if name.startswith("itcb_jax.")]
    if any(_holds_a_patch(sys.modules.get(name), name) for name in filter(TRACED.match, names)):
        _seen.set()
    return _seen.is_set()


def _holds_a_patch(owner: Any, module: str) -> bool:
    for name, member in list(getattr(owner, "__dict__", {}).items()):
        # Python makes special methods for dataclasses and named tuples, in modules of no name.
        if name.startswith("__"):
            continue
        author = _author(member)
        is_inner = isinstance(member, type) and author == module
        if author.partition(".")[0] not in _TRUSTED or (is_inner and _holds_a_patch(member, "")):
            return True
    return False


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
