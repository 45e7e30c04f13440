"""What can be measured. A task is plain data, so any Python environment can be sent one."""

from dataclasses import dataclass, replace
from pathlib import Path

from benchmarks.problems import Problem

CHECKOUT = Path(__file__).resolve().parents[1]


@dataclass(frozen=True, kw_only=True)
class Task:
    by: str = "sweep"
    """Whose code: sweep, simulate or itcb (ours), release (0.1), numba, jax, scipy, or a library."""
    all_cores: bool = False
    double: bool = False
    on_host: bool = False
    """Whether to use the CPU even if there is an accelerator."""
    shares: str | None = None
    """Neighbouring tasks with the same name here share a process. None gets a fresh one."""


@dataclass(frozen=True)
class Run(Task):
    problem: Problem
    periods: int
    seeds: int = 1
    agent: str = "thompson"
    record: tuple[str, ...] = ("regret",)
    scale: float | None = None
    """A UCB's bonus scale."""
    seconds: float = 0.1
    """Warm calls get more seeds until they last this long."""
    stored: bool = False

    def rival(self, by: str) -> "Run":
        """The same problem, agent and periods for a baseline, which finds its own count of seeds."""
        shares = by if by == "numba" else None
        return replace(
            self, by=by, seeds=1, seconds=self.seconds or 0.1, double=False, shares=shares
        )


@dataclass(frozen=True)
class Formula(Task):
    """An information formula on `count` inputs of `size` entries, or after `count` observations."""

    name: str
    count: int
    size: int


@dataclass(frozen=True)
class Command(Task):
    """A process, from Python's arguments. `cached` fills the cache first; otherwise it is empty."""

    arguments: tuple[str, ...]
    cached: bool = False
    repeats: int = 3
    experiment: str = ""
    """The text of a file experiment.toml in its folder."""
