"""Runs a function on a few seeds, through the kernel that a sweep would build."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array

from itcb_jax.engine.batching import strongly_typed
from itcb_jax.engine.kernel import kernel_of
from itcb_jax.engine.program import Program
from itcb_jax.engine.selection import Engine
from itcb_jax.engine.tracing import program_of
from itcb_jax.engine.width import lane_count
from itcb_jax.numerics import random
from itcb_jax.numerics.target import default_device


class Rehearsal(NamedTuple):
    program: Program
    """Its last argument is the seed's number."""
    leaves: list[Any]
    seeds: int

    @classmethod
    def of(cls, function: Callable[[Any, Array], Any], subject: Any, seeds: int) -> "Rehearsal":
        """For ``function(subject, index)``, with users' code as it is now."""
        subject = jax.tree.map(strongly_typed, subject)
        program = program_of(function, (subject, np.uint32(0)), default_device().platform, None)
        return cls(program, jax.tree.leaves(subject), seeds)

    def run(self, engine: Engine = "vmap") -> Any:
        """The function's outputs, seeds first."""
        kernel, device = kernel_of(self.program, engine), default_device()
        width = lane_count(kernel.footprint, self.seeds, device)
        tiles, capacity = -(-self.seeds // width), kernel.capacity(width)
        # A kernel is always compiled, and for one device.
        with jax.disable_jit(False), jax.set_mesh(None):
            executable = kernel.executable(width, device, is_brief=True)
            leaves = jax.device_put(self.leaves, device)
            parts = [
                executable(
                    *leaves, np.array([done * width, min(capacity, tiles - done)], np.uint32)
                )
                for done in range(0, tiles, capacity)
            ]
        return jax.tree.map(lambda *arrays: np.concatenate(arrays)[: self.seeds], *parts)


def key_of(index: Array) -> Array:
    """The key that a sweep gives this seed by default."""
    return random.fold_in(jax.random.key(0, impl="threefry2x32"), index)
