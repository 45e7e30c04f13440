"""Cuts results into blocks that fit in memory."""

import math
from collections.abc import Callable, Hashable, Iterator
from typing import Any

import xarray as xr

BLOCK_ENTRIES = 2**22


def _slices(size: int, entries_each: int) -> list[slice]:
    step = max(1, BLOCK_ENTRIES // max(1, entries_each))
    return [slice(start, start + step) for start in range(0, size, step)]


def seed_blocks(data: Any, weight: float = 1) -> Iterator[Any]:
    """``data`` in memory, some seeds at a time. Each of its entries counts ``weight`` times."""
    seeds = data.sizes["seed"]
    per_seed = round(weight * math.prod(data.sizes.values()) / seeds)
    return (data.isel(seed=part).compute() for part in _slices(seeds, per_seed))


def cuts(data: xr.DataArray, *whole: Hashable, weight: int = 1) -> dict[Hashable, list[slice]]:
    """Slices of the leading dimensions, other than ``whole``, that leave pieces of a block's size.

    A store keeps each run in files of its own. Cutting between runs reads each file once, whereas
    every block of seeds across the whole grid would open them all.
    """
    found, entries = {}, weight * data.size
    for dim, size in data.sizes.items():
        if entries > BLOCK_ENTRIES and dim not in whole:
            entries //= size
            found[dim] = _slices(size, entries)
    return found


def piecewise(
    reduce: Callable[[xr.DataArray], Any], data: xr.DataArray, *whole: Hashable, weight: int = 1
) -> Any:
    """``reduce(data)``, from pieces that each have all the seeds, and all of ``whole``."""
    slices = cuts(data, "seed", *whole, weight=weight)

    def joined(place: dict[Hashable, slice]) -> Any:
        if len(place) == len(slices):
            return reduce(data.isel(place))
        dim = list(slices)[len(place)]
        parts = [joined(place | {dim: part}) for part in slices[dim]]
        return xr.concat(parts, dim, coords="minimal", compat="override")

    return joined({})
