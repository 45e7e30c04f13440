"""Results at a setting that is chosen afresh for each agent and problem."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import xarray as xr
from xarray.backends import BackendArray
from xarray.core import indexing

from itcb_jax.analysis import blocks
from itcb_jax.analysis.repeats import ignorers
from itcb_jax.sweeps.load import in_memory_once_written

Choices = Mapping[Hashable, xr.Variable]
"""For some axes, the index that each cell of the other axes takes. All have the same dimensions."""


def chosen_axes(data: Any) -> list[Hashable]:
    """The coordinates that hold chosen values."""
    return [name for name, coordinate in data.coords.items() if "tuned" in coordinate.attrs]


class _ChosenArray(BackendArray):
    """Reads only the chosen runs. xarray would read every setting that any cell chose, for all."""

    def __init__(self, source: xr.Variable, choices: Choices) -> None:
        self.source, self.choices = source, choices
        cells = next(iter(choices.values())).sizes
        rest = {dim: size for dim, size in source.sizes.items() if dim not in (*cells, *choices)}
        self.cell_dims, self.dims = list(cells), [*cells, *rest]
        self.shape, self.dtype = (*cells.values(), *rest.values()), source.dtype

    def __getitem__(self, key: Any) -> np.ndarray:
        return indexing.explicit_indexing_adapter(
            key, self.shape, indexing.IndexingSupport.OUTER, self._read
        )

    def _read(self, key: tuple[Any, ...]) -> np.ndarray:
        asked = [np.arange(size)[part] for size, part in zip(self.shape, key, strict=True)]
        places, count = [np.atleast_1d(x) for x in asked], len(self.cell_dims)
        within = dict(zip(self.dims[count:], places[count:], strict=True))
        result = np.empty([len(x) for x in places], self.dtype)
        for index in np.ndindex(result.shape[:count]):
            cell = tuple(x[i] for x, i in zip(places, index, strict=False))
            run = dict(zip(self.cell_dims, cell, strict=True))
            run |= {axis: choice.values[cell] for axis, choice in self.choices.items()}
            result[index] = self.source.isel(run, missing_dims="ignore").isel(within).values
        return result.reshape([len(x) for x in asked if x.ndim])


def _variable_at(source: xr.Variable, choices: Choices) -> xr.Variable:
    array = _ChosenArray(source, choices)
    variable = xr.Variable(array.dims, in_memory_once_written(array), source.attrs)
    return variable.load() if variable.size <= blocks.BLOCK_ENTRIES else variable


def at_choices(results: xr.Dataset, choices: Choices) -> xr.Dataset:
    """Each axis becomes a coordinate of the values chosen, with NaN for agents that ignore it."""
    coords = results.coords.to_dataset().isel(choices)
    for axis in choices:
        values = coords[axis].variable.to_base_variable()
        if axis in (ignored := ignorers(results)):
            # Whole numbers and truth values must not turn into floats beside NaN.
            exact = values if values.dtype.kind == "f" else values.astype(object)
            values = exact.where(~ignored[axis])
        marks = results[axis].attrs | {"tuned": 1}
        coords = coords.assign_coords({axis: (values.dims, values.values, marks)})
    variables = {name: _variable_at(data.variable, choices) for name, data in results.items()}
    return xr.Dataset(variables, coords.coords, results.attrs)
