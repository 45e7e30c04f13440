"""Imports of optional dependencies."""

import importlib
from types import ModuleType


def optional_module(name: str, extra: str) -> ModuleType:
    """The module, or an error that gives the command which installs it."""
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        command = f'python -m pip install ".[{extra}]"'
        raise ImportError(f"this needs {name}: run `{command}` in your copy of itcb_jax") from error
