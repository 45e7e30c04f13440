"""A directory of finished chunks, which one run at a time may extend."""

import contextlib
import errno
import warnings
from pathlib import Path

import filelock
import xarray as xr

from itcb_jax.sweeps.chunk import Chunk
from itcb_jax.sweeps.chunk_files import FOLDER, ChunkFile, StoreError
from itcb_jax.sweeps.files import PARTIAL
from itcb_jax.sweeps.growth import Growth, GrowthWarning
from itcb_jax.sweeps.load import is_complete, stored_dataset
from itcb_jax.sweeps.manifest import FORMAT_VERSION, Manifest
from itcb_jax.sweeps.plan import Plan
from itcb_jax.sweeps.stages import Stages
from itcb_jax.sweeps.state_keeper import StateKeeper


class Store:
    def __init__(
        self,
        path: Path,
        plan: Plan,
        asked: Manifest,
        state_bytes: int | None,
        stack: contextlib.ExitStack,
    ) -> None:
        # Another experiment is refused before even the lock is created.
        stages = Stages.read(path)
        growth = Growth.of(path, stages, plan, asked)
        (path / FOLDER).mkdir(parents=True, exist_ok=True)
        _lock(path, stack)
        if (latest := Stages.read(path)) != stages:
            growth = Growth.of(path, latest, plan, asked)
        for partial in path.glob(f"*/job*{PARTIAL}"):
            partial.unlink()
        growth.plan_work(mends=True)
        self._growth, self._state_bytes, self.tasks = growth, state_bytes, growth.tasks

    def begin(self) -> None:
        """Record what is about to be written. A store that gains nothing stays as it is."""
        growth = self._growth
        for notice in growth.notices:
            warnings.warn(notice, GrowthWarning, stacklevel=5)
        is_bound_new = self._state_bytes not in (None, growth.stages.state_bytes)
        self._states = StateKeeper(growth, self._state_bytes)
        if growth.is_view and not is_bound_new:
            return
        widths = {task.record.run: task.record.lanes for task in self.tasks}
        for manifest in *growth.stages.all, growth.asked:
            for job in manifest.jobs:
                job.lanes = widths.get(job.run, job.lanes)
        growth.stages.write(growth.path)
        self._states.make_room()

    def write(self, chunk: Chunk) -> None:
        """Called after every stretch."""
        self._states.save(chunk)
        if not chunk.is_done:
            return
        growth, record = self._growth, chunk.record
        attributes = {
            "format_version": FORMAT_VERSION,
            "experiment": growth.asked.of_one(record).model_dump_json(),
            "inputs": record.inputs,
            "dtype": growth.asked.dtype,
            "engine": chunk.job.engine,
            **chunk.origin,
        }
        ChunkFile.write(
            growth.path, record.run, chunk.seeds, chunk.job.recorded, chunk.values, attributes
        )
        self._states.drop_superseded(chunk)

    def finish(self) -> xr.Dataset:
        """Show the grown stage, and give what was asked for, which may be less than is stored."""
        growth, stages = self._growth, self._growth.stages
        # A view publishes only a run that was killed after its last chunk.
        is_ready = not growth.is_view or is_complete(growth.path, stages.all[growth.stage])
        if stages.pending == growth.stage and is_ready:
            stages.shown, stages.pending = growth.stage, None
            stages.write(growth.path)
        if not growth.is_view:
            self._states.finish()
        results = stored_dataset(growth.path, growth.asked)
        return results.assign_attrs(stage=growth.stage, stages=len(stages.all))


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
