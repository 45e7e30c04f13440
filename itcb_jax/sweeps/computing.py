"""Runs a job on a range of seeds, a tile of lanes at a time."""

import concurrent.futures
import threading
import time
from typing import Any, NamedTuple

import jax
import numpy as np

from itcb_jax.engine.kernel import Kernel
from itcb_jax.simulation.loop import IMPOSSIBLE
from itcb_jax.sweeps.job import FLAGS, Job
from itcb_jax.sweeps.manifest import Values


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


def compute(
    job: Job,
    seeds: range,
    lanes: int,
    device: jax.Device,
    cancelled: threading.Event | None = None,
    stretch: Stretch | None = None,
) -> Outputs:
    """All the periods, or a stretch of them."""
    place = seeds, lanes, device, cancelled
    if stretch is None:
        found, seconds = seed_rows(job, job.kernel(platform=device.platform), *place)
        _require_success(job, seeds, found)
        return Outputs({name: x for name, x in found.items() if name not in FLAGS}, {}, seconds)

    shapes = job.state_shapes(device.platform)
    if stretch.state:
        # An archive keeps the bytes of a type that NumPy lacks, but not its name.
        state = {name: stretch.state[name].view(x.dtype) for name, x in shapes.all.items()}
    else:
        state = {name: np.zeros((1, *x.shape), x.dtype) for name, x in shapes.all.items()}
    stops = np.resize(stretch.stops.astype(np.int32), job.slots), np.int32(len(stretch.stops))
    shared = *stops, {name: state[name][0] for name in shapes.shared}
    own = {name: state[name] for name in shapes.own}
    kernel = job.stretch_kernel(device.platform)
    found, seconds = seed_rows(job.stretched, kernel, *place, shared, own)
    _require_success(job, seeds, found)
    return Outputs(found["values"], found["state"] if stretch.wants_state else {}, seconds)


def seed_rows(
    job: Job,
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
    with jax.enable_x64(job.double), jax.disable_jit(False):
        executable = kernel.executable(lanes, device)
        began, inputs = time.perf_counter(), [*job.inputs(device), *jax.tree.leaves(shared)]
        for start in range(first, seeds.stop, step):
            if cancelled and cancelled.is_set():
                raise concurrent.futures.CancelledError
            # Spare lanes repeat a real seed's rows, so that their loops end as its do.
            rows = np.arange(step) + start - seeds.start
            mine = [x.take(rows, 0, mode="clip") for x in jax.tree.leaves(own)]
            count = min(capacity, len(range(start, seeds.stop, lanes)))
            tiles = np.array([start, count], np.uint32)
            parts.append(jax.tree.map(np.asarray, executable(*inputs, *mine, tiles)))
    wanted = slice(seeds.start - first, seeds.stop - first)
    outputs = jax.tree.map(lambda *xs: np.concatenate(xs)[wanted], *parts)
    return outputs, time.perf_counter() - began


def _require_success(job: Job, seeds: range, values: Values) -> None:
    if not values["failed"].any():
        return
    row, mend = int(values["failed"].argmax()), "itcb.replay shows that seed's run"
    if IMPOSSIBLE in values and values[IMPOSSIBLE][row]:
        raise ValueError(
            f"{job.label} met an outcome on seed {seeds[row]} that its prior rules out: a Beta "
            f"prior needs rewards of 0 or 1, and any prior needs finite ones. {mend}"
        )
    raise AgentFailedError(
        f"{job.label} chose an invalid action on seed {seeds[row]}: its scores were NaN, or its "
        f"action was out of range. {mend}"
    )
