"""Reads manifests of every format version.

Version 1 described a part by its private fields, and large arrays only by their hashes. Agents and
recorders convert to today's form. Priors and worlds cannot, so they are compared in the old one.
"""

import dataclasses
import json
from typing import Any

import numpy as np

from itcb_jax.sweeps.manifest import FORMAT_VERSION, UNKNOWN_CODE, Manifest, listed

_KINDS = {
    "itcb_jax.BayesUCB": "bayes_ucb",
    "itcb_jax.ColdVisits": "cold_visits",
    "itcb_jax.ConfidenceSetUCB": "information_ucb",
    "itcb_jax.Coverage": "coverage",
    "itcb_jax.Divergence": "divergence",
    "itcb_jax.EpsilonGreedy": "epsilon_greedy",
    "itcb_jax.Equation": "equation",
    "itcb_jax.GPUCB": "gp_ucb",
    "itcb_jax.Greedy": "greedy",
    "itcb_jax.Information": "information",
    "itcb_jax.InformationDirected": "information_directed",
    "itcb_jax.LinUCB": "lin_ucb",
    "itcb_jax.RLSVI": "rlsvi",
    "itcb_jax.Rate": "rate",
    "itcb_jax.Regret": "regret",
    "itcb_jax.Reward": "reward",
    "itcb_jax.Thompson": "thompson",
    "itcb_jax.TransitionWidth": "transition_width",
    "itcb_jax.UCBVI": "ucbvi",
    "itcb_jax.UCRL2": "ucrl2",
    "itcb_jax.UniformRandom": "uniform_random",
    "itcb_jax.Width": "width",
}
IN_VERSION_1 = "version_1"
"""The only key of a prior or world that is still described in that form."""


class LaterFormatError(ValueError):
    """A manifest's format is newer than this release."""


def parsed_manifest(text: str | bytes) -> Manifest:
    return migrated(json.loads(text))


def migrated(content: dict[str, Any]) -> Manifest:
    if (version := content["format_version"]) > FORMAT_VERSION:
        raise LaterFormatError(f"format version {version}, which needs a later itcb_jax")
    if version == 1:
        jobs = [_job_from_version_1(job) for job in content["jobs"]]
        content |= {"format_version": 2, "engine": "lanes", "jobs": jobs}
    jobs = [{"run": number} | job for number, job in enumerate(content["jobs"])]
    return Manifest.model_validate(content | {"jobs": jobs, "stored_version": version})


def _job_from_version_1(job: dict[str, Any]) -> dict[str, Any]:
    old = job["settings"]
    settings = {part: old[part] and {IN_VERSION_1: old[part]} for part in ("prior", "world")}
    settings["agent"] = _converted(old["agent"])
    settings["recorders"] = {name: _converted(part) for name, part in old["recorders"].items()}
    # Its hash of users' code cannot be computed again.
    return job | {"settings": settings, "code": job["code"] and UNKNOWN_CODE}


def _converted(part: dict[str, Any]) -> dict[str, Any]:
    arguments = {name: value for name, value in part.items() if name != "type"}
    if (kind := _KINDS.get(str(part["type"]))) is None:
        return {"class": part["type"], "arguments": arguments}
    if kind == "information_ucb":
        kind = f"{arguments.pop('construction')}_ucb"
    return {"kind": kind, "revision": 1, "arguments": arguments}


def agrees_with_version_1(stored: Any, part: Any) -> bool:
    today = as_in_version_1(part)
    if not (today and stored["type"] == today["type"] == "itcb_jax.LinearEnvironment"):
        return bool(stored == today)
    # One of its means and its parameter is computed from the other, in digits that vary with JAX.
    differing = [name for name in today if stored.get(name) != today[name]]
    if differing == ["means"] and isinstance(stored["means"], list):
        rounding = 2 * np.spacing(np.abs(part.means).max())
        return bool(np.abs(np.subtract(stored["means"], today["means"])).max() <= rounding)
    return not differing or (differing == ["parameter"] and part.redraw is None)


def as_in_version_1(value: Any) -> Any:
    """A built-in prior or world as version 1 described it. The sample store pins every name."""
    if hasattr(value, "in_general_form"):
        value = value.in_general_form()  # Independent arms had no form of their own.
    if dataclasses.is_dataclass(value):
        fields = {
            field.name: getattr(value, field.name)
            for field in dataclasses.fields(value)
            if "derived" not in field.metadata
        }
        return as_in_version_1(_in_old_fields(type(value).__qualname__, fields))
    if isinstance(value, dict):
        return {name: as_in_version_1(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [as_in_version_1(item) for item in value]
    return value if value is None or isinstance(value, str | int) else listed(np.asarray(value))


def _in_old_fields(name: str, fields: dict[str, Any]) -> dict[str, Any]:
    if "start" in fields and fields["start"] is None:
        del fields["start"]  # A Gaussian had no such field.
    if (dynamics := fields.pop("dynamics", None)) is not None:
        fields |= {"transition_table": dynamics.table, "transition_totals": dynamics.totals}
        if dynamics.rows is not None:
            name, fields = "LargeTabularEnvironment", fields | {"transition_rows": dynamics.rows}
    if "known_actions" in fields:
        flags = {"draw_actions": None, "contextual": name == "ContextualLinearBandit"}
        name, fields = "LinearBandit" if "draw_actions" in fields else name, flags | fields
    return {"type": f"itcb_jax.{name}"} | fields
