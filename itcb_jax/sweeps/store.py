"""A directory of finished chunks, which one run at a time may extend."""

import contextlib
import warnings
from pathlib import Path
from typing import Any

import filelock
import xarray as xr

from itcb_jax.sweeps.chunk_files import FOLDER, ChunkFile, StoreError, gaps
from itcb_jax.sweeps.files import PARTIAL, write_atomically
from itcb_jax.sweeps.job import Values
from itcb_jax.sweeps.load import MANIFEST, read_manifest, stored_dataset
from itcb_jax.sweeps.manifest import JobRecord, Manifest, has_users_code

_SHARED = "prior", "world", "recorders"


class DamagedChunkWarning(UserWarning):
    """A stored chunk does not match its checksum, and is computed again."""


class Store:
    def __init__(self, path: Path, asked: Manifest, stack: contextlib.ExitStack) -> None:
        if path.exists() and not path.is_dir():
            raise StoreError(f"{path} is a file: out must name a directory")
        self.path, self._asked = path, asked
        merged_manifest(path, asked)  # Refuse another experiment before creating even the lock.
        (path / FOLDER).mkdir(parents=True, exist_ok=True)
        try:
            stack.enter_context(filelock.FileLock(path / ".lock", timeout=0))
        except filelock.Timeout:
            raise StoreError(
                f"another run is writing to {path}: wait for it, or use another directory"
            ) from None
        self.manifest = merged_manifest(path, asked)
        self._numbers = {
            (job.agent, job.point): number for number, job in enumerate(self.manifest.jobs)
        }
        if self.manifest != read_manifest(path):
            write_atomically(path / MANIFEST, self.manifest.model_dump_json(indent=1).encode())
        for partial in (path / FOLDER).glob(f"job*.nc{PARTIAL}"):
            partial.unlink()
        self._files = ChunkFile.all_in(path)

    def missing(self, job: JobRecord, seeds: int) -> list[range]:
        sound = []
        for file in self._files.get(self._numbers[job.agent, job.point], []):
            if file.seeds.start >= seeds or file.is_sound():
                sound.append(file)
            else:
                warnings.warn(
                    f"{file.path} is damaged, and is computed again",
                    DamagedChunkWarning,
                    stacklevel=2,
                )
                file.path.unlink()
        return gaps(sound, seeds)

    def write(self, job: JobRecord, seeds: range, values: Values, origin: dict[str, str]) -> None:
        # Each chunk describes itself, but not the grid's other jobs, or a store would grow as their square.
        experiment = self.manifest.model_copy(update={"jobs": [job]}).model_dump_json()
        attributes = {
            "format_version": self.manifest.format_version,
            "experiment": experiment,
            "inputs": job.inputs,
            "dtype": self.manifest.dtype,
            **origin,
        }
        ChunkFile.write(
            self.path,
            self._numbers[job.agent, job.point],
            seeds,
            self.manifest.recorded,
            values,
            attributes,
        )

    def dataset(self) -> xr.Dataset:
        """The agents and seeds that this run asked for, which may be fewer than are stored."""
        shown = self.manifest.model_copy(
            update={"seeds": self._asked.seeds, "caveats": self._asked.caveats}
        )
        return stored_dataset(self.path, shown)


def merged_manifest(path: Path, asked: Manifest) -> Manifest:
    """The stored manifest with any further seeds and agents. Any other difference is refused."""
    stored = read_manifest(path)
    if stored is None:
        if ChunkFile.all_in(path):
            raise StoreError(
                f"{path} holds chunks but no {MANIFEST}: restore it, or use another directory"
            )
        return asked
    jobs = {(job.agent, job.point): job for job in stored.jobs}
    if difference := _difference(stored, asked, jobs):
        raise StoreError(
            f"{path} holds a different experiment ({difference}): use another directory"
        )
    for job in asked.jobs:
        known = jobs.setdefault((job.agent, job.point), job)
        if job.lanes[-1][0] > known.lanes[-1][0]:
            known.lanes.append(job.lanes[-1])
    grown = {"jobs": list(jobs.values()), "seeds": max(stored.seeds, asked.seeds)}
    return stored.model_copy(
        update=grown | {"caveats": stored.caveats | asked.caveats, "source": asked.source}
    )


def _difference(stored: Manifest, asked: Manifest, jobs: dict[Any, JobRecord]) -> str | None:
    periods = [max(job.periods for job in manifest.jobs) for manifest in (stored, asked)]
    if periods[0] != periods[1]:
        return f"it has {periods[0]} periods, not {periods[1]}"
    for field in "seed", "dtype", "recorded", "quantities", "grid":
        ours, theirs = getattr(stored, field), getattr(asked, field)
        if ours != theirs or (field == "grid" and list(ours) != list(theirs)):
            return f"{field}: it has {ours!r:.100}, not {theirs!r:.100}"
    # Every agent at one point of the grid meets the same problem, so a new one is checked against any.
    first_agent = [job for job in stored.jobs if job.agent == stored.jobs[0].agent]
    for job in asked.jobs:
        known = jobs.get((job.agent, job.point))
        if known is None and job.agent in stored.caveats:
            return f"agent {job.agent!r} has other settings"
        peer = known or next(other for other in first_agent if _overlap(other, job))
        for part in _SHARED:
            if peer.settings[part] != job.settings[part]:
                return f"it has {'other' if part == 'recorders' else 'another'} {part}"
        if known and known.inputs != job.inputs:
            return f"agent {job.agent!r} has other settings"
        if known and known.versions == job.versions and known.code != job.code:
            return f"your own code for agent {job.agent!r}, its model or its recorders has changed"
        # A program's hash includes its agent, so only a stored agent's can vouch for the rest.
        if (
            not known
            and has_users_code([job.settings[part] for part in _SHARED])
            and stored.caveats.keys().isdisjoint(asked.caveats)
        ):
            return f"or may: include agent {peer.agent!r}, so that your own code can be compared"
    return None


def _overlap(left: JobRecord, right: JobRecord) -> bool:
    return all(
        None in pair or pair[0] == pair[1] for pair in zip(left.point, right.point, strict=True)
    )
