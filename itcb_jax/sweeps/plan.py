"""A sweep's arguments, checked and spread into jobs: one for each agent and point of the grid."""

import contextlib
import dataclasses
import functools
import inspect
import itertools
import numbers
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import jax
import numpy as np

from itcb_jax.agents.base import Agent
from itcb_jax.engine.selection import EngineChoice, chosen_engine
from itcb_jax.engine.tracing import new_edition
from itcb_jax.numerics import checks
from itcb_jax.numerics.struct import Struct
from itcb_jax.protocols import UnsupportedError
from itcb_jax.simulation.precision import PrecisionChoice, explaining_float64, is_double
from itcb_jax.simulation.preparation import checked_run, setup_of
from itcb_jax.simulation.recording import recorded_periods
from itcb_jax.simulation.registry import RESERVED, Record
from itcb_jax.sweeps.job import FLAGS, Job
from itcb_jax.sweeps.manifest import Point

MOST_JOBS = 100_000
# The analysis functions add these to a result's dimensions, so no axis may have one's name.
_STATISTICS = "mean low high standard_error seeds slope p_value pair first second quantile".split()
Grid = dict[str, list[Any]]


@dataclasses.dataclass(frozen=True)
class Varied:
    """Something built anew, by ``build(**values)``, for each value of some axes of the grid."""

    axes: tuple[str, ...]
    build: Any

    @classmethod
    def of(cls, given: Any, grid: Grid) -> "Varied":
        if isinstance(given, Varied):
            return given
        if isinstance(given, Struct) or not callable(given) or not grid:
            return cls((), lambda: given)
        parameters = inspect.signature(given).parameters
        for name, parameter in parameters.items():
            is_needed = (
                parameter.default is parameter.empty and parameter.kind != parameter.VAR_KEYWORD
            )
            if is_needed and name not in grid:
                raise ValueError(
                    f"a function takes {name!r}, but the grid's axes are {', '.join(grid)}"
                )
        takes_all = any(
            parameter.kind == parameter.VAR_KEYWORD for parameter in parameters.values()
        )
        return cls(tuple(axis for axis in grid if takes_all or axis in parameters), given)

    def at(self, values: dict[str, Any]) -> Any:
        return self.build(**{axis: values[axis] for axis in self.axes})


@dataclasses.dataclass
class Plan:
    jobs: dict[tuple[str, Point], Job]
    caveats: dict[str, list[str]]
    """For each agent, in order."""
    grid: Grid
    recorded: np.ndarray
    seeds: int
    is_engine_chosen: bool
    is_recorded_chosen: bool
    shared_axes: frozenset[str]
    """Those that the prior, the world or the number of periods takes."""
    source: dict[str, Any] | None = None
    """The experiment file's contents, if there was one."""

    @property
    def first(self) -> Job:
        return next(iter(self.jobs.values()))

    @property
    def quantities(self) -> list[str]:
        return sorted(name for name in self.first.kernel().program.outputs if name not in FLAGS)

    def prior_by_labels(self) -> Varied:
        """The prior as it was given, as a function of the labels that results have."""
        places = {axis: labels(values) for axis, values in self.grid.items()}
        priors = {}
        for (_, point), job in self.jobs.items():
            at = zip(self.grid, point, strict=True)
            shared = (places[axis][index or 0] for axis, index in at if axis in self.shared_axes)
            priors[tuple(shared)] = job.given["prior"]
        axes = tuple(axis for axis in self.grid if axis in self.shared_axes)
        return Varied(axes, lambda **point: priors[tuple(point.values())])

    def recording(self, recorded: np.ndarray) -> "Plan":
        """The same, at other periods."""
        jobs = {key: job.recording(recorded) for key, job in self.jobs.items()}
        return dataclasses.replace(self, jobs=jobs, recorded=recorded)


def plan_sweep(
    prior: Any,
    agents: Any,
    periods: int | None,
    seeds: int,
    seed: int = 0,
    world: Any = None,
    record: Record = None,
    at: Any = None,
    grid: Mapping[str, Sequence[Any]] | None = None,
    engine: EngineChoice = "auto",
    precision: PrecisionChoice = "auto",
) -> Plan:
    axes = _checked_grid({} if grid is None else grid)
    seeds, seed = checks.count("seeds", seeds), checks.count("seed", seed, 0, 2**64 - 1)
    if "periods" in axes and periods is not None:
        raise ValueError("periods is an axis of the grid, so leave the argument out")
    lengths = [checks.count("periods", length) for length in axes.get("periods", [periods])]
    recorded = recorded_periods(max(lengths), at)
    recorded = np.union1d(recorded, lengths) if "periods" in axes else recorded
    priors, worlds = Varied.of(prior, axes), Varied.of(world, axes)
    varied = {name: Varied.of(agent, axes) for name, agent in _named(agents).items()}
    shared = {"periods", *priors.axes, *worlds.axes}
    if unused := set(axes) - shared.union(*(agent.axes for agent in varied.values())):
        raise ValueError(
            f"grid: nothing takes {min(unused)!r}. Give the prior, the world or an agent as a function of it"
        )

    runs, titles, built = {}, {}, {}
    for name, agent in varied.items():
        for point, values in _points(axes, shared.union(agent.axes)):
            problem = tuple(
                index for axis, index in zip(axes, point, strict=True) if axis in shared
            )
            if problem not in built:
                built[problem] = priors.at(values), worlds.at(values)
            believed, true = built[problem]
            length = values.get("periods", lengths[0])
            place = "".join(f", {axis} = {value!r}" for axis, value in values.items())
            titles[name, point] = f"agent {name!r}{place}"
            with _naming(titles[name, point]):
                runs[name, point] = checked_run(believed, agent.at(values), length, true, record)

    plan = Plan(
        jobs={},
        caveats={name: [] for name in varied},
        grid=axes,
        recorded=recorded,
        seeds=seeds,
        is_engine_chosen=engine != "auto",
        is_recorded_chosen=at is not None,
        shared_axes=frozenset(shared & axes.keys()),
    )
    double = is_double(precision, runs.values())
    job_of = functools.partial(
        Job, root_seed=seed, double=double, engine=chosen_engine(engine), edition=new_edition()
    )
    with explaining_float64(double), jax.enable_x64(double):
        for (name, point), run in runs.items():
            # Periods past the end repeat it, so that every length shares one compiled program.
            setup, caveats = setup_of(run, np.minimum(recorded, run.periods))
            label = titles[name, point]
            plan.jobs[name, point] = job = job_of(label, setup, unresolved=run)
            plan.caveats[name] += [caveat for caveat in caveats if caveat not in plan.caveats[name]]
            with _naming(label):
                names = job.kernel().program.outputs.keys() - FLAGS
            if odd := names.symmetric_difference(plan.quantities):
                raise ValueError(
                    f"record: {label} and {plan.first.label} must record the same quantities, but "
                    f"only one of them gives {min(odd)!r}: run them in separate sweeps"
                )
    if clash := set(axes) & set(plan.quantities):
        raise ValueError(f"grid: {min(clash)!r} names a recorded quantity too: rename the axis")
    return plan


@contextlib.contextmanager
def _naming(label: str) -> Iterator[None]:
    try:
        yield
    except UnsupportedError as error:
        raise UnsupportedError(f"{label} cannot run: {error}") from None


def _named(agents: Any) -> Mapping[str, Any]:
    if isinstance(agents, Agent):
        return {type(agents).__name__: agents}
    if not isinstance(agents, Mapping) or not agents:
        raise ValueError(
            f'agents must be a dict such as {{"ts": itcb.thompson()}}, not {agents!r:.60}'
        )
    for name in agents:
        if not (isinstance(name, str) and name.strip() and name.isprintable()):
            raise ValueError(f"agents: each name must be one line of text, not {name!r}")
    return agents


def _checked_grid(grid: Any) -> Grid:
    if not isinstance(grid, Mapping):
        raise ValueError(
            f'grid must be a dict such as {{"noise_std": [0.1, 1.0]}}, not {grid!r:.60}'
        )
    axes = {}
    for axis, given in grid.items():
        if not isinstance(axis, str) or axis in RESERVED:
            raise ValueError(
                f"grid: an axis needs a name, other than {', '.join(RESERVED)}, not {axis!r}"
            )
        if axis in _STATISTICS:
            raise ValueError(
                f"grid: {axis!r} names a statistic: call the axis {'prior_' + axis!r}, say"
            )
        values = given.tolist() if isinstance(given, np.ndarray | jax.Array) else given
        if not isinstance(values, list | tuple | range) or not values:
            raise ValueError(
                f"grid: {axis!r} must be a non-empty list of values, not {given!r:.60}"
            )
        checks.count(f"grid: the length of {axis!r}", len(values), most=MOST_JOBS)
        axes[axis] = [value.item() if isinstance(value, np.generic) else value for value in values]
        if len(set(labels(axes[axis]))) < len(values):
            raise ValueError(f"grid: {axis!r} lists a value twice")
    checks.count(
        "the number of points in the grid",
        np.prod([float(len(v)) for v in axes.values()]),
        most=MOST_JOBS,
    )
    return axes


def labels(values: list[Any]) -> list[Any]:
    """An axis's coordinates: its numbers if they all are numbers, and otherwise text."""
    if all(isinstance(value, numbers.Real) for value in values):
        return values
    return [_text(value) for value in values]


def _text(value: Any) -> str:
    if isinstance(value, np.ndarray | jax.Array):
        return str(value.tolist())
    return getattr(value, "__name__", None) or str(value)


def _points(grid: Grid, used: set[str]) -> Iterator[tuple[Point, dict[str, Any]]]:
    for point in itertools.product(
        *(range(len(grid[axis])) if axis in used else [None] for axis in grid)
    ):
        yield (
            point,
            {axis: grid[axis][i] for axis, i in zip(grid, point, strict=True) if i is not None},
        )
