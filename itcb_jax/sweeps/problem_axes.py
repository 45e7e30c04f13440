"""Which axes of a grid change the problem. The others are the agents' settings."""

import json
from typing import Any

from itcb_jax.sweeps.manifest import AgentJobs, JobRecord, Manifest


def problem_axes(manifest: Manifest) -> set[str]:
    agents = list(manifest.jobs_by_agent().values())
    return {
        axis
        for place, axis in enumerate(manifest.grid)
        if _changes_problem(
            agents, place, manifest.shared_axes is not None and axis not in manifest.shared_axes
        )
    }


def _changes_problem(agents: list[AgentJobs], place: int, is_agents_own: bool) -> bool:
    # Every agent takes each axis of the problem.
    if is_agents_own or any(next(iter(own))[place] is None for own in agents):
        return False
    pairs = [
        (job, agents[0][*point[:place], 0, *point[place + 1 :]])
        for point, job in agents[0].items()
        if point[place]
    ]
    if not pairs or any(_problem(job) != _problem(first) for job, first in pairs):
        return True
    # Users' code can differ where its description does not.
    return '"class":' in json.dumps(_problem(pairs[0][0]))


def _problem(job: JobRecord) -> tuple[Any, ...]:
    return job.settings["prior"], job.settings["world"], job.periods
