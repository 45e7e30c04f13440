"""A league: every suitable agent on each of several problems, at its defaults and at other settings."""

import dataclasses
import itertools
import re
from pathlib import Path
from typing import Any, NamedTuple, Self

import pydantic

from itcb_jax.experiments.build import Builder
from itcb_jax.experiments.experiment import Experiment, naming
from itcb_jax.experiments.schema import (
    STRICT,
    Document,
    ExperimentError,
    Table,
    read_toml,
    validated,
)
from itcb_jax.protocols import UnsupportedError
from itcb_jax.sweeps.plan import Plan

MOST_SETTINGS = 100
_SET_BY_THE_LEAGUE = "agents", "grid", "record", "at"


class _LeagueDocument(pydantic.BaseModel):
    model_config = STRICT

    description: str = ""
    agents: dict[str, Table]
    problems: dict[str, Table]


class Division(NamedTuple):
    """One problem's sweep, in which each setting of an agent runs under a name of its own."""

    plan: Plan
    entries: dict[str, dict[str, str]]
    """For each agent, each setting's text and its name in the sweep. The default, "", is first."""


def is_league(path: Path) -> bool:
    with naming(path):
        return "problems" in read_toml(path)


@dataclasses.dataclass
class League:
    path: Path
    document: _LeagueDocument

    @classmethod
    def read(cls, path: Path) -> Self:
        with naming(path):
            document = validated(_LeagueDocument, read_toml(path))
            if not (document.agents and document.problems):
                raise ExperimentError("a league needs at least one agent and one problem")
            for name in document.problems:
                if not re.fullmatch(r"[a-z0-9][a-z0-9_-]{0,63}", name):
                    raise ExperimentError(
                        f"the problem {name!r} names a folder, so use lower-case letters, digits, "
                        "_ and -. Its description may be any text"
                    )
        return cls(path, document)

    def divisions(self, **overrides: Any) -> dict[str, Division]:
        """Every problem is checked before any runs. Overrides other than None replace its settings."""
        given = {key: value for key, value in overrides.items() if value is not None}
        return {name: self._division(name, given) for name in self.document.problems}

    def _division(self, name: str, overrides: Table) -> Division:
        problem, place = self.document.problems[name], f"problems.{name}"
        with naming(self.path):
            if taken := [key for key in _SET_BY_THE_LEAGUE if key in problem]:
                raise ExperimentError(f"{place}.{taken[0]} is set by the league: remove it")
            bare = validated(
                Document, problem | overrides | {"agents": {}, "record": "regret"}, place
            )
        priors = Experiment(self.path, bare, place).prior(bare.precision == "float64")
        with naming(self.path, place):
            prior = priors.at({})
        entries, tables = {}, dict[str, Table]()
        with naming(self.path):
            for agent, table in self.document.agents.items():
                settings = _settings(table, f"agents.{agent}")
                try:
                    Builder(self.path.parent).build(settings[""], f"agents.{agent}").check_prior(
                        prior
                    )
                except UnsupportedError:
                    continue
                entries[agent] = {x: f"{agent}, {x}" if x else agent for x in settings}
                if clash := tables.keys() & entries[agent].values():
                    raise ExperimentError(f"two entries are named {min(clash)!r}: rename an agent")
                tables |= dict(zip(entries[agent].values(), settings.values(), strict=True))
            if not entries:
                raise ExperimentError(f"no agent runs on {place}")
        document = bare.model_copy(update={"agents": tables})
        return Division(Experiment(self.path, document, place).plan(), entries)


def _settings(table: Table, place: str) -> dict[str, Table]:
    """An agent's table as it is, and with each combination of the values that it tunes."""
    own = {key: value for key, value in table.items() if key != "tune"}
    tune = table.get("tune", {})
    if not isinstance(tune, dict) or not all(isinstance(x, list) and x for x in tune.values()):
        raise ExperimentError(
            f"{place}.tune must be a table of lists, such as {{ scale = [0.1, 1] }}"
        )
    points = list(itertools.islice(itertools.product(*tune.values()), MOST_SETTINGS + 1))
    if len(points) > MOST_SETTINGS:
        raise ExperimentError(
            f"{place}.tune has over {MOST_SETTINGS} settings: use a grid for so many"
        )
    changes = [{}, *(dict(zip(tune, point, strict=True)) for point in points)]
    return {
        ", ".join(f"{key} = {x}" for key, x in change.items()): own | change for change in changes
    }
