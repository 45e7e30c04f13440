"""Names this package's own code and plain values, so that a name means the same in any process."""

import dataclasses
import functools
import sys
from typing import Any

import jax
import numpy as np

_PLAIN = type(None), bool, int, float, complex, str, bytes
_CONTAINERS = tuple, list, dict, type(None)


class _UnnamedError(Exception):
    """The value's behaviour does not follow from the package's source."""


def is_built_in(kind: type) -> bool:
    return kind.__module__.startswith("itcb_jax.")


def stable_name(value: Any) -> str | None:
    """Of a function, a pytree's structure or a static value. None if it holds any of users' code."""
    try:
        return _name(value)
    except _UnnamedError:
        return None


def _name(value: Any) -> str:
    kind = type(value)
    if kind in _PLAIN or isinstance(value, np.number | np.bool_):
        return repr(value)
    if kind in (tuple, list):
        return f"{kind.__name__}({', '.join(map(_name, value))})"
    if kind is dict:
        return f"dict({_name(list(value.items()))})"
    if kind is functools.partial:
        return f"partial({_name((value.func, value.args, value.keywords))})"
    if kind is jax.tree_util.PyTreeDef:
        node = value.node_data()
        return "*" if node is None else f"node({_name((node, value.children()))})"
    if dataclasses.is_dataclass(kind):
        fields = [getattr(value, field.name) for field in dataclasses.fields(kind)]
        return f"{_definition(kind)}({_name(fields)})"
    return _definition(value)


def _definition(value: Any) -> str:
    """A class or function that its own name finds, as a closure's or a bound method's does not."""
    if any(value is kind for kind in _CONTAINERS):
        return str(value.__name__)
    module, path = (getattr(value, name, None) for name in ("__module__", "__qualname__"))
    if not (isinstance(module, str) and isinstance(path, str) and is_built_in(value)):
        raise _UnnamedError
    found = sys.modules.get(module)
    for step in path.split("."):
        found = getattr(found, step, None)
    if found is not value:
        raise _UnnamedError
    return f"{module}.{path}"
