"""Bayesian regret with less variance: each seed's, less what its world's difficulty explains."""

from typing import Any

import numpy as np
import xarray as xr
from xarray.backends import BackendArray
from xarray.core import indexing

from itcb_jax.analysis import blocks
from itcb_jax.analysis.controls import Controls, controls_of
from itcb_jax.analysis.cross_fit import CrossFit
from itcb_jax.analysis.design import recorded_as
from itcb_jax.analysis.priors import Priors
from itcb_jax.analysis.statistics import CONTROLS, summarise, was_run
from itcb_jax.simulation.difficulty import FEATURES
from itcb_jax.sweeps.load import in_memory_once_written


class _AdjustedArray(BackendArray):
    """``data``, [*runs, seed, period], less its controls. A run is fitted when it is first read."""

    def __init__(self, data: xr.DataArray, controls: np.ndarray) -> None:
        self.source, self.controls = data.variable, controls
        self.shape, self.dtype = data.shape, data.dtype
        self.was_run, self.fits = was_run(data).values, dict[tuple[int, ...], CrossFit]()

    def __getitem__(self, key: Any) -> np.ndarray:
        return indexing.explicit_indexing_adapter(
            key, self.shape, indexing.IndexingSupport.OUTER, self._read
        )

    def _read(self, key: tuple[Any, ...]) -> np.ndarray:
        asked = [np.arange(size)[part] for size, part in zip(self.shape, key, strict=True)]
        *places, seeds, periods = map(np.atleast_1d, asked)
        result = np.array(self.source[*places, seeds, periods].values)
        for index in np.ndindex(result.shape[:-2]):
            run = tuple(x[i] for x, i in zip(places, index, strict=True))
            controls = self.controls[run].values[seeds]
            result[index] = self._fit(run).adjusted(controls, result[index], periods)
        return result.reshape([len(x) for x in asked if x.ndim])

    def _fit(self, run: tuple[int, ...]) -> CrossFit:
        if run not in self.fits:
            controls: Controls = self.controls[run]
            finished = np.flatnonzero(self.was_run[run].any(1))
            step = max(1, blocks.BLOCK_ENTRIES // max(self.shape[-1], FEATURES))
            parts = np.split(finished, range(step, len(finished), step))
            pairs = ((controls.values[x], self.source[*run, x].values) for x in parts)
            self.fits[run] = CrossFit.of(pairs, controls.penalty)
        return self.fits[run]


def with_controls(data: xr.DataArray, priors: Priors) -> xr.DataArray:
    """``data`` less its controls, read as it is indexed."""
    if not data.size or "seed" not in data.dims or "seed" not in data.coords:
        raise ValueError("results must not be empty, and must keep the numbered dimension 'seed'")
    manifest, seeds = priors.design.manifest, data["seed"].values
    if not _are_own_numbers(seeds, priors):
        raise ValueError("results must hold seeds of one sweep, each once, under their own numbers")
    loaded = data.compute() if data.size <= blocks.BLOCK_ENTRIES else data
    laid_out = loaded if "period" in data.dims else _with_one_period(loaded)
    laid_out = laid_out.transpose(..., "seed", "period")
    controls, found = np.empty(laid_out.shape[:-2], object), dict[str, Controls]()
    problems = [(place, job, priors.of(job)) for place, job in priors.problems(data)]
    for place, job, prior in problems:
        if job.problem not in found:
            found[job.problem] = controls_of(prior, manifest, seeds)
        index = (place.get(dim, slice(None)) for dim in laid_out.dims[:-2])
        controls[*index, ...].fill(found[job.problem])
    array = xr.Variable(laid_out.dims, in_memory_once_written(_AdjustedArray(laid_out, controls)))
    array = array.load() if data.size <= blocks.BLOCK_ENTRIES else array
    array = (array if "period" in data.dims else array.isel(period=0)).transpose(*data.dims)
    return xr.DataArray(array, data.coords, name=data.name).assign_attrs({CONTROLS: FEATURES})


def _are_own_numbers(seeds: np.ndarray, priors: Priors) -> bool:
    count = priors.design.manifest.seeds
    is_numbered = seeds.dtype.kind in "iu" and bool(np.all((seeds >= 0) & (seeds < count)))
    return is_numbered and len(np.unique(seeds)) == len(seeds)


def _with_one_period(data: xr.DataArray) -> xr.DataArray:
    marks = {"finished": was_run(data)}
    return data.reset_coords(drop=True).assign_coords(marks).expand_dims("period")


def with_estimates(results: xr.Dataset, priors: Priors | None) -> xr.Dataset:
    """The results, with their adjusted regret's variance taken down, if that can be done."""
    name = recorded_as(results, "adjusted_regret")
    if priors is None or name is None or CONTROLS in results[name].attrs:
        return results
    if "seed" not in results.dims or not _are_own_numbers(results["seed"].values, priors):
        return results
    return results.assign({name: with_controls(results[name], priors).variable})


def controlled_regret(results: xr.Dataset, prior: Any) -> xr.DataArray:
    """The numbers, one for each seed, that :func:`bayesian_regret` averages.

    Every statistic and plot takes them, such as :func:`paired_differences`. Each mean over the
    seeds is unbiased, but one seed's number says nothing of its run. Select seeds before this call.
    """
    priors = Priors(results, prior)
    if not all(job.world_is_prior for _, job in priors.problems(results)):
        raise ValueError(
            "Bayesian regret is a mean over the prior's worlds, but these results were made in "
            'another world: use summarise(results["regret"])'
        )
    if (name := recorded_as(results, "adjusted_regret")) is None:
        raise ValueError("results lack 'adjusted_regret': add it to the sweep's record")
    return with_controls(results[name], priors)


def bayesian_regret(results: xr.Dataset, prior: Any, level: float = 0.95) -> xr.Dataset:
    """An unbiased estimate of Bayesian regret, with much less variance than the mean regret has.

    It averages the recorded ``"adjusted_regret"``, less the part that is explained by how hard each
    seed's world is. The interval allows for that fit, and for skew.

    Args:
        results: a sweep's results, or any selection that keeps the dimension ``seed``.
        prior: the sweep's prior. If a grid changes it, the function of the grid's axes.
        level: each interval's coverage.

    Returns:
        As :func:`summarise`, over the agents, the grid's axes and the periods.
    """
    return summarise(controlled_regret(results, prior), level)
