"""Turns a file's tables into priors, worlds, agents and recorders."""

import functools
import inspect
import re
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

import pydantic

from itcb_jax.experiments import catalogue, modules
from itcb_jax.experiments.arrays import SUFFIXES, ArrayFile
from itcb_jax.experiments.schema import (
    STRICT,
    ExperimentError,
    Table,
    dotted,
    suggestion,
    validated,
)


@functools.lru_cache
def _settings(function: Callable[..., Any]) -> type[pydantic.BaseModel]:
    """The keys that a function takes. It checks their values itself, as it does in Python."""
    parameters = inspect.signature(function).parameters.values()
    fields: dict[str, Any] = {
        f"setting{number}": (
            Any,
            pydantic.Field(... if x.default is x.empty else None, alias=x.name),
        )
        for number, x in enumerate(parameters)
        if x.kind not in (x.VAR_POSITIONAL, x.VAR_KEYWORD)
    }
    takes_all = any(x.kind == x.VAR_KEYWORD for x in parameters)
    return pydantic.create_model("Settings", __config__=None if takes_all else STRICT, **fields)


def _takes_text(parameter: inspect.Parameter) -> bool:
    """Whether "notes.txt" is meant as itself, and not as the array in that file."""
    annotation = parameter.annotation
    written = annotation if isinstance(annotation, str) else inspect.formatannotation(annotation)
    return bool(re.fullmatch(r"(Optional\[)?(str|[\w.]*Path|None| \| )+\]?", written))


class Builder:
    """Files and modules are looked for in ``folder``, and read once."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._arrays: dict[tuple[str, bool, bool], Any] = {}
        self._modules: dict[str, ModuleType] = {}

    def build(self, table: Table, place: str, **defaults: Any) -> Any:
        """Call the table's ``kind`` with its other keys."""
        function = self._function(table, place)
        settings = {key: value for key, value in table.items() if key != "kind"}
        validated(_settings(function), defaults | settings, place)
        parameters = inspect.signature(function).parameters
        texts = {name for name, parameter in parameters.items() if _takes_text(parameter)}
        arguments = {
            key: value
            if key in texts and isinstance(value, str)
            else self._value(value, dotted(place, key))
            for key, value in settings.items()
        }
        if settings.get("horizon") == "none":  # TOML has no null.
            arguments["horizon"] = None
        for name, parameter in parameters.items():
            is_number = parameter.annotation in (int, float, "int", "float")
            if is_number and isinstance(given := arguments.get(name), str):
                raise ExperimentError(
                    f"{place}.{name} must be a number, without quotes, not {given!r}"
                )
        try:
            return function(**defaults | arguments)
        except ValueError as error:
            raise ExperimentError(f"in [{place}], {error}") from error

    def _value(self, value: Any, place: str) -> Any:
        if isinstance(value, str) and value.lower().endswith(SUFFIXES):
            value = {"file": value}
        if isinstance(value, list):
            return [self._value(item, place) for item in value]
        if isinstance(value, dict) and "kind" in value:
            return self.build(value, place)
        return self._array(value, place) if isinstance(value, dict) and "file" in value else value

    def _array(self, table: Table, place: str) -> Any:
        file = validated(ArrayFile, table, place)
        as_matrix, as_edges = place.endswith(".actions"), place.endswith(".edges")
        if (key := (repr(table), as_matrix, as_edges)) not in self._arrays:
            try:
                self._arrays[key] = file.read(self._folder, as_matrix, as_edges)
            except ExperimentError as error:
                raise ExperimentError(f"{place}: {error}") from None
        return self._arrays[key]

    def _function(self, table: Table, place: str) -> Callable[..., Any]:
        sections, kind = catalogue.kinds(), table.get("kind")
        known = {
            name: function for section in sections.values() for name, function in section.items()
        }
        if not isinstance(kind, str):
            raise ExperimentError(
                f'[{place}] needs a line kind = "...": `itcb list` shows the kinds'
            )
        if kind in known:
            return known[kind]
        module, colon, name = kind.partition(":")
        if not colon or not all(part.isidentifier() for part in module.split(".")):
            mend = suggestion(kind, sections["Agents"] if place.startswith("agents") else known)
            raise ExperimentError(
                f'{place}.kind is {kind!r}, which is unknown: {mend} (Your own is "module:Name".)'
            )
        try:
            found = self._module(module)
        except ModuleNotFoundError as error:
            raise ExperimentError(
                f"{place}.kind: {error}: install it, or put it beside the experiment"
            ) from error
        if not callable(function := getattr(found, name, None)):
            mend = suggestion(name, (x for x in vars(found) if not x.startswith("_")))
            raise ExperimentError(
                f"{place}.kind: {module} has no class or function {name!r}: {mend}"
            )
        return function

    def _module(self, name: str) -> ModuleType:
        if not self._modules:
            modules.look_in(self._folder)
        if name not in self._modules:
            self._modules[name] = modules.load(name, self._folder)
        return self._modules[name]


class SealedBuilder(Builder):
    """For tables that came inside a store, which anyone may have written."""

    def _array(self, table: Table, place: str) -> Any:
        raise ExperimentError(f"{place} is in a file, which a store does not hold")

    def _function(self, table: Table, place: str) -> Callable[..., Any]:
        sections = catalogue.kinds()
        # A Gymnasium task's name can import a module.
        if table.get("kind") not in [*sections["Models"], *sections["Parts of models"]]:
            raise ExperimentError(f"{place}.kind is not a built-in model")
        return super()._function(table, place)
