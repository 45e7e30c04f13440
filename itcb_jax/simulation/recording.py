"""The periods after which a run reports."""

import functools
from typing import Any

import numpy as np

from itcb_jax.numerics import checks

RECORDED_BY_DEFAULT = 64
_STEPS = np.outer(10 ** np.arange(10), [1, 5]).ravel()
_LANDMARKS = np.outer(10 ** np.arange(10), [1, 2, 5]).ravel()
_CANDIDATES = np.unique(np.outer(_STEPS, np.arange(1, 2 * RECORDED_BY_DEFAULT)))


def recorded_periods(periods: int, at: Any) -> np.ndarray:
    """The periods to report after, counted from 1."""
    if at is None:
        return _default(periods)
    if isinstance(at, str):
        checks.one_of("at", at, "all")
        return np.arange(
            1, checks.count("periods, with at='all',", periods, most=checks.LARGEST_TABLE) + 1
        )
    asked = np.atleast_1d(checks.finite("at", at))
    if asked.ndim > 1 or not asked.size:
        raise ValueError(f"at must be a non-empty list of periods, but its shape is {asked.shape}")
    demand = f"must hold whole numbers from 1 to periods = {periods}"
    checks.require("at", asked, lambda x: (x >= 1) & (x <= periods) & (x == np.floor(x)), demand)
    return np.unique(asked).astype(int)


@functools.lru_cache
def _default(periods: int) -> np.ndarray:
    return roundest(_CANDIDATES, periods)


def roundest(candidates: np.ndarray, periods: int) -> np.ndarray:
    """The last period and the roundest before it, which are dense on linear and logarithmic axes.

    A period's rank does not depend on the run's length. So a longer run records no early period
    that a shorter one skipped, and can go on from it.
    """
    earlier = candidates[candidates < periods]
    step = np.where(earlier[:, None] % _STEPS == 0, _STEPS, 0).max(1)
    ranked = earlier[np.lexsort((earlier, -step, ~np.isin(earlier, _LANDMARKS)))]
    return np.union1d(ranked[: RECORDED_BY_DEFAULT - 1], [periods])
