"""Chooses the engine. ``vmap`` is plain JAX, and defines what is right; ``lanes`` is faster."""

import functools
import importlib
import warnings
from typing import Literal

import jax

from itcb_jax.numerics import checks

Engine = Literal["lanes", "vmap"]
EngineChoice = Literal["auto", "lanes", "vmap"]

# Lanes read the parameters of JAX's primitives, which any release may change.
_TESTED = (0, 10), (0, 11), (0, 12)


class EngineWarning(UserWarning):
    """The lanes are not known to work on this version of JAX."""


def chosen_engine(choice: EngineChoice) -> Engine:
    if checks.one_of("engine", choice, "auto", "lanes", "vmap") == "vmap":
        return "vmap"
    if missing := _missing_for_lanes():
        if choice == "lanes":
            raise ValueError(f"the lanes cannot run on this JAX ({missing}): set engine to 'vmap'")
        cause = f"The lanes cannot run on this JAX ({missing})"
    elif choice == "auto" and jax.__version_info__[:2] not in _TESTED:
        cause = f"The lanes have not been tested on JAX {jax.__version__}"
    else:
        return "lanes"
    message = f"{cause}, so this runs on the slower engine, 'vmap'. Choose it to silence this."
    warnings.warn(message, EngineWarning, stacklevel=2)
    return "vmap"


@functools.cache
def _missing_for_lanes() -> str | None:
    try:
        importlib.import_module("itcb_jax.engine.lanes")
    except ImportError as error:
        return error.msg.partition(" (")[0]
    return None
