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
from jax import Array, lax

from itcb_jax.numerics import random
from itcb_jax.numerics.compiler import compiler_options
from itcb_jax.numerics.lanes import Program
from itcb_jax.numerics.target import Target
from itcb_jax.simulation.loop import Setup

Values = dict[str, np.ndarray]
"""Each recorded quantity, [seed, period]."""

_MOST_TILES = 32
_CALL_BYTES = 2**18
_HOISTED_BYTES = 2**20
# A grid has many jobs, so only inputs this small stay on a device between chunks.
_KEPT_BYTES = 2**15


class AgentFailedError(ValueError):
    """An agent chose an invalid action, as it does when its scores are NaN."""


class Kernel:
    """The code for every setup of one structure. It is traced once, and compiled once a width."""

    def __init__(self, function: Callable[..., Any], structure: Any, shapes: Any) -> None:
        def seeded(setup: Setup, root: Array, index: Array) -> Any:
            return function(
                setup, random.fold_in(jax.random.wrap_key_data(root, impl="threefry2x32"), index)
            )

        pair, word = jax.ShapeDtypeStruct((2,), np.uint32), jax.ShapeDtypeStruct((), np.uint32)
        self._inputs = [*shapes, pair, pair]
        self._varies = [False] * (len(shapes) + 1) + [True]
        self.program = Program(seeded, structure.unflatten(shapes), pair, word)
        self.footprint = self.program.footprint(self._varies)
        self._executables: dict[tuple[int, jax.Device], Any] = {}
        self._compiling = threading.Lock()

    def capacity(self, lanes: int) -> int:
        """The most tiles that one call runs. A call costs as much as a short tile does."""
        outputs = jax.tree.leaves(self.program.outputs)
        tile = lanes * sum(x.size * x.dtype.itemsize for x in outputs)
        return int(np.clip(_CALL_BYTES // tile, 1, _MOST_TILES))

    def traced(self, lanes: int, platform: str, placement: Any = None) -> Any:
        """A function of the setup's leaves, the root key, and [the first seed, a count of tiles]."""
        target, rows = Target(platform, has_compiler_options=True), self.capacity(lanes) * lanes

        def tiles(*leaves: Array) -> Any:
            *shared, (first, count) = leaves

            def tile(number: Array, outputs: Any) -> Any:
                indices = first + number * lanes + jnp.arange(lanes, dtype=jnp.uint32)
                # The barrier ties small inputs to the tile. XLA would otherwise move their set-up out
                # of this loop, as kernels that take longer to compile than they ever save.
                tied = [
                    x if x.nbytes > _HOISTED_BYTES else lax.optimization_barrier((x, number))[0]
                    for x in shared
                ]
                values = self.program.run([*tied, indices], self._varies, lanes, target)
                write = functools.partial(
                    lax.dynamic_update_slice_in_dim, start_index=number * lanes, axis=0
                )
                return jax.tree.map(write, outputs, values)

            blank = jax.tree.map(
                lambda x: jnp.zeros((rows, *x.shape), x.dtype), self.program.outputs
            )
            return lax.fori_loop(jnp.uint32(0), count, tile, blank)

        inputs = [x.update(sharding=placement) for x in self._inputs]
        return jax.jit(tiles, compiler_options=compiler_options(platform)).trace(*inputs)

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
        """A function from a first seed, and a count of tiles, to results that begin with theirs."""
        # JAX's settings belong to a thread, so each worker restores the caller's precision.
        with jax.enable_x64(self.double):
            executable, inputs = (
                self.kernel(function).executable(lanes, device),
                self._inputs(device),
            )
            yield lambda first, count=1: executable(*inputs, np.array([first, count], np.uint32))

    def _inputs(self, device: jax.Device) -> list[Array]:
        if device in self._placed:
            return self._placed[device]
        root = np.array(divmod(self.root_seed, 2**32), np.uint32)
        inputs: list[Array] = jax.device_put([*jax.tree.leaves(self.setup), root], device)
        if sum(x.nbytes for x in inputs) <= _KEPT_BYTES:
            self._placed[device] = inputs
        return inputs

    def run(
        self,
        seeds: range,
        lanes: int,
        device: jax.Device | None = None,
        cancelled: threading.Event | None = None,
    ) -> Values:
        """A seed always takes the same lane, so its results do not depend on the range."""
        first, parts = seeds.start - seeds.start % lanes, []
        starts = range(first, seeds.stop, lanes)
        with self.tiles(lanes, device or jax.local_devices()[0]) as tiles:
            capacity = self.kernel().capacity(lanes)
            for done in range(0, len(starts), capacity):
                if cancelled and cancelled.is_set():
                    return {}
                outputs = tiles(starts[done], min(capacity, len(starts) - done))
                parts.append({name: np.asarray(x) for name, x in outputs.items()})
        wanted = slice(seeds.start - first, seeds.stop - first)
        values = {name: np.concatenate([part[name] for part in parts])[wanted] for name in parts[0]}
        if (failed := values.pop("failed")).any():
            raise AgentFailedError(
                f"{self.label} chose an invalid action on seed {seeds[int(failed.argmax())]}: its "
                "scores were NaN, or its action was out of range. itcb.replay shows that seed's run"
            )
        return values
