"""Decides which states a store saves, and when each is deleted."""

import collections
import functools
import itertools
import time
import weakref

from itcb_jax.sweeps.chunk import Chunk
from itcb_jax.sweeps.chunk_files import ChunkFile, gaps, lacking, overlap
from itcb_jax.sweeps.growth import Growth
from itcb_jax.sweeps.state_files import StateFile, software_tag
from itcb_jax.sweeps.tasks import allot_states

# With the stretch that is under way, a kill loses no more than a minute.
SAVE_SECONDS = 45.0


class StateKeeper:
    """A finished run's state counts against the store's bound. One saved in mid-run does not."""

    def __init__(self, growth: Growth, state_bytes: int | None) -> None:
        if state_bytes is not None:
            growth.stages.state_bytes = state_bytes
        self.budget = growth.stages.state_bytes
        self.allotted = allot_states(growth.tasks, self.budget)
        self._growth, self._software = growth, software_tag(growth.plan.first.engine)
        self._saved_at = weakref.WeakKeyDictionary[Chunk, float]()
        self._finished = collections.defaultdict[int, list[range]](list)
        self._sources = {
            task.record.run: {x.state for _, x in task.pieces if x and x.state}
            for task in growth.tasks
        }
        # Several jobs go on from one state if they differ only in length.
        self._readers = collections.Counter(itertools.chain(*self._sources.values()))

    def make_room(self) -> None:
        """Delete what nothing can go on from, and then what the new states leave no room for."""
        chunks, ends = ChunkFile.all_in(self._growth.path), self._ends
        for file in StateFile.all_in(self._growth.path):
            is_finished = not lacking(chunks.get(file.run, []), file.seeds)
            # A kill between two writes leaves a last state without values, or an outrun one.
            is_left_over = is_finished != (file.period == ends[file.run])
            if file.software != self._software or (is_left_over and not self._readers[file]):
                file.path.unlink()
        self._trim(self.allotted)

    def finish(self) -> None:
        self._readers.clear()
        self._trim(0)

    def _trim(self, reserved: int) -> None:
        """The oldest go first."""
        files = [
            (file.path.stat(), file.path)
            for file in StateFile.all_in(self._growth.path)
            if file.period == self._ends[file.run] and not self._readers[file]
        ]
        for status, path in sorted(files, key=lambda pair: -pair[0].st_mtime_ns):
            if (reserved := reserved + status.st_size) > self.budget:
                path.unlink()

    def save(self, chunk: Chunk) -> None:
        if chunk.is_done:
            if chunk.keeps_state and chunk.state:
                self._write(chunk)
            return
        now = time.monotonic()
        if now - self._saved_at.setdefault(chunk, now) >= SAVE_SECONDS:
            self._saved_at[chunk], saved = now, self._write(chunk)
            sources = self._sources[chunk.record.run]
            outrun = {x for x in sources if x.run == saved.run and _includes(saved.seeds, x.seeds)}
            self._delete(chunk, outrun)
            sources.add(saved)
            self._readers[saved] += 1

    def drop_superseded(self, chunk: Chunk) -> None:
        """Call it once the chunk's values are stored."""
        run = chunk.record.run
        finished = self._finished[run]
        finished.append(chunk.seeds)
        touched = [
            file
            for file in self._sources[run]
            if overlap(file.seeds, chunk.seeds)
            and (file.run == run or (chunk.keeps_state and file.period == self._ends[file.run]))
        ]
        self._delete(chunk, {file for file in touched if not gaps(finished, file.seeds)})

    def _write(self, chunk: Chunk) -> StateFile:
        place = self._growth.path, chunk.record.run, chunk.seeds, chunk.period, self._software
        values = {} if chunk.is_done else chunk.values
        return StateFile.write(*place, state=chunk.state, values=values)

    def _delete(self, chunk: Chunk, files: set[StateFile]) -> None:
        self._sources[chunk.record.run] -= files
        for file in files:
            self._readers[file] -= 1
            if not self._readers[file]:
                file.path.unlink(missing_ok=True)

    @functools.cached_property
    def _ends(self) -> dict[int, int]:
        stages = self._growth.stages.all
        ends = {job.run: stage.recorded_by(job)[-1] for stage in stages for job in stage.jobs}
        return collections.defaultdict(int, ends)


def _includes(outer: range, inner: range) -> bool:
    return overlap(outer, inner) == inner
