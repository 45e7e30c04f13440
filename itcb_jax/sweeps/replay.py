"""One seed of a sweep again, with everything that happened in it."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from itcb_jax.engine.selection import EngineChoice
from itcb_jax.numerics import checks
from itcb_jax.numerics.target import default_device
from itcb_jax.simulation.loop import Setup
from itcb_jax.simulation.precision import PrecisionChoice
from itcb_jax.simulation.registry import Record
from itcb_jax.sweeps import resources
from itcb_jax.sweeps.computing import seed_rows
from itcb_jax.sweeps.job import Job, seeded
from itcb_jax.sweeps.plan import plan_sweep

_TRACE_BYTES = 2**28
# Tiles of any width above one run the same operations.
_FEWEST_LANES = 2


@functools.lru_cache
def _tracer(periods: int) -> Callable[..., Any]:
    return functools.partial(seeded, functools.partial(Setup.trace, periods=periods))


def replay_job(job: Job, index: int, lanes: int) -> dict[str, Any]:
    """It runs the seed's whole tile, so that near ties round as they did, or as much as fits."""
    tracer = _tracer(int(job.setup.periods))
    kernel = job.kernel(tracer)
    per_seed = 2 * kernel.output_bytes + kernel.footprint.memory
    while lanes * per_seed > _TRACE_BYTES and lanes > _FEWEST_LANES:
        lanes = max(lanes // 2, _FEWEST_LANES)
    resources.require_memory("the trace", lanes * per_seed, "replay fewer periods")
    outputs = seed_rows(job, kernel, range(index, index + 1), lanes, default_device())
    return jax.tree.map(lambda x: np.array(x[0]), outputs)


def replay(
    prior: Any,
    agent: Any,
    periods: int,
    index: int,
    *,
    seed: int = 0,
    world: Any = None,
    record: Record = None,
    engine: EngineChoice = "auto",
    precision: PrecisionChoice = "auto",
    chunk_size: int | None = None,
) -> dict[str, Any]:
    """The full trace of seed number ``index`` of a sweep with these settings.

    A sweep runs all its agents and points in one precision: if they need different ones, pass its
    ``attrs["precision"]``.

    Returns:
        ``"environment"``, the seed's world; ``"failed"``; and, with a leading axis of periods,
        ``"action"``, ``"outcome"``, any ``"context"``, and each recorded quantity, not summed.
    """
    index = checks.count("index", index, least=0)
    choices: dict[str, Any] = {"engine": engine, "precision": precision}
    job = plan_sweep(prior, {"agent": agent}, periods, 1, seed, world, record, **choices).first
    usual = resources.lanes_for(job, checks.LARGEST_COUNT)
    return replay_job(
        job, index, usual if chunk_size is None else checks.count("chunk_size", chunk_size)
    )
