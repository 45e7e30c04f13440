"""Which chunks share a tile, so that a grid fills an accelerator with few seeds at each point."""

import collections
import itertools
from collections.abc import Iterator

import jax

from itcb_jax.engine.stacking import can_stack
from itcb_jax.engine.width import sharer_count
from itcb_jax.numerics import checks
from itcb_jax.sweeps.chunk import Chunk
from itcb_jax.sweeps.job import Job
from itcb_jax.sweeps.plan import Plan
from itcb_jax.sweeps.tasks import Task, chunks_in_turn


def gains_from_sharing(device: jax.Device) -> bool:
    """A CPU's tile is kept small, to stay in its cache."""
    return bool(device.platform != "cpu")


def in_groups(plan: Plan, tasks: list[Task], devices: list[jax.Device]) -> Iterator[list[Chunk]]:
    """Chunks that differ only in their numbers, as many at a time as a device holds."""
    kinds = collections.defaultdict[object, list[Task]](list)
    for task in tasks:
        kinds[_kind(task.job)].append(task)
    chunks = chunks_in_turn(plan, [*itertools.chain(*kinds.values())], len(devices))
    for _, alike in itertools.groupby(chunks, _likeness):
        yield from _filling(devices[0], alike)


def _filling(device: jax.Device, alike: Iterator[Chunk]) -> Iterator[list[Chunk]]:
    for first in alike:
        kernel = first.job.kernel()
        shared = sum(x.size * x.dtype.itemsize for x in kernel.program.inputs)
        count = sharer_count(kernel.footprint, first.lanes, shared, device)
        group = [first, *itertools.islice(alike, count - 1)]
        with jax.enable_x64(first.job.double):
            is_whole = len(group) == 1 or can_stack(kernel, first.lanes, device.platform)
        yield from [group] if is_whole else ([chunk] for chunk in group)


def _kind(job: Job) -> object:
    return job.kernel(), job.recorded.tobytes()


def _likeness(chunk: Chunk) -> object:
    """Equal for chunks that will make the same calls, to one program, until they are done."""
    program = chunk.job.kernel().program
    # A program with a name calls nothing outside itself.
    if chunk.is_done or not program.name or any(map(checks.is_key, program.inputs)):
        return chunk
    return _kind(chunk.job), chunk.seeds, chunk.lanes, chunk.period, chunk.stride
