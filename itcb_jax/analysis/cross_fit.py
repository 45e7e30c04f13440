"""Subtracts control variates from each seed, with slopes that are fitted on all the other seeds."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

FEWEST_SEEDS = 64
"""With fewer, slopes may add more variance than they take away."""


def _with_intercept(controls: np.ndarray) -> np.ndarray:
    return np.column_stack([np.ones(len(controls)), controls])


class CrossFit(NamedTuple):
    """One ridge regression for each period, from which any seed can be left out."""

    inverse: np.ndarray
    """Of the penalised Gram matrix, [term, term]. The first term is the intercept."""
    coefficients: np.ndarray
    """[term, period]."""
    seeds: int

    @classmethod
    @np.errstate(invalid="ignore")
    def of(cls, blocks: Iterable[tuple[np.ndarray, np.ndarray]], penalty: np.ndarray) -> "CrossFit":
        """``blocks`` holds controls [seed, feature] and values [seed, period], some seeds at a time."""
        gram, products = np.pad(penalty, (1, 0)), np.zeros(())
        for controls, values in blocks:
            terms = _with_intercept(controls)
            gram, products = gram + terms.T @ terms, products + terms.T @ values
        seeds = round(gram[0, 0])
        inverse = np.linalg.inv(gram) if seeds else np.zeros_like(gram)
        return cls(inverse, inverse @ products, seeds)

    @np.errstate(invalid="ignore", divide="ignore")
    def adjusted(self, controls: np.ndarray, values: np.ndarray, periods: Any) -> np.ndarray:
        """Fitted seeds' values at some ``periods``, less their controls times the others' slopes."""
        if self.seeds < FEWEST_SEEDS:
            return values
        terms, coefficients = _with_intercept(controls), self.coefficients[:, periods]
        influence = terms @ self.inverse
        leverage = (influence * terms).sum(1, keepdims=True)
        # Sherman and Morrison's formula gives each seed's error under the fit without it.
        errors = (values - terms @ coefficients) / (1 - leverage)
        intercepts = coefficients[:1] - influence[:, :1] * errors
        # A period with an infinity or a NaN has no slopes, and must keep that value.
        return np.where(np.isfinite(coefficients).all(0), intercepts + errors, values)
