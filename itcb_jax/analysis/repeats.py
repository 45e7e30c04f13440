"""An agent that ignores an axis has one run, which the results repeat along that axis.

The axis's attribute ``ignored_by`` names those agents. Equal values prove nothing.
"""

import json
import math
from collections.abc import Collection, Hashable
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr

from itcb_jax.sweeps.results import IGNORED_BY

if TYPE_CHECKING:
    import pandas as pd

_SEEDS_COMPARED = 16


def ignorers(data: Any) -> dict[Hashable, xr.Variable]:
    """For each axis that some agent of ``data`` ignores, which agents do. A pair does if both do."""
    labels = ["agent"] if "agent" in data.coords else ["first", "second"]
    sides = [data[label] for label in labels if label in data.coords]
    found = {}
    for axis, coordinate in data.coords.items() if sides else ():
        if names := json.loads(coordinate.attrs.get(IGNORED_BY, "[]")):
            found[axis] = sides[0].isin(names).variable & sides[-1].isin(names).variable
    return {axis: agents for axis, agents in found.items() if agents.any()}


def with_true_marks[Data: (xr.Dataset, xr.DataArray)](data: Data) -> Data:
    """Arithmetic keeps the marks, but can make repeats differ, as a ratio to another agent does."""
    for axis, agents in ignorers(data).items() if "agent" in data.coords else ():
        for array in data.values() if isinstance(data, xr.Dataset) else [data]:
            # What is still on disk has met no arithmetic.
            if axis in array.dims and array.size and array.variable._in_memory:
                agents = agents & _is_level(array.variable, axis, agents.dims)
        names = data["agent"].values[agents.values].ravel().tolist()
        mark = {IGNORED_BY: json.dumps(names, ensure_ascii=False)}
        data = data.assign_coords({axis: data[axis].assign_attrs(mark).variable})
    return data


def _is_level(values: xr.Variable, axis: Hashable, kept: Collection[Hashable]) -> xr.Variable:
    few = values.isel(seed=slice(_SEEDS_COMPARED), missing_dims="ignore").transpose(axis, ...)
    is_close = few.copy(data=np.isclose(few.values, few.values[0], atol=0, equal_nan=True))
    return is_close.all([dim for dim in few.dims if dim not in kept])


def _spread(mask: xr.Variable, data: xr.DataArray) -> np.ndarray:
    return mask.set_dims(data.sizes).transpose(*data.dims).values


def ignores(data: xr.DataArray, axis: Hashable) -> np.ndarray:
    """Which entries of ``data`` do not depend on ``axis``."""
    return _spread(ignorers(data).get(axis, xr.Variable((), False)), data)


def is_distinct(data: xr.DataArray) -> np.ndarray:
    """Which entries are no repeats. A run counts at the first value of each axis that it ignores."""
    mask = xr.Variable((), True)
    for axis, agents in ignorers(data).items():
        if axis in data.dims:
            mask = mask & ~(agents & xr.Variable((axis,), np.arange(data.sizes[axis]) > 0))
    return _spread(mask, data)


def repeated(entries: np.ndarray, data: xr.DataArray) -> xr.DataArray:
    """``entries``, laid out as ``data`` is, with each distinct one copied to its repeats."""
    values = data.variable.copy(data=entries)
    for axis, agents in ignorers(data).items():
        if axis in data.dims:
            values = values.where(~agents, values.isel({axis: 0}))
    return data.copy(data=values.transpose(*data.dims).values)


def thinned(data: xr.DataArray, axes: Collection[Hashable], most: int) -> xr.DataArray:
    """``data`` at evenly spread values of ``axes``: as many as leave ``most`` runs along them."""
    for kept in range(most, 0, -1):
        sizes = {axis: min(data.sizes[axis], kept) for axis in axes}
        if run_count(data, sizes) <= most:
            break
    return data.isel({axis: evenly(data.sizes[axis], size) for axis, size in sizes.items()})


def run_count(data: xr.DataArray, sizes: dict[Hashable, int]) -> int:
    """How many distinct runs the agents of ``data`` have along axes of these sizes."""
    agents, ignored = np.ones(data.sizes.get("agent", 1), int), ignorers(data)
    lengths = (np.where(ignored.get(axis, False), 1, size) for axis, size in sizes.items())
    return int((agents * math.prod(lengths)).sum())


def evenly(size: int, count: int) -> np.ndarray:
    """``count`` indices below ``size``, from the first to the last."""
    return np.linspace(0, size - 1, min(count, size)).round().astype(int)


def distinct_rows(data: xr.Dataset | xr.DataArray) -> "pd.DataFrame":
    """As ``data.to_dataframe().reset_index()``, with each distinct run or comparison once.

    An axis that a row's agent ignores is blank there.

    Args:
        data: results, or what a statistic returns.
    """
    if not isinstance(data, xr.Dataset | xr.DataArray) or not data.dims:
        raise ValueError(f"data must be results or a statistic, with a dimension, not {data!r:.60}")
    table = data if isinstance(data, xr.Dataset) else data.to_dataset(name=data.name or "value")
    table = with_true_marks(table)
    cells = xr.broadcast(table)[0][next(iter(table))]
    rows = table.to_dataframe(cells.dims).reset_index()
    for axis in ignorers(table).keys() & set(rows):
        rows[axis] = rows[axis].astype(object).mask(ignores(cells, axis).ravel(), "")
    return rows[is_distinct(cells).ravel()].reset_index(drop=True)
