"""Runs one agent on a range of seeds, a tile of lanes at a time."""

import collections
import concurrent.futures
import dataclasses
import functools
import threading
import time
from collections.abc import Callable
from typing import Any, NamedTuple, get_args

import jax
import numpy as np
from jax import Array

from itcb_jax.engine.kernel import Kernel, kernel_of
from itcb_jax.engine.selection import Engine
from itcb_jax.engine.tracing import program_of
from itcb_jax.numerics import random
from itcb_jax.numerics.recipe import remade
from itcb_jax.numerics.struct import has_users_code
from itcb_jax.simulation import stretches
from itcb_jax.simulation.loop import IMPOSSIBLE, Setup
from itcb_jax.simulation.precision import Run
from itcb_jax.simulation.recording import RECORDED_BY_DEFAULT
from itcb_jax.sweeps.manifest import UNKNOWN_CODE, Values

FLAGS = "failed", IMPOSSIBLE
# A grid has many jobs, so only inputs this small stay on a device between chunks.
_KEPT_BYTES = 2**15
_MOST_SLOTS = 1024
# Two workers that each made a kernel of one program would both compile it.
_one_kernel = threading.RLock()


class AgentFailedError(ValueError):
    """An agent chose an invalid action, as it does when its scores are NaN."""


class Stretch(NamedTuple):
    """Part of a run, from one period to another."""

    stops: np.ndarray
    """The periods to report after. It ends at the last."""
    state: Values
    """A row for each seed. It is empty at period 0."""
    wants_state: bool


class Outputs(NamedTuple):
    values: Values
    state: Values
    seconds: float
    """Of computing, without compiling."""


def seeded(function: Callable[..., Any], setup: Setup, root: Array, *more: Any) -> Any:
    """``function(setup, key, ...)``, with the key of the seed whose number comes last."""
    *arguments, index = more
    key = random.fold_in(jax.random.wrap_key_data(root, impl="threefry2x32"), index)
    return function(setup, key, *arguments)


_run = functools.partial(seeded, Setup.run)
_continued = functools.partial(seeded, stretches.continued)
_state_on = {
    engine: functools.partial(seeded, functools.partial(stretches.state_of, engine=engine))
    for engine in get_args(Engine)
}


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
    unresolved: Run | None = None
    """The parts as they were given. They do not travel to a worker."""

    def __reduce__(self) -> tuple[Any, ...]:
        return Job, (self.label, self.setup, self.root_seed, self.double, self.engine, self.edition)

    @functools.cached_property
    def _kernels(self) -> dict[Any, Kernel]:
        return {}

    @functools.cached_property
    def _placed(self) -> dict[jax.Device, list[Array]]:
        """The inputs on each device, so that only a device's first chunk pays to put them there."""
        return {}

    @property
    def dtype(self) -> str:
        return "float64" if self.double else "float32"

    @functools.cached_property
    def given(self) -> dict[str, Any]:
        """The prior and the world as their constructors return them, in this precision."""
        assert self.unresolved is not None
        with jax.enable_x64(self.double):
            return remade({"prior": self.unresolved.prior, "world": self.unresolved.world})

    @functools.cached_property
    def recorded(self) -> np.ndarray:
        return np.unique(self.setup.recorded)

    def recording(self, recorded: Any) -> "Job":
        own = np.minimum(recorded, self.setup.periods).astype(np.int32)
        return dataclasses.replace(self, setup=self.setup.replace(recorded=own))

    def kernel(
        self,
        function: Callable[..., Any] = _run,
        platform: str | None = None,
        shared: tuple[Any, ...] = (),
        own: tuple[Any, ...] = (),
    ) -> Kernel:
        """``shared`` and ``own`` have the shapes of any further arguments, for one seed."""
        key = function, platform or jax.default_backend()
        if key not in self._kernels:
            arguments = self.setup, np.zeros(2, np.uint32), *shared, *own, np.uint32(0)
            with _one_kernel, jax.enable_x64(self.double):
                program = program_of(function, arguments, key[1], self.edition)
                self._kernels[key] = kernel_of(program, self.engine, len(jax.tree.leaves(own)))
        return self._kernels[key]

    @property
    def code(self) -> str | None:
        """What describes users' code, if there is any. It is the same whatever device runs it."""
        if not has_users_code(jax.tree.structure(self.setup)):
            return None
        return self.kernel(platform="cpu").program.digest or UNKNOWN_CODE

    @property
    def reads_periods(self) -> bool:
        """Whether its program uses the planned number of periods."""
        leaves, structure = jax.tree.flatten(self.setup)
        reads = self.kernel().program.reads[: len(leaves)]
        return bool(jax.tree.unflatten(structure, reads).periods)

    @property
    def slots(self) -> int:
        """The most reports in a stretch. Few sizes mean few programs."""
        return RECORDED_BY_DEFAULT if len(self.recorded) <= 2 * RECORDED_BY_DEFAULT else _MOST_SLOTS

    @functools.cached_property
    def _stretching(self) -> "Job":
        """A stretch is told its periods, so its program does not depend on their number."""
        return dataclasses.replace(self, setup=self.setup.replace(recorded=None))

    def _state_shapes(self, platform: str | None = None) -> tuple[dict[str, Any], dict[str, Any]]:
        """Of the arrays that seeds share, and of each one's own."""
        shared, own = self._stretching.kernel(_state_on[self.engine], platform).program.outputs
        return shared, own

    @property
    def state_shapes(self) -> dict[str, Any]:
        return dict(collections.ChainMap(*self._state_shapes()))

    @property
    def state_bytes(self) -> int:
        """For one seed."""
        return sum(x.size * x.dtype.itemsize for x in self.state_shapes.values())

    def outputs(
        self,
        kernel: Kernel,
        seeds: range,
        lanes: int,
        device: jax.Device,
        cancelled: threading.Event | None = None,
        shared: tuple[Any, ...] = (),
        own: Values | None = None,
    ) -> tuple[Any, float]:
        """A row for each seed, and the seconds taken.

        A seed always takes the same lane, so its results do not depend on the range.
        """
        capacity, parts = kernel.capacity(lanes), []
        first, step = seeds.start - seeds.start % lanes, capacity * lanes
        # JAX's settings belong to a thread, so each worker restores the caller's precision.
        with jax.enable_x64(self.double), jax.disable_jit(False):
            executable = kernel.executable(lanes, device)
            began, inputs = time.perf_counter(), [*self._inputs(device), *jax.tree.leaves(shared)]
            for start in range(first, seeds.stop, step):
                if cancelled and cancelled.is_set():
                    raise concurrent.futures.CancelledError
                # Spare lanes repeat a real seed's rows, so that their loops end as its do.
                rows = np.arange(step) + start - seeds.start
                mine = [x.take(rows, 0, mode="clip") for x in jax.tree.leaves(own)]
                tiles = np.array(
                    [start, min(capacity, -((start - seeds.stop) // lanes))], np.uint32
                )
                parts.append(jax.tree.map(np.asarray, executable(*inputs, *mine, tiles)))
        wanted = slice(seeds.start - first, seeds.stop - first)
        outputs = jax.tree.map(lambda *xs: np.concatenate(xs)[wanted], *parts)
        return outputs, time.perf_counter() - began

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
        device: jax.Device,
        cancelled: threading.Event | None = None,
        stretch: Stretch | None = None,
    ) -> Outputs:
        """All the periods, or a stretch of them."""
        place = seeds, lanes, device, cancelled
        if stretch is None:
            found, seconds = self.outputs(self.kernel(platform=device.platform), *place)
            self._require_success(seeds, found)
            return Outputs({name: x for name, x in found.items() if name not in FLAGS}, {}, seconds)
        shapes, own_shapes = self._state_shapes(device.platform)
        state = {
            # An archive keeps the bytes of a type that NumPy lacks, but not its name.
            name: stretch.state[name].view(x.dtype)
            if stretch.state
            else np.zeros((1, *x.shape), x.dtype)
            for name, x in (shapes | own_shapes).items()
        }
        stops = np.resize(stretch.stops.astype(np.int32), self.slots)
        shared = stops, np.int32(len(stretch.stops)), {name: state[name][0] for name in shapes}
        kernel = self._stretching.kernel(_continued, device.platform, shared, (own_shapes,))
        own = {name: state[name] for name in own_shapes}
        found, seconds = self._stretching.outputs(kernel, *place, shared, own)
        self._require_success(seeds, found)
        return Outputs(found["values"], found["state"] if stretch.wants_state else {}, seconds)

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
