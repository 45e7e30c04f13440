"""A part of the report, and the sizes that it is computed at."""

from collections.abc import Sequence
from typing import NamedTuple

import pandas as pd
import xarray as xr
from matplotlib.figure import Figure

from itcb_jax.analysis.statistics import summarise
from itcb_jax.reproduce.claims import Claim


class Exhibit(NamedTuple):
    """A figure and its data, which are saved under ``name``."""

    name: str
    caption: str
    figure: Figure
    data: pd.DataFrame


class Section(NamedTuple):
    title: str
    text: str
    claims: Sequence[Claim] = ()
    exhibits: Sequence[Exhibit] = ()
    table: pd.DataFrame | None = None


def summary_rows(results: xr.Dataset) -> pd.DataFrame:
    """Each quantity's mean and 95% interval, as a tidy table."""
    frames = {
        name: summarise(data.reset_coords(drop=True)).to_dataframe()
        for name, data in results.items()
    }
    return pd.concat(frames, names=["quantity"]).reset_index()


class Sizes(NamedTuple):
    is_quick: bool
    seeds: int
    periods: int
    draws: int
    """Of each Monte Carlo estimate outside a sweep."""
    states: int
    horizon: int
    factors: int
    largest_n: int
    """Of Figure 1."""
    dimensions: list[int]
    state_counts: list[int]
    horizons: list[int]


QUICK = Sizes(True, 128, 200, 2000, 3, 4, 2, 10**4, [2, 4, 8], [3, 6], [4, 8])
FULL = Sizes(
    False,
    1024,
    2000,
    50_000,
    10,
    10,
    4,
    10**6,
    [2, 4, 8, 16, 32],
    [4, 6, 10, 16, 24],
    [3, 5, 10, 20, 40],
)
