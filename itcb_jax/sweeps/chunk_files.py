"""A store's NetCDF files. Each one's name gives its job, its seeds and its checksum."""

import io
import re
import zlib
from pathlib import Path
from typing import Any, NamedTuple, Self

import h5netcdf
import numpy as np

from itcb_jax.sweeps.files import write_atomically
from itcb_jax.sweeps.manifest import Values

FOLDER = "chunks"
_NAME = re.compile(r"job(\d+)_seeds(\d+)-(\d+)_([0-9a-f]{8})\.nc")


class StoreError(ValueError):
    """A directory cannot be used, or read, as this experiment's store."""


class ChunkFile(NamedTuple):
    path: Path
    job: int
    seeds: range
    checksum: int

    @classmethod
    def all_in(cls, store: Path) -> dict[int, list[Self]]:
        """Each job's files, in order of their seeds."""
        found: dict[int, list[Self]] = {}
        for path in (store / FOLDER).glob("*.nc"):
            if match := _NAME.fullmatch(path.name):
                job, first, last = map(int, match.groups()[:3])
                found.setdefault(job, []).append(
                    cls(path, job, range(first, last + 1), int(match[4], 16))
                )
        return {
            job: sorted(files, key=lambda file: file.seeds.start) for job, files in found.items()
        }

    @classmethod
    def write(
        cls,
        store: Path,
        job: int,
        seeds: range,
        periods: list[int],
        values: Values,
        attributes: dict[str, Any],
    ) -> Self:
        # Built in memory: HDF5 does not recover from a full disk, and a plain write does.
        with h5netcdf.File(buffer := io.BytesIO(), "w") as file:
            file.attrs.update(attributes)
            file.dimensions = {"seed": len(seeds), "period": len(periods)}
            file.create_variable("seed", ("seed",), data=np.arange(seeds.start, seeds.stop))
            file.create_variable("period", ("period",), data=np.asarray(periods))
            for name, array in values.items():
                file.create_variable(name, ("seed", "period"), data=array)
        content = buffer.getvalue()
        checksum = zlib.crc32(content)
        path = store / FOLDER / f"job{job}_seeds{seeds[0]}-{seeds[-1]}_{checksum:08x}.nc"
        write_atomically(path, content)
        return cls(path, job, seeds, checksum)

    def is_sound(self) -> bool:
        return zlib.crc32(self.path.read_bytes()) == self.checksum

    def read(self, name: str) -> np.ndarray:
        content = self.path.read_bytes()
        if zlib.crc32(content) != self.checksum:
            raise StoreError(f"{self.path} is damaged: run the experiment again to recompute it")
        with h5netcdf.File(io.BytesIO(content), "r") as file:
            return np.asarray(file.variables[name])


def gaps(files: list[ChunkFile], seeds: int) -> list[range]:
    """The seeds below ``seeds`` that no file holds."""
    found, start = [], 0
    for file in files:
        found.append(range(start, min(file.seeds.start, seeds)))
        start = max(start, file.seeds.stop)
    return [gap for gap in (*found, range(start, seeds)) if gap]
