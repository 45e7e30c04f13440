"""A sweep's results as a labelled dataset, and the results of a sweep that is kept in memory."""

from typing import Any

import numpy as np
import xarray as xr

from itcb_jax.sweeps.manifest import JobRecord, Manifest, Values


def shape_of(manifest: Manifest) -> tuple[int, ...]:
    """[agent, *grid, seed, period]."""
    return (
        len(manifest.caveats),
        *map(len, manifest.grid.values()),
        manifest.seeds,
        len(manifest.recorded),
    )


def shown_jobs(manifest: Manifest) -> list[tuple[int, JobRecord]]:
    """The numbered jobs of the manifest's agents. A store may hold other agents' too."""
    return [
        (number, job) for number, job in enumerate(manifest.jobs) if job.agent in manifest.caveats
    ]


def cells_of(manifest: Manifest, job: JobRecord) -> tuple[Any, ...]:
    """The index, over agents and the grid, of every cell that a job fills."""
    return list(manifest.caveats).index(job.agent), *(
        slice(None) if i is None else i for i in job.point
    )


def past_the_end(manifest: Manifest, job: JobRecord, values: Values) -> Values:
    """The values with NaN at periods that only a longer run on the grid reaches."""
    beyond = np.asarray(manifest.recorded) > job.periods
    return (
        {name: np.where(beyond, np.nan, x) for name, x in values.items()}
        if beyond.any()
        else values
    )


def dataset(manifest: Manifest, arrays: dict[str, Any], complete: bool = True) -> xr.Dataset:
    cells = ["agent", *manifest.grid]
    deltas = np.full(shape_of(manifest)[:-2], np.nan)
    for _, job in shown_jobs(manifest):
        delta = job.unwrapped_agent.get("arguments", {}).get("delta")
        deltas[cells_of(manifest, job)] = delta if isinstance(delta, float) else np.nan
    coordinates = {
        "agent": list(manifest.caveats),
        **manifest.grid,
        "seed": xr.Variable("seed", np.arange(manifest.seeds)),
        "period": manifest.recorded,
        "delta": (cells, deltas),
    }
    attributes = {
        "format_version": manifest.stored_version,
        "precision": manifest.dtype,
        "engine": manifest.engine,
        "complete": int(complete),
        "world_is_prior": int(all(job.world_is_prior for job in manifest.jobs)),
        "experiment": manifest.model_dump_json(),
    }
    variables = {
        name: xr.Variable([*cells, "seed", "period"], array) for name, array in arrays.items()
    }
    return xr.Dataset(variables, coordinates, attributes)


class MemoryResults:
    """Has the interface of a :class:`Store`, but keeps nothing."""

    def __init__(self, manifest: Manifest) -> None:
        self.manifest = manifest
        self._arrays = {
            name: np.empty(shape_of(manifest), manifest.dtype) for name in manifest.quantities
        }

    def missing(self, job: JobRecord, seeds: int) -> list[range]:
        return [range(seeds)]

    def begin(self, has_work: bool) -> None:
        """There is nothing to record."""

    def write(self, job: JobRecord, seeds: range, values: Values, origin: dict[str, str]) -> None:
        for name, array in self._arrays.items():
            array[*cells_of(self.manifest, job), seeds.start : seeds.stop] = values[name]

    def dataset(self) -> xr.Dataset:
        return dataset(self.manifest, self._arrays)
