"""An agent that ignores an axis has one run, which the results repeat along that axis.

A coordinate such as ``ignores_scale`` marks those agents. Equal values prove nothing.
"""

import math
from collections.abc import Collection, Hashable
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr

from itcb_jax.sweeps.results import IGNORES

if TYPE_CHECKING:
    import pandas as pd


def marks_in(data: Any) -> list[str]:
    """The names of the coordinates that mark repeats."""
    return [str(name) for name in data.coords if str(name).startswith(IGNORES)]


def ignorers(data: Any) -> dict[Hashable, xr.Variable]:
    """For each axis that some agent of ``data`` ignores, which agents do."""
    # Aligning results with others fills the gaps with NaN.
    marks = {name.removeprefix(IGNORES): data[name].variable == 1 for name in marks_in(data)}
    return {axis: agents for axis, agents in marks.items() if agents.any()}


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


def repeated(data: xr.DataArray) -> xr.DataArray:
    """``data`` with each distinct entry copied to its repeats."""
    values = data.variable
    for axis, agents in ignorers(data).items():
        if axis in data.dims:
            values = values.where(~agents, values.isel({axis: 0}))
    return data.copy(data=values.transpose(*data.dims).values)


def ignored_by_both(left: xr.DataArray, right: xr.DataArray) -> dict[str, xr.Variable]:
    """The coordinates that mark the repeats of a comparison."""
    return {x: (left[x].variable == 1) & (right[x].variable == 1) for x in marks_in(left)}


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
    cells = xr.broadcast(table)[0][next(iter(table))]
    rows = table.to_dataframe(cells.dims).reset_index()
    for axis in ignorers(table).keys() & set(rows):
        rows[axis] = rows[axis].astype(object).mask(ignores(cells, axis).ravel(), "")
    rows = rows.drop(columns=marks_in(table))
    return rows[is_distinct(cells).ravel()].reset_index(drop=True)
