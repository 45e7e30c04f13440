"""How a sweep's results were made, as far as that decides whether a bound is a guarantee."""

import dataclasses
from typing import Any

import jax
import xarray as xr

from itcb_jax.agents.base import Agent
from itcb_jax.agents.thompson import thompson
from itcb_jax.agents.ucb import information_ucb, tight_ucb
from itcb_jax.analysis.design import design_of, job_of
from itcb_jax.protocols import Belief, Confidence, SetSettings
from itcb_jax.sweeps.description import has_prior
from itcb_jax.sweeps.manifest import JobRecord
from itcb_jax.theory.bound import OTHER_WORLD, Bound

OWN_PRIOR = "The agent starts from a prior of its own"


@dataclasses.dataclass(frozen=True)
class Run:
    """One agent's results at one point of a grid."""

    results: xr.Dataset
    job: JobRecord
    is_double: bool

    @property
    def periods(self) -> Any:
        return self.results["period"].values

    @property
    def agent(self) -> Agent:
        """The agent if the paper's bounds might cover it, and otherwise one that they do not."""
        agent = self.job.settings["agent"]
        while agent.get("kind") == "with_prior":
            agent = agent["arguments"]["agent"]
        return _rebuilt(agent)

    @property
    def own_prior_faults(self) -> list[str]:
        """A caveat if the agent starts from another prior than the run's, through ``with_prior``."""
        agent, believed = self.job.settings["agent"], self.job.settings["prior"]
        while "kind" in agent and "agent" in agent["arguments"]:
            if agent["kind"] == "with_prior":
                believed = agent["arguments"]["prior"]
            agent = agent["arguments"]["agent"]
        return [] if believed == self.job.settings["prior"] else [OWN_PRIOR]

    def set_settings(self, recorder: str | None = None) -> SetSettings:
        """The recorder's own, or else the agent's, or else the defaults."""
        own = _stated(self.job.recorder_arguments(recorder))
        agent = self.job.unwrapped_agent
        stated = Confidence(_stated(agent.get("arguments", {})).delta)
        chosen = own.or_else(_rebuilt(agent).confidence_settings()).or_else(stated)
        return chosen.with_defaults(self.job.periods)

    def delta(self, recorder: str | None = None) -> float:
        return float(self.set_settings(recorder).delta)

    @property
    def world_faults(self) -> list[str]:
        return [] if self.job.world_is_prior else [OTHER_WORLD]

    def qualified(self, bound: Bound, prior: Belief) -> Bound:
        """The bound with a caveat if this run had another world, or another prior."""
        with jax.enable_x64(self.is_double):
            is_same = has_prior(self.job, prior)
        others = [] if is_same else ["The results were made with another prior"]
        return dataclasses.replace(bound, caveats=(*bound.caveats, *self.world_faults, *others))


def _rebuilt(description: dict[str, Any]) -> Agent:
    covered = {x.__name__: x for x in (thompson, information_ucb, tight_ucb)}
    make: Any = covered.get(description.get("kind", ""))
    return make(**description["arguments"]) if make else Agent()


def _stated(arguments: dict[str, Any]) -> Confidence:
    """A user's field of the same name may hold anything, so only numbers count as numbers."""
    delta, scale = (
        x if isinstance(x, int | float) else None for x in map(arguments.get, ("delta", "scale"))
    )
    return Confidence(delta, arguments.get("construction"), scale)


def runs(results: xr.Dataset, *needed: str) -> list[Run]:
    """Each agent's run, which must have recorded the ``needed`` quantities."""
    design = design_of(results)
    for name in needed:
        if name not in results:
            raise ValueError(f"results lack {name!r}: add it to the sweep's record")
    by_agent = results if "agent" in results.dims else results.expand_dims("agent")
    cells = [by_agent.isel(agent=index) for index in range(by_agent.sizes["agent"])]
    jobs = [job_of(cell, design) for cell in cells]
    if "period" not in results.dims or "seed" not in results.dims:
        raise ValueError("results must keep the dimensions 'seed' and 'period'")
    return [
        Run(cell.sel(period=slice(job.periods)), job, design.manifest.dtype == "float64")
        for cell, job in zip(cells, jobs, strict=True)
    ]
