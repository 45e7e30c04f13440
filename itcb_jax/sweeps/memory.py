"""The results of a sweep that is kept in memory."""

import numpy as np
import xarray as xr

from itcb_jax.sweeps.chunk import Chunk
from itcb_jax.sweeps.holdings import Piece
from itcb_jax.sweeps.manifest import Manifest
from itcb_jax.sweeps.plan import Plan
from itcb_jax.sweeps.results import cells_of, dataset, shape_of
from itcb_jax.sweeps.tasks import Task


class MemoryResults:
    """Has the interface of a :class:`Store`, but keeps nothing."""

    def __init__(self, plan: Plan, manifest: Manifest) -> None:
        self._manifest, everything = manifest, [Piece(range(plan.seeds))]
        self.tasks = [Task(plan.jobs[record.key], record, everything) for record in manifest.jobs]
        self._arrays = {
            name: np.empty(shape_of(manifest), manifest.dtype) for name in manifest.quantities
        }

    def begin(self) -> None:
        """There is nothing to record."""

    def write(self, chunk: Chunk) -> None:
        cells, count = cells_of(self._manifest, chunk.record), len(chunk.job.recorded)
        for name, values in chunk.values.items() if chunk.is_done else ():
            rows = self._arrays[name][*cells, chunk.seeds.start : chunk.seeds.stop]
            rows[..., :count] = values
            rows[..., count:] = np.nan  # Only a longer run on the grid reaches these.

    def finish(self) -> xr.Dataset:
        return dataset(self._manifest, self._arrays)
