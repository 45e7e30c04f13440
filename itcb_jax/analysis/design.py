"""The experiment behind some results: its jobs, and which axes are the agents' settings."""

import functools

import xarray as xr

from itcb_jax.sweeps.manifest import Manifest
from itcb_jax.sweeps.migration import parsed_manifest
from itcb_jax.sweeps.problem_axes import problem_axes


class Design:
    def __init__(self, manifest: Manifest) -> None:
        self.manifest, self.jobs = manifest, manifest.jobs_by_agent()

    @functools.cached_property
    def settings(self) -> list[str]:
        """The axes that change only agents. The others change the problem."""
        others = problem_axes(self.manifest)
        return [axis for axis in self.manifest.grid if axis not in others]


def design_of(results: xr.Dataset) -> Design:
    if not isinstance(results, xr.Dataset) or "experiment" not in results.attrs:
        raise ValueError("results must be the dataset that itcb.sweep or itcb.load returned")
    return _parsed(results.attrs["experiment"])


# A loop over a grid's points would otherwise read every job's record at each of them.
@functools.lru_cache(maxsize=1)
def _parsed(experiment: str) -> Design:
    return Design(parsed_manifest(experiment))
