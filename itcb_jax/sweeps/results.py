"""A sweep's results as a labelled dataset."""

import json
from typing import Any

import numpy as np
import xarray as xr

from itcb_jax.sweeps.manifest import JobRecord, Manifest

IGNORED_BY = "ignored_by"
"""The attribute of an axis that lists, in JSON, the agents that do not take it."""


def shape_of(manifest: Manifest) -> tuple[int, ...]:
    """[agent, *grid, seed, period]."""
    return (
        len(manifest.caveats),
        *map(len, manifest.grid.values()),
        manifest.seeds,
        len(manifest.recorded),
    )


def cells_of(manifest: Manifest, job: JobRecord) -> tuple[Any, ...]:
    """The index, over agents and the grid, of every cell that a job fills."""
    return list(manifest.caveats).index(job.agent), *(
        slice(None) if i is None else i for i in job.point
    )


def dataset(manifest: Manifest, arrays: dict[str, Any], complete: bool = True) -> xr.Dataset:
    cells = ["agent", *manifest.grid]
    deltas = np.full(shape_of(manifest)[:-2], np.nan)
    for job in manifest.jobs:
        delta = job.unwrapped_agent.get("arguments", {}).get("delta")
        deltas[cells_of(manifest, job)] = delta if isinstance(delta, float) else np.nan
    coordinates = {
        "agent": list(manifest.caveats),
        **manifest.grid,
        "seed": xr.Variable("seed", np.arange(manifest.seeds)),
        "period": manifest.recorded,
        "delta": (cells, deltas),
    }
    points = {job.agent: job.point for job in manifest.jobs}
    for number, axis in enumerate(manifest.grid):
        if names := [agent for agent in manifest.caveats if points[agent][number] is None]:
            mark = {IGNORED_BY: json.dumps(names, ensure_ascii=False)}
            coordinates[axis] = (axis, manifest.grid[axis], mark)
    attributes = {
        "format_version": manifest.stored_version,
        "precision": manifest.dtype,
        "engine": manifest.engine,
        "complete": int(complete),
        "world_is_prior": int(all(job.world_is_prior for job in manifest.jobs)),
        "experiment": manifest.model_dump_json(),
    }
    if methods := dict.fromkeys(name for job in manifest.jobs for name in job.approximations):
        attributes["approximation"] = "; ".join(methods)
    variables = {
        name: xr.Variable([*cells, "seed", "period"], array) for name, array in arrays.items()
    }
    return xr.Dataset(variables, coordinates, attributes)
