"""Runs one agent on a range of seeds, a tile of lanes at a time."""

import contextlib
import dataclasses
import functools
import threading
from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from itcb_jax.numerics import random
from itcb_jax.numerics.compiler import compiler_options
from itcb_jax.numerics.lanes import Program
from itcb_jax.numerics.target import Target
from itcb_jax.simulation.loop import Setup

Values = dict[str, np.ndarray]
"""Each recorded quantity, [seed, period]."""


class AgentFailedError(ValueError):
    """An agent chose an invalid action, as it does when its scores are NaN."""


class Kernel:
    """The code for every setup of one structure. It is traced once, and compiled once a width."""

    def __init__(self, function: Callable[..., Any], structure: Any, shapes: Any) -> None:
        def seeded(setup: Setup, root: Array, index: Array) -> Any:
            return function(
                setup, random.fold_in(jax.random.wrap_key_data(root, impl="threefry2x32"), index)
            )

        seeding = jax.ShapeDtypeStruct((2,), np.uint32), jax.ShapeDtypeStruct((), np.uint32)
        self._inputs = [*shapes, *seeding]
        self._varies = [False] * (len(shapes) + 1) + [True]
        self.program = Program(seeded, structure.unflatten(shapes), *seeding)
        self.footprint = self.program.footprint(self._varies)
        self._executables: dict[tuple[int, jax.Device], Any] = {}
        self._compiling = threading.Lock()

    def traced(self, lanes: int, platform: str, placement: Any = None) -> Any:
        def tile(*leaves: Array) -> Any:
            indices = leaves[-1] + jnp.arange(lanes, dtype=jnp.uint32)
            return self.program.run(
                [*leaves[:-1], indices], self._varies, lanes, Target(platform, has_options=True)
            )

        inputs = [x.update(sharding=placement) for x in self._inputs]
        return jax.jit(tile, compiler_options=compiler_options(platform)).trace(*inputs)

    def executable(self, lanes: int, device: jax.Device) -> Any:
        with self._compiling:
            if (lanes, device) not in self._executables:
                traced = self.traced(lanes, device.platform, jax.device_put(0, device).sharding)
                self._executables[lanes, device] = traced.lower().compile()
            return self._executables[lanes, device]


@functools.lru_cache(maxsize=64)
def _kernel(function: Callable[..., Any], structure: Any, shapes: Any, _double: bool) -> Kernel:
    return Kernel(function, structure, [jax.ShapeDtypeStruct(*shape) for shape in shapes])


_tracing = threading.Lock()


@dataclasses.dataclass(frozen=True, eq=False)
class Job:
    """One agent at one point of a grid. It pickles, so any machine can run any of its seeds."""

    label: str
    setup: Setup
    root_seed: int
    double: bool = dataclasses.field(default_factory=lambda: jax.config.jax_enable_x64)

    def kernel(self, function: Callable[..., Any] = Setup.run) -> Kernel:
        with _tracing, jax.enable_x64(self.double):
            return _kernel(function, *self._signature, self.double)

    @functools.cached_property
    def _signature(self) -> tuple[Any, Any]:
        leaves, structure = jax.tree.flatten(self.setup)
        return structure, tuple((x.shape, x.dtype) for x in leaves)

    @functools.cached_property
    def _placed(self) -> dict[jax.Device, list[Array]]:
        """The inputs on each device, so that only a device's first chunk pays to put them there."""
        return {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Job, (self.label, self.setup, self.root_seed, self.double)

    @contextlib.contextmanager
    def tiles(
        self, lanes: int, device: jax.Device, function: Callable[..., Any] = Setup.run
    ) -> Iterator[Any]:
        """A function from a tile's first seed to its results."""
        # JAX's settings belong to a thread, so each worker restores the caller's precision.
        with jax.enable_x64(self.double):
            executable = self.kernel(function).executable(lanes, device)
            if device not in self._placed:
                root = np.array(divmod(self.root_seed, 2**32), np.uint32)
                self._placed[device] = jax.device_put([*jax.tree.leaves(self.setup), root], device)
            yield lambda first: executable(*self._placed[device], np.uint32(first))

    def run(
        self,
        seeds: range,
        lanes: int,
        device: jax.Device | None = None,
        cancelled: threading.Event | None = None,
    ) -> Values:
        """A seed always takes the same lane, so its results do not depend on the range."""
        first, parts = seeds.start - seeds.start % lanes, []
        with self.tiles(lanes, device or jax.local_devices()[0]) as tile:
            for start in range(first, seeds.stop, lanes):
                if cancelled and cancelled.is_set():
                    return {}
                parts.append({name: np.asarray(x) for name, x in tile(start).items()})
        wanted = slice(seeds.start - first, seeds.stop - first)
        values = {name: np.concatenate([part[name] for part in parts])[wanted] for name in parts[0]}
        if (failed := values.pop("failed")).any():
            raise AgentFailedError(
                f"{self.label} chose an invalid action on seed {seeds[int(failed.argmax())]}: its "
                "scores were NaN, or its action was out of range. itcb.replay shows that seed's run"
            )
        return values
