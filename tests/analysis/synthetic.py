"""Results of sweeps that never ran, so that tests choose the truth and compile nothing."""

import itertools

import numpy as np
import xarray as xr
from xarray.backends import BackendArray
from xarray.core import indexing

from itcb_jax.sweeps.manifest import JobRecord, Manifest
from itcb_jax.sweeps.results import dataset

SIX_RUNS = {"ts": [], "ucb": ["scale"], "greedy": ["epsilon"]}
SETTINGS = {"scale": [0.5, 1.0, 2.0], "epsilon": [0.1, 0.2]}


def synthetic(agents=SIX_RUNS, grid=SETTINGS, mean=lambda **_: 0, seeds=20, noise=1.0, seed=0):
    """``agents`` lists each one's axes, and the prior takes the others.

    The final regret is ``mean(agent=..., **values)`` plus noise. Reward is its negative.
    """
    problem = set(grid).difference(*agents.values())
    lengths = grid.get("periods", [10])
    recorded = np.union1d([1, 5], lengths)
    regret = np.empty((len(agents), *map(len, grid.values()), seeds, len(recorded)))
    rng, jobs = np.random.default_rng(seed), []
    for number, (agent, own) in enumerate(agents.items()):
        ranges = (range(len(grid[x])) if x in {*own, *problem} else [None] for x in grid)
        for point in itertools.product(*ranges):
            values = {x: grid[x][i] for x, i in zip(grid, point, strict=True) if i is not None}
            periods = values.get("periods", 10)
            settings = {
                "prior": {x: values[x] for x in problem - {"periods"}},
                "world": None,
                "agent": {"arguments": {x: values[x] for x in own}},
                "recorders": {},
            }
            jobs.append(
                JobRecord(agent=agent, point=point, periods=periods, settings=settings, versions={})
            )
            final = mean(agent=agent, **values) + noise * rng.normal(size=(seeds, 1))
            curves = np.where(recorded <= periods, final * recorded / periods, np.nan)
            regret[number, *(slice(None) if i is None else i for i in point)] = curves
    manifest = Manifest(
        seeds=seeds,
        seed=0,
        dtype="float64",
        engine="lanes",
        recorded=recorded.tolist(),
        quantities=["regret", "reward"],
        grid=grid,
        caveats={agent: [] for agent in agents},
        jobs=jobs,
    )
    return dataset(manifest, {"regret": regret, "reward": -regret})


class Watched(BackendArray):
    """A lazy array, as a store's is, that keeps the shape of each read."""

    def __init__(self, values):
        self.values, self.shape, self.dtype, self.reads = values, values.shape, values.dtype, []

    def __getitem__(self, key):
        return indexing.explicit_indexing_adapter(
            key, self.shape, indexing.IndexingSupport.OUTER, self._read
        )

    def _read(self, key):
        axes = [np.arange(size)[part] for size, part in zip(self.shape, key, strict=True)]
        found = self.values[np.ix_(*map(np.atleast_1d, axes))]
        self.reads.append(found.shape)
        return found.reshape([len(axis) for axis in axes if axis.ndim])


def watched(results):
    """Results whose regret is lazy, and the list of its reads."""
    array = Watched(results["regret"].values)
    lazy = xr.Variable(results["regret"].dims, indexing.LazilyIndexedArray(array))
    return results[["regret"]].assign(regret=lazy), array.reads
