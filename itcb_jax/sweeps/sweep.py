"""Many seeds, agents and settings in one call."""

import contextlib
import itertools
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import xarray as xr
from tqdm import tqdm

from itcb_jax.engine.selection import EngineChoice
from itcb_jax.numerics import checks
from itcb_jax.simulation.precision import PrecisionChoice
from itcb_jax.simulation.preparation import warn_of
from itcb_jax.simulation.registry import Record
from itcb_jax.sweeps import resources
from itcb_jax.sweeps.cluster import Cluster
from itcb_jax.sweeps.description import manifest_of
from itcb_jax.sweeps.manifest import JobRecord, Manifest
from itcb_jax.sweeps.plan import Plan, plan_sweep
from itcb_jax.sweeps.results import MemoryResults, past_the_end
from itcb_jax.sweeps.store import Store
from itcb_jax.sweeps.workers import Chunk, Threads, Workers

MOST_LANES = 2**20


def sweep(
    prior: Any,
    agents: Any,
    periods: int | None = None,
    seeds: int = 1024,
    seed: int = 0,
    world: Any = None,
    record: Record = ("regret", "information"),
    out: str | os.PathLike[str] | None = None,
    *,
    at: Any = None,
    grid: Mapping[str, Sequence[Any]] | None = None,
    engine: EngineChoice = "auto",
    precision: PrecisionChoice = "auto",
    chunk_size: int | None = None,
    cluster: Any = None,
    progress: bool | None = None,
) -> xr.Dataset:
    """Run every agent on the same ``seeds`` worlds, on all cores or devices.

    Args:
        prior: what the agents believe at first.
        agents: a dict from names to agents.
        periods: how many actions, or episodes, each seed runs.
        seeds: how many independent runs.
        seed: the root seed. Seed ``i`` has the same world and random words whatever ``seeds`` is.
        world: where environments come from: a prior to draw them from, or one environment. The
            default is ``prior``, which gives Bayesian regret.
        record: the names of recorders, or a dict from names to recorders.
        out: a directory to store the results in. Calling again resumes, or adds seeds or agents.
        at: the periods to report after, counted from 1, or ``"all"``. By default there are at most
            64, which include the last.
        grid: a dict from names to lists of values, each a dimension of the results. The prior, the
            world and any agent may then be a function, which is given the values that it names.
            An axis named ``periods`` replaces that argument.
        engine: ``"lanes"``, the fast one, or ``"vmap"``, which is plain JAX and defines what is right.
            ``"auto"`` takes the lanes on any version of JAX that they were tested on.
        precision: ``"float32"`` or ``"float64"``. ``"auto"`` takes float32 where that gives float64's
            answer, statistically, and float64 elsewhere or under ``jax_enable_x64``.
        chunk_size: how many seeds to compute at once. The default suits the problem and device.
        cluster: a Dask ``Client``, or a scheduler's address, to run on.
        progress: whether to show a bar. By default it appears on terminals.

    Returns:
        Each recorded quantity, with dimensions (agent, the grid's axes, seed, period). Regret,
        information and reward are running totals. The attributes ``engine`` and ``precision`` say
        what ran.

    >>> import itcb_jax as itcb
    >>> results = itcb.sweep(itcb.bernoulli_bandit(3), {"ts": itcb.thompson()}, 20, seeds=100)
    >>> dict(results["regret"].sizes)
    {'agent': 1, 'seed': 100, 'period': 20}
    """
    plan = plan_sweep(
        prior, agents, periods, seeds, seed, world, record, at, grid, engine, precision
    )
    return run_plan(plan, out, chunk_size, cluster, progress)


def checked_chunk_size(chunk_size: int | None) -> int | None:
    return None if chunk_size is None else checks.count("chunk_size", chunk_size, most=MOST_LANES)


def planned_manifest(plan: Plan, lanes: int | None, is_stored: bool) -> Manifest:
    manifest = manifest_of(plan, is_stored)
    for record, job in zip(manifest.jobs, plan.jobs.values(), strict=True):
        record.lanes = [(plan.seeds, lanes or resources.lanes_for(job, plan.seeds))]
    return manifest


def run_plan(
    plan: Plan, out: Any, chunk_size: int | None, cluster: Any, progress: bool | None
) -> xr.Dataset:
    for agent, caveats in plan.caveats.items():
        warn_of(caveats, f"Agent {agent!r}", stacklevel=4)
    lanes = checked_chunk_size(chunk_size)
    needs = resources.needs_of(plan, lanes)
    devices = resources.local_devices(
        needs if cluster is None else needs._replace(worker_bytes=1), out is not None
    )
    manifest = planned_manifest(plan, lanes, out is not None)

    with contextlib.ExitStack() as stack:
        workers = Threads(devices, stack) if cluster is None else Cluster(cluster, stack)
        results = (
            MemoryResults(manifest) if out is None else Store(Path(out), plan, manifest, stack)
        )
        records = [record for record in results.manifest.jobs if record.key in plan.jobs]
        missing = [(record, results.missing(record, plan.seeds)) for record in records]
        for record, gaps in missing:
            _refit(plan, record, gaps, lanes, len(devices))
        results.begin(any(gaps for _, gaps in missing))
        total, left = (
            plan.seeds * len(records),
            sum(len(gap) for _, gaps in missing for gap in gaps),
        )
        hidden = None if progress is None else not progress
        bar = stack.enter_context(
            tqdm(total=total, initial=total - left, unit="seed", disable=hidden, leave=False)
        )
        for chunk, (values, origin) in workers.finished(_chunks(plan, missing, workers)):
            results.write(
                chunk.record, chunk.seeds, past_the_end(manifest, chunk.record, values), origin
            )
            bar.update(len(chunk.seeds))
        return results.dataset()


def _refit(
    plan: Plan, record: JobRecord, gaps: list[range], lanes: int | None, workers: int
) -> None:
    """Unwritten seeds keep a store's width, so that resuming changes no bit, unless it does not suit."""
    job, is_blank = plan.jobs[record.key], gaps == [range(plan.seeds)]
    usual = lanes or resources.lanes_for(job, plan.seeds)
    for seeds, width in [run for gap in gaps for run in record.runs_of(gap)]:
        if lanes or is_blank or (width > usual and not resources.fits(job, width, workers)):
            record.set_width(seeds, usual)


def _chunks(
    plan: Plan, missing: list[tuple[JobRecord, list[range]]], workers: Workers
) -> Iterator[Chunk]:
    """One chunk of each job in turn: agents compile side by side, and advance together."""

    def of_job(record: JobRecord, gaps: list[range], count: int) -> Iterator[Chunk]:
        job = plan.jobs[record.key]
        for seeds, lanes in (run for gap in gaps for run in record.runs_of(gap)):
            for part in resources.chunks(plan, job, seeds, lanes, count):
                yield Chunk(job, record, part, lanes)

    count = workers.count
    rounds = itertools.zip_longest(*(of_job(*pair, count) for pair in missing))
    return (chunk for round_ in rounds for chunk in round_ if chunk)
