"""The work that a job has left, and its cutting into chunks."""

import dataclasses
import itertools
from collections.abc import Iterator

from itcb_jax.sweeps import resources
from itcb_jax.sweeps.chunk import Chunk
from itcb_jax.sweeps.description import describe
from itcb_jax.sweeps.holdings import Piece
from itcb_jax.sweeps.job import Job
from itcb_jax.sweeps.manifest import UNKNOWN_CODE, JobRecord
from itcb_jax.sweeps.plan import Plan
from itcb_jax.sweeps.state_files import ARRAY_BYTES


@dataclasses.dataclass
class Task:
    job: Job
    record: JobRecord
    pieces: list[Piece]
    keeps_state: bool = False

    @property
    def computed(self) -> list[Piece]:
        """The pieces that are not just copied."""
        return [piece for piece in self.pieces if not piece.source or piece.source.state]

    @property
    def seed_periods(self) -> int:
        end = int(self.job.recorded[-1])
        return sum(len(seeds) * (end - (x.period if x else 0)) for seeds, x in self.pieces)

    def state_bytes(self) -> int:
        """At most, on disk."""
        runs = [run for piece in self.computed for run in self.record.runs_of(piece.seeds)]
        files = sum(len(seeds) // lanes + 2 for seeds, lanes in runs)
        header = ARRAY_BYTES * len(self.job.state_shapes)
        return sum(len(seeds) for seeds, _ in runs) * self.job.state_bytes + files * header

    def fit_widths(self, plan: Plan, lanes: int | None, workers: int) -> None:
        """Seeds keep a store's width, so that growing changes no bit, unless it does not suit."""
        for piece in self.pieces:
            for seeds, width in piece.source.record.runs_of(piece.seeds) if piece.source else ():
                self.record.set_width(seeds, width)
        usual = lanes or resources.lanes_for(self.job, plan.seeds)
        is_blank = self.pieces == [Piece(range(plan.seeds))]
        for seeds, width in [run for x in self.computed for run in self.record.runs_of(x.seeds)]:
            is_too_wide = width > usual and not resources.fits(self.job, width, workers)
            if lanes or is_blank or is_too_wide:
                self.record.set_width(seeds, usual)

    def chunks(self, plan: Plan, workers: int) -> Iterator[Chunk]:
        job, keeps, end = self.job, self.keeps_state, int(self.job.recorded[-1])
        for piece in self.pieces:
            for seeds, lanes in self.record.runs_of(piece.seeds):
                source, stride = piece.source, resources.first_stride(job, lanes)
                if keeps or (source and source.state):
                    stride = stride or end
                is_copy = source and not source.state
                parts = resources.chunks(
                    plan, job, seeds, lanes, workers, bool(stride and not is_copy)
                )
                for part in [seeds] if is_copy else parts:
                    chunk = Chunk(job, self.record, part, lanes, stride, keeps)
                    if source:
                        chunk.resume(source.start(part, job.recorded, plan.quantities))
                    yield chunk


def chunks_in_turn(plan: Plan, tasks: list[Task], workers: int) -> Iterator[Chunk]:
    """One chunk of each job in turn: agents compile side by side, and advance together."""
    waiting = [task.chunks(plan, workers) for task in tasks]
    while waiting:
        rounds, waiting = waiting, []
        for chunks in rounds:
            for chunk in itertools.islice(chunks, 1):
                waiting.append(chunks)
                yield chunk


def allot_states(tasks: list[Task], budget: int) -> int:
    """Keep the states of the jobs that could go on, the smallest first. Returns their bytes."""
    able = [task for task in tasks if budget and task.computed and _can_go_on(task.job)]
    used = 0
    for size, task in sorted(((x.state_bytes(), x) for x in able), key=lambda pair: pair[0]):
        task.keeps_state = used + size <= budget
        used += size * task.keeps_state
    return used


def _can_go_on(job: Job) -> bool:
    """Whether a longer run with the same arguments is known to start as this one does."""
    assert job.unresolved is not None
    agent, periods = job.unresolved.agent, job.unresolved.periods
    own, other = (describe(agent.resolved(length)) for length in (periods, periods - 1 or 2))
    return own == other and not job.reads_periods and job.code != UNKNOWN_CODE
