"""A directory of finished chunks, which one run at a time may extend."""

import contextlib
import errno
import warnings
from pathlib import Path

import filelock
import xarray as xr

from itcb_jax.sweeps.chunk_files import FOLDER, ChunkFile, StoreError, gaps
from itcb_jax.sweeps.files import PARTIAL, write_atomically
from itcb_jax.sweeps.load import MANIFEST, read_manifest, stored_dataset
from itcb_jax.sweeps.manifest import FORMAT_VERSION, JobRecord, Manifest, Values
from itcb_jax.sweeps.merging import merged_manifest
from itcb_jax.sweeps.plan import Plan


class DamagedChunkWarning(UserWarning):
    """A stored chunk does not match its checksum, and is computed again."""


class Store:
    def __init__(
        self, path: Path, plan: Plan, asked: Manifest, stack: contextlib.ExitStack
    ) -> None:
        if path.exists() and not path.is_dir():
            raise StoreError(f"{path} is a file: out must name a directory")
        self.path, self._asked = path, asked
        merged_manifest(
            path, plan, asked
        )  # Refuse another experiment before creating even the lock.
        (path / FOLDER).mkdir(parents=True, exist_ok=True)
        _lock(path, stack)
        self.manifest = merged_manifest(path, plan, asked)
        self._numbers = {job.key: number for number, job in enumerate(self.manifest.jobs)}
        for partial in (path / FOLDER).glob(f"job*.nc{PARTIAL}"):
            partial.unlink()
        self._files = ChunkFile.all_in(path)

    def missing(self, job: JobRecord, seeds: int) -> list[range]:
        sound = []
        for file in self._files.get(self._numbers[job.key], []):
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

    def begin(self, has_work: bool) -> None:
        """Record what is about to be written. A store that gains nothing stays as it is."""
        if not has_work:
            self.manifest = read_manifest(self.path) or self.manifest
            return
        self.manifest.stored_version = FORMAT_VERSION
        write_atomically(self.path / MANIFEST, self.manifest.model_dump_json().encode())

    def write(self, job: JobRecord, seeds: range, values: Values, origin: dict[str, str]) -> None:
        attributes = {
            "format_version": FORMAT_VERSION,
            "experiment": self.manifest.of_one(job).model_dump_json(),
            "inputs": job.inputs,
            "dtype": self.manifest.dtype,
            "engine": self._asked.engine,
            **origin,
        }
        number = self._numbers[job.key]
        ChunkFile.write(self.path, number, seeds, self.manifest.recorded, values, attributes)

    def dataset(self) -> xr.Dataset:
        """The agents and seeds that this run asked for, which may be fewer than are stored."""
        shown = self.manifest.model_copy(
            update={"seeds": self._asked.seeds, "caveats": self._asked.caveats}
        )
        return stored_dataset(self.path, shown)


def _lock(path: Path, stack: contextlib.ExitStack) -> None:
    try:
        # A marker file in place of a lock would outlive a run that was killed.
        stack.enter_context(filelock.FileLock(path / ".lock", timeout=0, fallback_to_soft=False))
    except filelock.Timeout:
        raise StoreError(
            f"another run is writing to {path}: wait for it, or use another directory"
        ) from None
    except OSError as error:
        if error.errno not in (errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP):
            raise
        raise StoreError(
            f"the file system that holds {path} does not support locks ({error.strerror}), which keep "
            "two runs from writing at once: use a directory on another one, or mount it with locks"
        ) from error
