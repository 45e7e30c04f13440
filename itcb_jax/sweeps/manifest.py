"""The description of a sweep that its results carry, and that identifies a store."""

import dataclasses
import functools
import hashlib
import importlib.metadata
import platform
import re
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np
import pydantic
from jax.extend.core import Literal

from itcb_jax.numerics.struct import Struct
from itcb_jax.sweeps.job import Job
from itcb_jax.sweeps.plan import Plan, Point, labels

FORMAT_VERSION = 1
_LISTED_ENTRIES = 64


class JobRecord(pydantic.BaseModel):
    agent: str
    point: Point
    periods: int
    settings: dict[str, Any]
    """The prior, world, agent and recorders. Large arrays appear as their shape and hash."""
    inputs: str
    """A hash of all the settings."""
    code: str | None = None
    """If users' own code takes part, a hash of the traced program, valid for ``versions``."""
    versions: dict[str, str]
    lanes: list[tuple[int, int]] = []
    """(stop, width): the seeds below each stop, and from the last, run in tiles of that width."""

    def width_of(self, seed: int) -> int:
        return next((width for stop, width in self.lanes if seed < stop), self.lanes[-1][1])


class Manifest(pydantic.BaseModel):
    format_version: int = FORMAT_VERSION
    seeds: int
    seed: int
    dtype: str
    recorded: list[int]
    quantities: list[str]
    grid: dict[str, list[bool | int | float | str]]
    caveats: dict[str, list[str]]
    """For each agent, in order, why its guarantee does not hold."""
    jobs: list[JobRecord]
    source: dict[str, Any] | None = None

    model_config = pydantic.ConfigDict(ser_json_inf_nan="constants")


@functools.cache
def versions() -> dict[str, str]:
    from itcb_jax import __version__

    libraries = {name: importlib.metadata.version(name) for name in ("jax", "jaxlib", "numpy")}
    return {"itcb_jax": __version__, **libraries, "python": platform.python_version()}


def manifest_of(plan: Plan, with_code: bool) -> Manifest:
    software = versions()
    return Manifest(
        seeds=plan.seeds,
        seed=plan.first.root_seed,
        dtype="float64" if plan.first.double else "float32",
        recorded=plan.recorded.tolist(),
        quantities=plan.quantities,
        grid={axis: labels(values) for axis, values in plan.grid.items()},
        caveats=plan.caveats,
        jobs=[_record(*key, job, software, with_code) for key, job in plan.jobs.items()],
        source=plan.source,
    )


def _record(
    agent: str, point: Point, job: Job, software: dict[str, str], with_code: bool
) -> JobRecord:
    settings = {
        part: describe(getattr(job.setup, part))
        for part in ("prior", "world", "agent", "recorders")
    }
    text, code = repr(settings), None
    if with_code and has_users_code(settings):
        closed = job.kernel().program.jaxpr
        constants = [describe(x) for x in _constants(closed)]
        code = _digest(re.sub(r"0x[0-9a-f]+", "", str(closed.jaxpr)) + repr(constants))
    return JobRecord(
        agent=agent,
        point=point,
        periods=int(job.setup.periods),
        settings=settings,
        inputs=_digest(text),
        code=code,
        versions=software,
    )


def has_users_code(settings: Any) -> bool:
    return bool(re.search(r"'(type|function)': '(?!itcb_jax\.)", repr(settings)))


def _constants(program: Any) -> Iterator[Any]:
    """The arrays that a jaxpr, or any inside it, closes over. Its text leaves them out."""
    yield from getattr(program, "consts", ())
    for equation in program.eqns:
        yield from (x.val for x in equation.invars if isinstance(x, Literal) and np.ndim(x.val))
        for inner in jax.tree.leaves(list(equation.params.values())):
            if hasattr(inner, "eqns"):
                yield from _constants(inner)


def _digest(content: Any) -> str:
    digest = hashlib.sha256(content.encode() if isinstance(content, str) else content)
    return digest.hexdigest()[:32]


def _name(thing: Any) -> str:
    """A class or function's name. Ours leave out their module, which may move."""
    module, name = (
        getattr(thing, "__module__", ""),
        getattr(thing, "__qualname__", type(thing).__qualname__),
    )
    return f"itcb_jax.{name}" if module.startswith("itcb_jax.") else name


def describe(value: Any) -> Any:
    """A value as JSON data."""
    if isinstance(value, Struct) or (
        dataclasses.is_dataclass(value) and not isinstance(value, type)
    ):
        fields = dataclasses.fields(value)  # type: ignore[arg-type]
        return {"type": _name(type(value))} | {
            field.name: describe(getattr(value, field.name))
            for field in fields
            if "derived" not in field.metadata
        }
    if isinstance(value, dict):
        return {str(key): describe(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [describe(item) for item in value]
    if value is None or isinstance(value, str | bool | int):
        return value
    if callable(value):
        return {
            "function": _name(getattr(value, "func", value)),
            "arguments": describe(getattr(value, "args", ())),
        }
    if isinstance(value, jax.Array) and jax.dtypes.issubdtype(value.dtype, jax.dtypes.prng_key):
        value = jax.random.key_data(value)
    array = np.asarray(value)
    if array.dtype == object:
        return {"type": _name(type(value))}
    if array.size <= _LISTED_ENTRIES and np.isfinite(array).all():
        return array.tolist()
    return {"shape": list(array.shape), "sha256": _digest(np.ascontiguousarray(array))}
