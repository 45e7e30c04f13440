"""Opens a store lazily. It reads JSON and arrays only: nothing is unpickled or imported."""

import json
import os
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pydantic
import xarray as xr
from xarray.backends import BackendArray
from xarray.core import indexing

from itcb_jax.sweeps.chunk_files import ChunkFile, StoreError, gaps
from itcb_jax.sweeps.manifest import Manifest
from itcb_jax.sweeps.migration import LaterFormatError, parsed_manifest
from itcb_jax.sweeps.results import cells_of, dataset, shape_of, shown_jobs

MANIFEST = "itcb-store.json"


class UnfinishedWarning(UserWarning):
    """A store lacks some of the seeds that were asked for."""


def read_manifest(store: Path) -> Manifest | None:
    path = store / MANIFEST
    if not path.is_file():
        return None
    try:
        return parsed_manifest(path.read_bytes())
    except LaterFormatError as error:
        raise StoreError(f"{store} has {error}") from None
    except (
        json.JSONDecodeError,
        UnicodeDecodeError,
        pydantic.ValidationError,
        KeyError,
        TypeError,
        AttributeError,
    ) as error:
        raise StoreError(f"{path} is damaged: restore it, or use another directory") from error


class _StoredArray(BackendArray):
    """One quantity, [agent, *grid, seed, period]. Indexing it reads only the chunks it touches."""

    def __init__(self, name: str, manifest: Manifest, files: dict[int, list[ChunkFile]]) -> None:
        self.name, self.files = name, files
        self.shape, self.dtype = shape_of(manifest), np.dtype(manifest.dtype)
        self.jobs = np.full(self.shape[:-2], -1)
        for number, job in shown_jobs(manifest):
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
        jobs = self.jobs[np.ix_(*cells)]
        result = np.full((*jobs.shape, len(seeds), len(periods)), np.nan, self.dtype)
        for job in np.unique(jobs):
            for file in self.files.get(job, []):
                held = slice(*np.searchsorted(seeds, [file.seeds.start, file.seeds.stop]))
                if held.stop > held.start:
                    result[jobs == job, held] = file.read(self.name)[
                        seeds[held] - file.seeds.start
                    ][:, periods]
        return result.reshape([len(axis) for axis in chosen if axis.ndim])


def _in_memory_once_written(array: BackendArray) -> Any:
    """As ``xarray.open_dataset`` wraps a file's variable: an assignment changes only a copy."""
    lazy: Any = indexing.LazilyIndexedArray(array)
    return indexing.MemoryCachedArray(indexing.CopyOnWriteArray(lazy))


def stored_dataset(store: Path, manifest: Manifest) -> xr.Dataset:
    files = ChunkFile.all_in(store.resolve())
    missing = [
        (job, gap)
        for number, job in shown_jobs(manifest)
        for gap in gaps(files.get(number, []), manifest.seeds)
    ]
    arrays = {
        name: _in_memory_once_written(_StoredArray(name, manifest, files))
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


def required_manifest(store: Path) -> Manifest:
    if manifest := read_manifest(store):
        return manifest
    inside = ", ".join(map(str, stores_in(store)))
    mend = f"choose one of {inside}" if inside else "give the directory that the run wrote"
    raise StoreError(f"{store} holds no results: {mend}")


def load(path: str | os.PathLike[str]) -> xr.Dataset:
    """The results that ``sweep(..., out=path)`` or ``itcb run`` stored, read as they are indexed.

    If the run is unfinished this warns, ``attrs["complete"]`` is 0, missing values are NaN, and
    the coordinate ``finished`` marks the seeds that are there.
    """
    store = Path(path)
    results = stored_dataset(store, required_manifest(store))
    if not results.attrs["complete"]:
        shares = results["finished"].mean(
            [dim for dim in results["finished"].dims if dim != "agent"]
        )
        lacking = ", ".join(
            f"{name!r} has {share:.1%}" for name, share in shares.to_series().items() if share < 1
        )
        message = f"{store} is unfinished: of its seeds, {lacking}. Run it again with those agents to resume"
        warnings.warn(message, UnfinishedWarning, stacklevel=2)
    return results
