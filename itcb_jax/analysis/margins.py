"""An estimate with its margin, as text."""

import math

import numpy as np
import xarray as xr


def margin_of(summary: xr.Dataset) -> np.ndarray:
    """If an interval is longer on one side, that side gives the margin."""
    mean, low, high = (summary[name].values for name in ("mean", "low", "high"))
    with np.errstate(invalid="ignore"):
        return np.maximum(high - mean, mean - low)


def with_margin(mean: float, margin: float) -> str:
    """Both numbers, to the margin's second significant digit.

    >>> with_margin(66.1234, 0.5678), with_margin(1191.3, 37.2), with_margin(2.5, float("nan"))
    ('66.12 ± 0.57', '1191 ± 37', '2.5')
    """
    if not math.isfinite(margin):
        return "NaN" if math.isnan(mean) else f"{mean:.6g}"
    # Seeds that agree up to rounding have no margin to speak of.
    if margin <= 1e-6 * abs(mean):
        return f"{mean:.6g} ± 0"
    decimals = max(0, 1 - math.floor(math.log10(margin)))
    return f"{mean:.{decimals}f} ± {margin:.{decimals}f}"
