"""Some seeds of one job on their way to its last period, in one call or in timed stretches."""

import dataclasses
from typing import NamedTuple

import numpy as np

from itcb_jax.sweeps.computing import Outputs, Stretch
from itcb_jax.sweeps.job import Job
from itcb_jax.sweeps.manifest import JobRecord, Values

_FASTEST_GROWTH = 16
# Taking a state up again costs about two periods, which a stretch must repay.
_FEWEST_PERIODS = 128
_MOST_SECONDS = 8.0


class Start(NamedTuple):
    """How far some seeds had come before this sweep."""

    period: int
    values: Values
    state: Values
    origin: dict[str, str]


class Outcome(NamedTuple):
    outputs: Outputs
    origin: dict[str, str]
    """The device and software that computed them."""


@dataclasses.dataclass(eq=False)
class Chunk:
    job: Job
    record: JobRecord
    seeds: range
    lanes: int
    stride: int | None
    """The periods in the next stretch. None runs the whole in a program that holds no state."""
    keeps_state: bool = False

    period: int = 0
    state: Values = dataclasses.field(default_factory=dict)
    origin: dict[str, str] = dataclasses.field(default_factory=dict)
    _parts: list[Values] = dataclasses.field(default_factory=list)

    def resume(self, start: Start) -> None:
        self.period, values, self.state, self.origin = start
        self._parts = [values]

    @property
    def is_done(self) -> bool:
        return self.period >= self.job.recorded[-1]

    @property
    def values(self) -> Values:
        """At the recorded periods so far."""
        names = self._parts[0]
        return {x: np.concatenate([part[x] for part in self._parts], axis=1) for x in names}

    def stretch(self) -> Stretch | None:
        """What to run next."""
        if self.stride is None:
            return None
        recorded = self.job.recorded
        until = min(self.period + self.stride, int(recorded[-1]))
        passed = recorded[slice(*recorded.searchsorted([self.period + 1, until]))]
        stops = np.concatenate([passed[: self.job.slots], [until]])[: self.job.slots]
        return Stretch(stops, self.state, self.keeps_state or stops[-1] < recorded[-1])

    def take(self, outcome: Outcome, wanted_seconds: float) -> None:
        """Move on by what :meth:`stretch` gave, and size the next one from its time."""
        (values, self.state, seconds), self.origin = outcome
        before, recorded = self.period, self.job.recorded
        self.period = int(recorded[-1] if (run := self.stretch()) is None else run.stops[-1])
        count = np.diff(recorded.searchsorted([before, self.period], side="right")).item()
        self._parts.append({name: x[:, :count] for name, x in values.items()})
        gained = self.period - before
        wanted = max(wanted_seconds, min(seconds * _FEWEST_PERIODS / gained, _MOST_SECONDS))
        self.stride = max(1, int(gained * wanted / max(seconds, wanted / _FASTEST_GROWTH)))
