"""Runs one agent on a range of seeds, a tile of lanes at a time."""

import contextlib
import dataclasses
import functools
import threading
from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np
from jax import Array

from itcb_jax.engine.kernel import Kernel, kernel_of
from itcb_jax.engine.selection import Engine
from itcb_jax.engine.tracing import program_of
from itcb_jax.numerics import random
from itcb_jax.numerics.struct import has_users_code
from itcb_jax.simulation.loop import IMPOSSIBLE, Setup
from itcb_jax.sweeps.manifest import UNKNOWN_CODE, Values

FLAGS = "failed", IMPOSSIBLE
# A grid has many jobs, so only inputs this small stay on a device between chunks.
_KEPT_BYTES = 2**15


class AgentFailedError(ValueError):
    """An agent chose an invalid action, as it does when its scores are NaN."""


def seeded(function: Callable[..., Any], setup: Setup, root: Array, index: Array) -> Any:
    """``function(setup, key)``, with the key of seed number ``index``."""
    key = random.fold_in(jax.random.wrap_key_data(root, impl="threefry2x32"), index)
    return function(setup, key)


_run = functools.partial(seeded, Setup.run)


@dataclasses.dataclass(frozen=True, eq=False)
class Job:
    """One agent at one point of a grid. It pickles, so any machine can run any of its seeds."""

    label: str
    setup: Setup
    root_seed: int
    double: bool
    engine: Engine
    edition: str
    """Jobs of one edition and structure share a trace."""
    given: dict[str, Any] = dataclasses.field(default_factory=dict)
    """The prior and the world as their constructors returned them."""

    def __reduce__(self) -> tuple[Any, ...]:
        return Job, (self.label, self.setup, self.root_seed, self.double, self.engine, self.edition)

    @functools.cached_property
    def _kernels(self) -> dict[Any, Kernel]:
        return {}

    @functools.cached_property
    def _placed(self) -> dict[jax.Device, list[Array]]:
        """The inputs on each device, so that only a device's first chunk pays to put them there."""
        return {}

    def kernel(self, function: Callable[..., Any] = _run, platform: str | None = None) -> Kernel:
        key = function, platform or jax.default_backend()
        if key not in self._kernels:
            arguments = self.setup, np.zeros(2, np.uint32), np.uint32(0)
            with jax.enable_x64(self.double):
                program = program_of(function, arguments, key[1], self.edition)
                self._kernels[key] = kernel_of(program, self.engine)
        return self._kernels[key]

    @property
    def code(self) -> str | None:
        """What describes users' code, if there is any. It is the same whatever device runs it."""
        if not has_users_code(jax.tree.structure(self.setup)):
            return None
        return self.kernel(platform="cpu").program.digest or UNKNOWN_CODE

    @contextlib.contextmanager
    def tiles(
        self, lanes: int, device: jax.Device, function: Callable[..., Any] = _run
    ) -> Iterator[Any]:
        """A function from a first seed, and a count of tiles, to results that begin with theirs."""
        # JAX's settings belong to a thread, so each worker restores the caller's precision.
        with jax.enable_x64(self.double), jax.disable_jit(False):
            executable = self.kernel(function, device.platform).executable(lanes, device)
            inputs = self._inputs(device)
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
        device = device or jax.local_devices()[0]
        first, parts = seeds.start - seeds.start % lanes, []
        starts = range(first, seeds.stop, lanes)
        with self.tiles(lanes, device) as tiles:
            capacity = self.kernel(platform=device.platform).capacity(lanes)
            for done in range(0, len(starts), capacity):
                if cancelled and cancelled.is_set():
                    return {}
                outputs = tiles(starts[done], min(capacity, len(starts) - done))
                parts.append({name: np.asarray(x) for name, x in outputs.items()})
        wanted = slice(seeds.start - first, seeds.stop - first)
        values = {name: np.concatenate([part[name] for part in parts])[wanted] for name in parts[0]}
        self._require_success(seeds, values)
        return {name: x for name, x in values.items() if name not in FLAGS}

    def _require_success(self, seeds: range, values: Values) -> None:
        if not values["failed"].any():
            return
        row, mend = int(values["failed"].argmax()), "itcb.replay shows that seed's run"
        if IMPOSSIBLE in values and values[IMPOSSIBLE][row]:
            raise ValueError(
                f"{self.label} met an outcome on seed {seeds[row]} that its prior rules out: a Beta "
                f"prior needs rewards of 0 or 1, and any prior needs finite ones. {mend}"
            )
        raise AgentFailedError(
            f"{self.label} chose an invalid action on seed {seeds[row]}: its scores were NaN, or its "
            f"action was out of range. {mend}"
        )
