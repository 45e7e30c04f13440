"""The text of ``itcb list``."""

import inspect
import json
import textwrap
from collections.abc import Callable, Iterator
from typing import Any

from itcb_jax.experiments import catalogue
from itcb_jax.experiments.experiment import Experiment
from itcb_jax.experiments.league import League, is_league
from itcb_jax.simulation.registry import RECORDERS


def _entry(name: str, *paragraphs: str) -> str:
    indent = " " * 6
    lines = [
        textwrap.fill(text, 100, initial_indent=indent, subsequent_indent=indent)
        for text in paragraphs
        if text
    ]
    return "\n".join([f"  {name}", *lines])


def _summary(thing: Any) -> str:
    return (inspect.getdoc(thing) or "").partition("\n\n")[0].replace("`", "").replace(":func:", "")


def _settings(function: Callable[..., Any]) -> str:
    shown = [
        x.name
        + (
            ""
            if x.default is x.empty
            else "?"
            if x.default is None
            else f"={json.dumps(x.default)}"
        )
        for x in inspect.signature(function).parameters.values()
        if x.kind not in (x.VAR_POSITIONAL, x.VAR_KEYWORD)
    ]
    return f"Settings: {', '.join(shown)}" if shown else ""


def _bundled(name: str) -> Iterator[str]:
    for file in catalogue.experiment_files(catalogue.bundled()[name]):
        if is_league(file):
            league = League.read(file).document
            yield f"{league.description}: {', '.join(league.problems)}."
            continue
        document = Experiment.read(file).document
        sizes = f"{document.seeds} seeds, {document.periods} periods"
        yield f"{document.description}. {sizes}: {', '.join(document.agents)}."


def listing() -> str:
    sections = {
        title: [
            _entry(name, _summary(function), _settings(function))
            for name, function in kinds.items()
        ]
        for title, kinds in catalogue.kinds().items()
    }
    sections["Recorders"] = [
        _entry(name, _summary(recorder)) for name, recorder in RECORDERS.items()
    ]
    sections["Bundled experiments"] = [
        _entry(name, *_bundled(name)) for name in catalogue.bundled()
    ]
    parts = ("\n".join([title, *entries]) for title, entries in sections.items())
    return "\n\n".join(
        [*parts, "A setting that ends in ? is optional: the manual gives its default."]
    )
