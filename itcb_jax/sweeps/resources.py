"""What a sweep needs of the machine, and how it is cut into chunks."""

import math
import os
from collections.abc import Iterator
from typing import NamedTuple

import jax
import numpy as np
import psutil

from itcb_jax.engine.footprint import WHILE_TRIPS
from itcb_jax.engine.width import device_memory, lane_count, tile_memory
from itcb_jax.numerics.target import default_device, usable_devices
from itcb_jax.sweeps.job import Job
from itcb_jax.sweeps.manifest import Manifest
from itcb_jax.sweeps.plan import Plan

# About a second of one core's work, in bytes of intermediate arrays.
_CHUNK_TRAFFIC = 2**38
# However small its arrays, a period takes time to launch its kernels.
_PERIODS_A_SECOND = 2**16
_CHUNK_BYTES = 2**23
_MANY_JOBS = 16
# What HDF5 adds to a chunk.
_FILE_BYTES = 8_000


def cores() -> int:
    """The cores that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def size(count: float) -> str:
    """Bytes, for people."""
    power = int(np.clip(np.log2(max(count, 1)) // 10, 1, 5))
    return f"{count / 1024**power:.3g} {'KMGTP'[power - 1]}iB"


def lanes_for(job: Job, seeds: int) -> int:
    devices = usable_devices()
    share = seeds if devices[0].platform == "cpu" else -(-seeds // len(devices))
    return lane_count(job.kernel().footprint, share, devices[0])


def _bytes_per_seed(plan: Plan) -> int:
    return len(plan.quantities) * len(plan.recorded) * (8 if plan.first.double else 4)


def fits(job: Job, lanes: int, workers: int) -> bool:
    """Whether tiles of this width fit on this machine's devices."""
    needed, device = lanes * job.kernel().footprint.memory, default_device()
    is_free = device.platform != "cpu" or workers * needed <= psutil.virtual_memory().available
    return is_free and needed <= tile_memory(device)


def _period_traffic(job: Job) -> float:
    """Of one seed."""
    return job.kernel().footprint.traffic / (len(job.setup.recorded) * WHILE_TRIPS)


def first_stride(job: Job, lanes: int) -> int | None:
    """The periods in a long run's first stretch, or None if one tile is over in seconds."""
    in_a_second = min(_CHUNK_TRAFFIC / (lanes * _period_traffic(job)), _PERIODS_A_SECOND)
    return math.ceil(in_a_second / 16) if job.recorded[-1] > 4 * in_a_second else None


def _chunk_seeds(
    plan: Plan, job: Job, seeds: int, lanes: int, workers: int, has_state: bool
) -> int:
    """Whole tiles, few enough to keep every worker busy to the end."""
    work = math.ceil(_period_traffic(job) * int(job.setup.periods))
    per_seed = _bytes_per_seed(plan) + (job.state_shapes().nbytes if has_state else 0)
    # The other jobs of a large grid keep them busy as well.
    pieces = 4 * workers if workers > 1 and len(plan.jobs) < _MANY_JOBS * workers else 1
    most = min(_CHUNK_TRAFFIC // work, _CHUNK_BYTES // per_seed, seeds // pieces)
    return seeds + lanes if most >= seeds else lanes * max(1, most // lanes)


def chunks(
    plan: Plan, job: Job, seeds: range, lanes: int, workers: int, has_state: bool
) -> Iterator[range]:
    step = _chunk_seeds(plan, job, len(seeds), lanes, workers, has_state)
    for start in range(seeds.start - seeds.start % lanes, seeds.stop, step):
        yield range(max(start, seeds.start), min(start + step, seeds.stop))


def disk_bytes(plan: Plan, manifest: Manifest, workers: int) -> int:
    """The size of a finished store, without its states."""
    total = len(manifest.model_dump_json())
    for record in manifest.jobs:
        job = plan.jobs[record.key]
        step = _chunk_seeds(plan, job, plan.seeds, record.width_of(0), workers, False)
        header = (
            _FILE_BYTES + len(manifest.of_one(record).model_dump_json()) + 8 * len(plan.recorded)
        )
        total += -(-plan.seeds // step) * header + plan.seeds * (_bytes_per_seed(plan) + 8)
    return total


class Needs(NamedTuple):
    seed_periods: int
    worker_bytes: int
    """Working memory for each chunk in flight."""
    result_bytes: int
    """For the results in memory, where an agent fills every cell of axes that it ignores."""


def needs_of(plan: Plan, lanes: int | None = None) -> Needs:
    per_seed, working = _bytes_per_seed(plan), 0
    for job in plan.jobs.values():
        inputs = sum(leaf.nbytes for leaf in jax.tree.leaves(job.setup))
        tile = (lanes or lanes_for(job, plan.seeds)) * (
            job.kernel().footprint.memory + 3 * per_seed
        )
        working = max(working, inputs + tile + 3 * _CHUNK_BYTES)
    cells = len(plan.caveats) * int(np.prod([len(values) for values in plan.grid.values()]))
    periods = sum(int(job.recorded[-1]) for job in plan.jobs.values())
    # The dataset holds each seed's number as well.
    results = plan.seeds * (cells * per_seed + 8)
    return Needs(plan.seeds * periods, working, results)


def require_memory(what: str, needed: int, mend: str) -> int:
    """The memory that is left once ``needed`` bytes are taken, or an error with the estimate."""
    available = int(psutil.virtual_memory().available)
    if needed > available:
        raise MemoryError(
            f"{what} would need about {size(needed)} of memory, but {size(available)} is available: {mend}"
        )
    return available - needed


def local_devices(needs: Needs, stored: bool) -> list[jax.Device]:
    """A device for each chunk that can be in flight here, or an error if none fits in memory."""
    devices, results = usable_devices(), 0 if stored else needs.result_bytes
    require_memory(
        "the results", results, "pass out= to store them on disk, or ask for fewer seeds or periods"
    )
    if devices[0].platform != "cpu":
        memory = device_memory(devices[0]) or 2 * needs.worker_bytes
        if needs.worker_bytes > memory:
            raise MemoryError(
                f"one tile would need about {size(needs.worker_bytes)}, but the device has "
                f"{size(memory)}: lower the chunk size, or make the problem smaller"
            )
        # Two a device, so that one computes while the other's results are copied.
        return devices * min(2, memory // needs.worker_bytes)
    spare = require_memory("this problem", results + needs.worker_bytes, "make it smaller")
    count = min(1 + spare // needs.worker_bytes, max(cores(), len(devices)))
    return [devices[index % len(devices)] for index in range(count)]
