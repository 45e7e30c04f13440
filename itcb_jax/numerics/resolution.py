"""Refuses a run with Gaussian noise whose posterior would grow narrower than its own rounding."""

import math
from typing import Any

import jax.numpy as jnp

# The largest rounding errors allowed, in standard deviations of the narrowest posterior. The
# posterior's own numbers are compensated, but every score carries the offset's rounding, and scores
# within rounding tie. Ten times this offset adds 1.5% to a UCB's regret.
_SPREAD_ROUNDING = 0.3
_OFFSET_ROUNDING = 0.003


def require_resolved(offset: Any, spread: Any, noise_std: Any, periods: int) -> None:
    """``offset`` and ``spread`` are the largest prior mean and standard deviation of a value."""
    precision = jnp.finfo(noise_std.dtype)
    narrowest = min(float(noise_std) / math.sqrt(periods), float(spread))
    # A mean within the prior's own spread is no offset: values differ by as much.
    offset, spread = float(offset), float(spread)
    for size, free, allowed, what, mend in (
        (spread, 0, _SPREAD_ROUNDING, "standard deviation", "narrow the prior"),
        (offset, spread, _OFFSET_ROUNDING, "mean", "subtract a constant from the rewards"),
    ):
        if narrowest and (size - free) * float(precision.epsneg) > allowed * narrowest:
            raise ValueError(
                f"{periods} periods can resolve a value to {narrowest:.0e}, which {precision.dtype} "
                f"cannot beside a prior {what} of {size:.0e}: {mend}, or use float64 (jax_enable_x64)"
            )
