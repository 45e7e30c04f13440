"""The experiment behind some results: its jobs, and which axes are the agents' settings."""

import functools
import json
from typing import Any

import xarray as xr

from itcb_jax.sweeps.manifest import JobRecord, Manifest
from itcb_jax.sweeps.migration import parsed_manifest


class Design:
    def __init__(self, manifest: Manifest) -> None:
        self.manifest, self.jobs = manifest, manifest.jobs_by_agent()

    @functools.cached_property
    def settings(self) -> list[str]:
        """The axes that change only agents. The others change the problem."""
        return [axis for place, axis in enumerate(self.manifest.grid) if self._is_setting(place)]

    def _is_setting(self, place: int) -> bool:
        # Every agent takes each axis of the problem.
        if any(next(iter(own))[place] is None for own in self.jobs.values()):
            return True
        pairs = [
            (job, own[*point[:place], 0, *point[place + 1 :]])
            for own in self.jobs.values()
            for point, job in own.items()
            if point[place]
        ]
        if not pairs or any(_problem(job) != _problem(first) for job, first in pairs):
            return False
        # Users' code can differ where its description does not, so ask who else may take the axis.
        has_users_code = '"class":' in json.dumps(_problem(pairs[0][0]))
        agents = ((job.settings["agent"], first.settings["agent"]) for job, first in pairs)
        return not has_users_code or any(one != other for one, other in agents)


def _problem(job: JobRecord) -> tuple[Any, ...]:
    return job.settings["prior"], job.settings["world"], job.periods


def design_of(results: xr.Dataset) -> Design:
    if not isinstance(results, xr.Dataset) or "experiment" not in results.attrs:
        raise ValueError("results must be the dataset that itcb.sweep or itcb.load returned")
    return _parsed(results.attrs["experiment"])


# A loop over a grid's points would otherwise read every job's record at each of them.
@functools.lru_cache(maxsize=1)
def _parsed(experiment: str) -> Design:
    return Design(parsed_manifest(experiment))
