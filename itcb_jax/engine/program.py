"""A function of one seed, traced once, which either engine then runs on a tile of seeds."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax

from itcb_jax.engine import reference
from itcb_jax.engine.digest import digest_of
from itcb_jax.engine.footprint import Footprint
from itcb_jax.engine.forwarding import read_inputs
from itcb_jax.engine.selection import Engine
from itcb_jax.numerics.target import Target


class Program:
    """``function``, traced for arguments shaped like ``arguments``."""

    def __init__(self, function: Callable[..., Any], *arguments: Any) -> None:
        with jax.default_matmul_precision("highest"):
            self.jaxpr, self.outputs = jax.make_jaxpr(function, return_shape=True)(*arguments)

    @functools.cached_property
    def digest(self) -> str | None:
        """Equal for programs that compute the same, or None if this one calls back into Python."""
        return digest_of(self.jaxpr, jax.tree.structure(self.outputs))

    @functools.cached_property
    def reads(self) -> list[bool]:
        """For each of the arguments' leaves, whether the outputs may depend on it."""
        return read_inputs(self.jaxpr)

    def run(
        self, engine: Engine, leaves: Sequence[Any], varies: list[bool], width: int, target: Target
    ) -> Any:
        """A tile's outputs, seeds first. The argument leaves that ``varies`` marks have seeds first."""
        outputs = _module_of(engine).run_tile(self.jaxpr, leaves, varies, width, target)
        return jax.tree.unflatten(jax.tree.structure(self.outputs), outputs)

    def footprint(self, engine: Engine, varies: list[bool]) -> Footprint:
        return _module_of(engine).footprint_of(self.jaxpr, varies)


def _module_of(engine: Engine) -> Any:
    if engine == "vmap":
        return reference
    from itcb_jax.engine import lanes  # Only now, since it needs parts of JAX that may be gone.

    return lanes
