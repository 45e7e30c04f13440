"""What the code that is being traced will be compiled for."""

import contextlib
import contextvars
from collections.abc import Iterator
from typing import NamedTuple

import jax


class Target(NamedTuple):
    platform: str = "any"
    has_compiler_options: bool = False
    """Whether it gets :func:`compiler_options`, which a caller's own ``jit`` does not."""
    avoids_library_calls: bool | None = None
    """Whether to write scatters as loops, and shared reductions as folds.

    That pays only if a whole loop then becomes one kernel. None until the outermost has tried it.
    """

    @property
    def is_old_cpu(self) -> bool:
        """The CPU back end of JAX 0.10 must be told some things that later ones work out."""
        return self.platform == "cpu" and jax.__version_info__ < (0, 11)


_ANY = Target()
_target = contextvars.ContextVar("target", default=_ANY)
current_target = _target.get


@contextlib.contextmanager
def targeting(target: Target) -> Iterator[None]:
    token = _target.set(target)
    try:
        yield
    finally:
        _target.reset(token)


tracing_for = jax.make_user_context()
"""Names the platform while a program of one seed is traced. JAX's caches of traces heed it."""


def usable_devices() -> list[jax.Device]:
    """The one device that ``jax.default_device`` names, or else all those of its platform."""
    chosen = jax.config.jax_default_device
    return [chosen] if isinstance(chosen, jax.Device) else jax.local_devices(backend=chosen)


def default_device() -> jax.Device:
    """Where JAX would run a computation whose inputs are not placed."""
    return usable_devices()[0]


def target_platform() -> str:
    """The platform that an engine is tracing for, or else the one that JAX would choose."""
    platform = current_target().platform
    return (tracing_for.value or default_device().platform) if platform == "any" else platform


def is_for_cpu() -> bool:
    return target_platform() == "cpu"
