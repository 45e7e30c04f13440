"""The settings of JAX that can change what is traced or compiled."""

import contextlib
import re
from collections.abc import Iterator
from typing import Any

import jax

Settings = tuple[tuple[str, Any], ...]

# Any other setting counts, so one that a later JAX adds costs at worst a compilation.
_IRRELEVANT = re.compile(
    "cache|traceback|guard|dump|_log_|logging|debug_nans|debug_infs|leaks|no_tracing|platform"
    "|default_device|disable_jit"
)
_NAMES = sorted(name for name in jax.config.values if not _IRRELEVANT.search(name))
# A thread can have its own value of these, and only of these.
_SWITCHES = {x.name: x for x in vars(jax).values() if isinstance(x, type(jax.enable_x64))}


def current_settings() -> Settings:
    values = jax.config.values
    return tuple((name, values[name]) for name in _NAMES)


@contextlib.contextmanager
def restored(settings: Settings) -> Iterator[None]:
    """Gives this thread the settings of another, such as the one that planned its work."""
    with contextlib.ExitStack() as stack:
        for name, value in settings:
            if name in _SWITCHES and _SWITCHES[name].value != value:
                stack.enter_context(_SWITCHES[name](value))
        yield
