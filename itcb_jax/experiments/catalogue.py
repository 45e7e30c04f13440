"""What an experiment's ``kind`` may name, and the experiments that ship with the package."""

import functools
import importlib.util
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Any

import itcb_jax
from itcb_jax import worlds
from itcb_jax.agents.base import Agent
from itcb_jax.experiments.schema import ExperimentError, suggestion
from itcb_jax.numerics.struct import Struct
from itcb_jax.protocols import Belief, World

BUNDLED = Path(__file__).with_name("bundled")
Kinds = dict[str, Callable[..., Any]]
_SECTIONS: list[tuple[str, type]] = [
    ("Agents", Agent),
    ("Models", Belief),
    ("Worlds", World),
    ("Parts of models", Struct),
]


@functools.cache
def kinds() -> dict[str, Kinds]:
    """The public constructors, sorted into sections by what they return."""
    sections: dict[str, Kinds] = {"Models": {}, "Worlds": {}, "Agents": {}, "Parts of models": {}}
    sections["Worlds"] = {name: getattr(worlds, name) for name in worlds.__all__} | {
        "flatten": itcb_jax.flatten
    }
    for name in dir(itcb_jax):
        if importlib.util.find_spec(f"itcb_jax.{name}"):
            continue  # A subpackage, which may be slow to import.
        function = getattr(itcb_jax, name)
        made = inspect.isfunction(function) and function.__annotations__.get("return")
        if isinstance(made, type) and issubclass(made, Struct):
            section = next(title for title, base in _SECTIONS if issubclass(made, base))
            sections[section][name] = function
    return sections


def bundled() -> dict[str, Path]:
    return {path.stem: path for path in sorted(BUNDLED.iterdir())}


def experiment_files(name: str | Path) -> list[Path]:
    """The file, the folder's files, or the bundled experiment that ``name`` means."""
    for path in Path(name), bundled().get(str(name)):
        if path and (
            files := sorted(path.glob("*.toml"))
            if path.is_dir()
            else list(filter(Path.is_file, [path]))
        ):
            return files
    known = [*bundled(), *(path.name for path in Path().glob("*.toml"))]
    raise ExperimentError(
        f"{name} is neither an experiment file nor a bundled one: {suggestion(name, known)}"
    )
