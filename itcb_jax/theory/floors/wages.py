"""Whittle's integral over wages, and the mean of the best arm, each erring on the safe side."""

import numpy as np
from scipy.optimize import isotonic_regression
from scipy.special import ndtr

from itcb_jax.theory.floors.arms import ArmKinds

_PROBE_LEVELS = ndtr(np.linspace(-7, 7, 57))
_PROBES = 256
# In short runs, the contest between arms takes place at lower wages than that between their means.
_EVEN_SHARE = 0.25


class WageGrid:
    """Spaces wages most closely where the best two arms are likely to tie. Any spacing is valid."""

    def __init__(self, arms: ArmKinds) -> None:
        quantiles = arms.quantiles(_PROBE_LEVELS)
        low = max(quantiles[:, 0].max(), arms.known)
        high = max(quantiles[:, -1].max(), low)
        inner = np.unique(quantiles.clip(low, high))
        even = np.linspace(low, high, _PROBES)
        self.probes = np.union1d(inner[:: -(-len(inner) // _PROBES)], even)
        self.best_mean = np.clip(arms.means().max(), low, high)
        self.span = high - low

        widths = np.diff(self.probes)
        below = arms.chances_below(self.probes)
        within = np.diff(below) / np.maximum(below[:, 1:], np.finfo(float).tiny)
        pairs = (arms.counts @ within) ** 2 - arms.counts @ within**2
        # Cutting a cell into n divides its error by n^2, so the cube root shares cells out best.
        needs = np.cbrt(_product(below[:, 1:], arms.counts) * pairs.clip(0) * widths)
        weights = needs / (needs.sum() or 1) * (1 - _EVEN_SHARE) + widths / self.span * _EVEN_SHARE
        self.shares = np.append(0, weights.cumsum())

    def wages(self, cells: int) -> np.ndarray:
        spaced = np.interp(np.linspace(0, self.shares[-1], cells + 1), self.shares, self.probes)
        return np.union1d(spaced, self.best_mean)


def most_earned(wages: np.ndarray, premiums: np.ndarray, counts: np.ndarray) -> float:
    """At least the best agent's discounted mean reward, given bounds on each arm's premiums.

    It holds even with a known arm that pays the least of the wages.
    """
    widths = np.diff(wages)
    # Rounding may leave the bounds short of convex. Their convex hull is a bound too.
    slopes = [isotonic_regression(np.diff(row) / widths, weights=widths).x for row in premiums]
    integral = widths @ _product(np.clip(np.add(slopes, 1), 0, 1), counts)
    return float(wages[-1] - integral + counts @ premiums[:, -1].clip(0))


def least_best_mean(arms: ArmKinds, edges: np.ndarray) -> float:
    """At most E max theta: what an agent earns that is told only which cell each arm is in.

    Of the arms in the highest cell that has any, it takes one of the last kind.
    """
    below = arms.chances_below(edges)
    moments = edges * below - arms.shortfalls(edges)
    chances = np.diff(below, prepend=0, append=1)
    totals = np.diff(moments, prepend=0, append=arms.means()[:, None])
    # The first cell lies below all the edges, and the last above them.
    lefts, rights = np.append(-np.inf, edges), np.append(edges, np.inf)
    values = np.divide(totals, chances, out=np.zeros_like(totals), where=chances > 0)
    values = values.clip(lefts, rights).clip(arms.known)

    all_below = below ** arms.counts[:, None]
    left = np.pad(all_below, ((0, 0), (1, 0)))
    right = np.pad(all_below, ((0, 0), (0, 1)), constant_values=1)
    others = _product_of_earlier(right) * _product_of_earlier(left[::-1])[::-1]
    return float((others * (right - left) * values).sum())


def _product(chances: np.ndarray, counts: np.ndarray) -> np.ndarray:
    return np.asarray((chances ** counts[:, None]).prod(0))


def _product_of_earlier(rows: np.ndarray) -> np.ndarray:
    return np.concatenate([np.ones_like(rows[:1]), rows[:-1].cumprod(0)])
