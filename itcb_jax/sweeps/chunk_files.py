"""A store's NetCDF files. Each one's name gives its run, its seeds and its checksum."""

import bisect
import io
import re
import zlib
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple, Self

import h5py
import numpy as np

from itcb_jax.sweeps.files import write_atomically
from itcb_jax.sweeps.manifest import Values, versions

FOLDER = "chunks"
_NAME = re.compile(r"job(\d+)_seeds(\d+)-(\d+)_([0-9a-f]{8})\.nc")


class StoreError(ValueError):
    """A directory cannot be used, or read, as this experiment's store."""


class ChunkFile(NamedTuple):
    path: Path
    run: int
    seeds: range
    checksum: int

    @classmethod
    def all_in(cls, store: Path) -> dict[int, list[Self]]:
        """Each run's files, in order of their seeds."""
        found: dict[int, list[Self]] = {}
        for path in (store / FOLDER).glob("*.nc"):
            if match := _NAME.fullmatch(path.name):
                run, first, last = map(int, match.groups()[:3])
                found.setdefault(run, []).append(
                    cls(path, run, range(first, last + 1), int(match[4], 16))
                )
        return {run: sorted(files, key=_first_seed) for run, files in found.items()}

    @classmethod
    def write(
        cls,
        store: Path,
        run: int,
        seeds: range,
        periods: np.ndarray,
        values: Values,
        attributes: dict[str, Any],
    ) -> Self:
        # Built in memory: HDF5 does not recover from a full disk, and a plain write does.
        with h5py.File(buffer := io.BytesIO(), "w", track_order=True) as file:
            file.attrs.update(attributes)
            # Scales make it NetCDF-4. h5netcdf would take three times as long to write the same.
            labels = {"seed": np.arange(seeds.start, seeds.stop), "period": periods.astype(int)}
            scales = [file.create_dataset(name, data=array) for name, array in labels.items()]
            for name, scale in zip(labels, scales, strict=True):
                scale.make_scale(name)
            for name, array in values.items():
                for axis, scale in zip(
                    file.create_dataset(name, data=array).dims, scales, strict=True
                ):
                    axis.attach_scale(scale)
        content = buffer.getvalue()
        checksum = zlib.crc32(content)
        path = store / FOLDER / f"job{run}_seeds{seeds[0]}-{seeds[-1]}_{checksum:08x}.nc"
        write_atomically(path, content)
        return cls(path, run, seeds, checksum)

    def check(self) -> bytes:
        """Its content, unless that is damaged."""
        content = self.path.read_bytes()
        if zlib.crc32(content) != self.checksum:
            raise StoreError(f"{self.path} is damaged: run the experiment again to recompute it")
        return content

    def read(self, names: list[str], seeds: Any, periods: np.ndarray) -> Values:
        """It must hold all these seeds and periods."""
        rows = np.asarray(seeds) - self.seeds.start
        with h5py.File(io.BytesIO(self.check()), "r") as file:
            columns = np.searchsorted(file["period"][:], periods)
            return {name: file[name][:][np.ix_(rows, columns)] for name in names}

    def origin(self) -> dict[str, str]:
        """The device and software that computed it."""
        with h5py.File(self.path, "r") as file:
            return {x: file.attrs[x] for x in ("device", "engine", *versions()) if x in file.attrs}


def _first_seed(file: ChunkFile) -> int:
    return file.seeds.start


def overlap(left: range, right: range) -> range:
    return range(max(left.start, right.start), min(left.stop, right.stop))


def holding(files: list[ChunkFile], seeds: range) -> list[ChunkFile]:
    """Those of one run's files, in order, that hold any of the seeds."""
    first = bisect.bisect(files, seeds.start, key=lambda file: file.seeds.stop)
    return files[first : bisect.bisect_left(files, seeds.stop, key=_first_seed)]


def gaps(held: Iterable[range], seeds: range) -> list[range]:
    """The seeds that none of ``held`` includes."""
    found, start = [], seeds.start
    for part in sorted(held, key=lambda part: part.start):
        found.append(range(start, min(part.start, seeds.stop)))
        start = max(start, part.stop)
    return [gap for gap in (*found, range(start, seeds.stop)) if gap]


def lacking(files: list[ChunkFile], seeds: range) -> list[range]:
    return gaps((file.seeds for file in holding(files, seeds)), seeds)
