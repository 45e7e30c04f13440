"""Notices that part of the package was replaced at run time, which its source does not show.

Only the import system sees a module before a script can change it, so a finder notes its members.
"""

import re
import sys
import threading
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType
from typing import Any

TRACED = re.compile(r"itcb_jax\.(?!__main__|analysis|cli|experiments|fitting|reproduce|sweeps)")
"""The modules whose code can be part of a program."""

_as_imported: list[tuple[Any, dict[str, Any]]] = []
_seen = threading.Event()


class _NotingLoader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        classes = [x for x in vars(module).values() if isinstance(x, type)]
        owners = [module, *(x for x in classes if x.__module__ == module.__name__)]
        _as_imported.extend((owner, dict(vars(owner))) for owner in owners)


class _Finder:
    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path, target) if TRACED.match(name) else None
        if spec and type(spec.loader) is SourceFileLoader:
            spec.loader = _NotingLoader(name, spec.loader.path)
        return spec


def watch() -> None:
    """It goes just before the usual finder, so that tools which rewrite modules still come first."""
    if PathFinder in sys.meta_path:
        sys.meta_path.insert(sys.meta_path.index(PathFinder), _Finder())


def was_patched() -> bool:
    """It stays true, since JAX's traces of a patch outlive it."""
    if any(_differs(owner, members) for owner, members in _as_imported):
        _seen.set()
    return _seen.is_set()


def _differs(owner: Any, members: dict[str, Any]) -> bool:
    now = vars(owner)
    if any(now.get(name) is not member for name, member in members.items()):
        return True
    # A class's new member may hide an inherited one. Python itself adds only some records.
    added = now.keys() - members if isinstance(owner, type) else ()
    return any(callable(now[name]) or not name.startswith("__") for name in added)
