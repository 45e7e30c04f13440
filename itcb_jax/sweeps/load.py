"""Opens a store lazily. It reads JSON and arrays only: nothing is unpickled or imported."""

import os
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
from xarray.backends import BackendArray
from xarray.core import indexing

from itcb_jax.sweeps.chunk_files import ChunkFile, StoreError, holding, lacking
from itcb_jax.sweeps.manifest import JobRecord, Manifest
from itcb_jax.sweeps.results import cells_of, dataset, shape_of
from itcb_jax.sweeps.stages import MANIFEST, Stages


class UnfinishedWarning(UserWarning):
    """A store lacks some of the seeds that were asked for."""


class _StoredArray(BackendArray):
    """One quantity, [agent, *grid, seed, period]. Indexing it reads only the chunks it touches."""

    def __init__(self, name: str, manifest: Manifest, files: dict[int, list[ChunkFile]]) -> None:
        self.name, self.files, self.recorded = name, files, np.asarray(manifest.recorded)
        self.shape, self.dtype = shape_of(manifest), np.dtype(manifest.dtype)
        self.runs = [(job.run, job.periods) for job in manifest.jobs]
        self.jobs = np.empty(self.shape[:-2], int)
        for number, job in enumerate(manifest.jobs):
            self.jobs[cells_of(manifest, job)] = number

    def __getitem__(self, key: Any) -> np.ndarray:
        return indexing.explicit_indexing_adapter(
            key, self.shape, indexing.IndexingSupport.OUTER, self._read
        )

    def _read(self, key: tuple[Any, ...]) -> np.ndarray:
        # xarray passes each axis an integer, a rising slice or a sorted array.
        chosen = [
            np.arange(*k.indices(n)) if isinstance(k, slice) else np.asarray(k) % n
            for k, n in zip(key, self.shape, strict=True)
        ]
        *cells, seeds, periods = map(np.atleast_1d, chosen)
        jobs, copies = np.unique(self.jobs[np.ix_(*cells)].ravel(), return_inverse=True)
        result = np.full((len(jobs), len(seeds), len(periods)), np.nan, self.dtype)
        span = range(seeds[0], seeds[-1] + 1) if seeds.size else range(0)
        for job, rows in zip(jobs, result, strict=True):
            run, last = self.runs[job]
            wanted = self.recorded[periods][self.recorded[periods] <= last]
            for file in holding(self.files.get(run, []), span):
                held = slice(*np.searchsorted(seeds, [file.seeds.start, file.seeds.stop]))
                if held.stop > held.start:
                    values = file.read([self.name], seeds[held], wanted)
                    rows[held, : len(wanted)] = values[self.name]
        return result[copies].reshape([len(axis) for axis in chosen if axis.ndim])


def in_memory_once_written(array: BackendArray) -> Any:
    """As ``xarray.open_dataset`` wraps a file's variable: an assignment changes only a copy."""
    lazy: Any = indexing.LazilyIndexedArray(array)
    return indexing.MemoryCachedArray(indexing.CopyOnWriteArray(lazy))


def _missing(
    files: dict[int, list[ChunkFile]], manifest: Manifest
) -> list[tuple[JobRecord, range]]:
    seeds = range(manifest.seeds)
    return [(job, gap) for job in manifest.jobs for gap in lacking(files.get(job.run, []), seeds)]


def is_complete(store: Path, manifest: Manifest) -> bool:
    return not _missing(ChunkFile.all_in(store), manifest)


def stored_dataset(store: Path, manifest: Manifest) -> xr.Dataset:
    files = ChunkFile.all_in(store.resolve())
    missing = _missing(files, manifest)
    arrays = {
        name: in_memory_once_written(_StoredArray(name, manifest, files))
        for name in manifest.quantities
    }
    results = dataset(manifest, arrays, complete=not missing)
    if not missing:
        return results
    finished = np.ones(shape_of(manifest)[:-1], bool)
    for job, gap in missing:
        finished[*cells_of(manifest, job), gap.start : gap.stop] = False
    return results.assign_coords(finished=(["agent", *manifest.grid, "seed"], finished))


def stores_in(folder: Path) -> list[Path]:
    """The stores that a folder of experiments left, if ``folder`` is not one itself."""
    is_store = (folder / MANIFEST).is_file()
    return [] if is_store else sorted(found.parent for found in folder.glob(f"*/{MANIFEST}"))


def required_stages(store: Path) -> Stages:
    if stages := Stages.read(store):
        return stages
    inside = ", ".join(map(str, stores_in(store)))
    mend = f"choose one of {inside}" if inside else "give the directory that the run wrote"
    raise StoreError(f"{store} holds no results: {mend}")


def load(path: str | os.PathLike[str], stage: int | None = None) -> xr.Dataset:
    """The results that ``sweep(..., out=path)`` or ``itcb run`` stored, read as they are indexed.

    If the run is unfinished this warns, ``attrs["complete"]`` is 0, missing values are NaN, and
    the coordinate ``finished`` marks the seeds that are there.

    A store that has grown in periods, recorders or precision keeps each earlier experiment as a
    ``stage``, counted from 0. ``attrs["stage"]`` says which this is, of ``attrs["stages"]``.
    """
    stages = required_stages(store := Path(path))
    number = stages.checked(stage)
    results = stored_dataset(store, stages.all[number])
    results.attrs.update(stage=number, stages=len(stages.all))
    if not results.attrs["complete"]:
        shares = results["finished"].mean(
            [dim for dim in results["finished"].dims if dim != "agent"]
        )
        short = ", ".join(
            f"{name!r} has {share:.1%}" for name, share in shares.to_series().items() if share < 1
        )
        message = f"{store} is unfinished: of its seeds, {short}. Run it again with those agents to resume"
        warnings.warn(message, UnfinishedWarning, stacklevel=2)
    return results
