"""How long a job takes for one seed's period."""

from itcb_jax.numerics.target import default_device
from itcb_jax.sweeps import resources
from itcb_jax.sweeps.chunk import Chunk
from itcb_jax.sweeps.computing import compute
from itcb_jax.sweeps.description import record_of
from itcb_jax.sweeps.holdings import Piece
from itcb_jax.sweeps.job import Job
from itcb_jax.sweeps.tasks import Task

_ENOUGH_SECONDS = 0.05
_MOST_REPEATS = 5


def seconds_a_period(job: Job, seeds: int) -> float:
    """The least over a few runs of a sweep's first tile, on one core or device, once compiled."""
    lanes = resources.lanes_for(job, seeds)
    record = record_of((job.label, ()), job, {})
    stride = Task(job, record, []).first_stride(Piece(range(lanes)), lanes)
    stretch = Chunk(job, record, range(lanes), lanes, stride).stretch()
    periods = job.recorded[-1] if stretch is None else stretch.stops[-1]
    times: list[float] = []
    while sum(times) < _ENOUGH_SECONDS and len(times) < _MOST_REPEATS:
        times.append(compute(job, range(lanes), lanes, default_device(), None, stretch).seconds)
    return min(times) / (lanes * int(periods))
