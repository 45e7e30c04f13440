"""Claims, and verdicts on them. A claim fails only if its interval lies wholly past its bound."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
from scipy import stats

from itcb_jax.analysis.bound_plots import proportion_interval

LEVEL = 0.999
"""The chance that the intervals of all the claims cover at once."""


class Measured(NamedTuple):
    """One value for each case of a claim. With no ``samples``, the values are exact."""

    value: Any
    error: Any = 0.0
    samples: int = 0
    is_share: bool = False
    rounding: Any = 0.0

    def interval(self, tail: float) -> Sequence[Any]:
        if self.is_share:
            return proportion_interval(np.round(self.value * self.samples), self.samples, tail)
        noise = self.error * stats.t.isf(tail, self.samples - 1) if self.samples else 0
        return self.value - noise - self.rounding, self.value + noise + self.rounding


def mean_of(samples: Any, rounding: Any = 0.0) -> Measured:
    """The mean over the leading axis."""
    samples = np.asarray(samples, float)
    return Measured(samples.mean(0), stats.sem(samples), len(samples), rounding=rounding)


def ratio_of(top: Any, bottom: Any) -> Measured:
    """The ratio of two paired means, with the delta method's error."""
    ratio = np.mean(top, 0) / np.mean(bottom, 0)
    return mean_of(ratio + (top - ratio * bottom) / np.mean(bottom, 0))


def share_of(events: Any) -> Measured:
    """How often an event happens, over the leading axis."""
    return Measured(np.asarray(events, float).mean(0), samples=len(events), is_share=True)


class Claim(NamedTuple):
    source: str
    statement: str
    measured: Measured
    relation: Literal["≤", "≥", "="]
    bound: Any
    vacuous: Any = False
    """The cases whose bound is no better than the trivial one."""
    should_hold: bool = True
    """False for counterexamples, and for the controls that show that a check can fail."""


class Verdict(NamedTuple):
    """A claim's outcome, with the case that comes closest to failing, or fails by most."""

    claim: Claim
    holds: bool
    vacuous: bool
    cases: int
    value: float
    low: float
    high: float
    bound: float

    @property
    def as_expected(self) -> bool:
        return self.holds == self.claim.should_hold

    @property
    def words(self) -> str:
        if not self.claim.should_hold:
            return "holds, but should fail" if self.holds else "fails, as it should"
        if not self.holds:
            return "fails"
        return "holds only because it exceeds the trivial bound" if self.vacuous else "holds"


def judge(claim: Claim, claims: int) -> Verdict:
    """Bonferroni's correction shares the error among ``claims``, and then among the cases."""
    cases = np.broadcast(claim.measured.value, claim.bound).size
    edges = claim.measured.interval((1 - LEVEL) / (2 * claims * cases))
    columns = np.broadcast_arrays(claim.measured.value, *edges, claim.bound, claim.vacuous)
    value, low, high, bound, vacuous = map(np.ravel, columns)
    # Written so that a NaN meets neither side.
    meets = ((low <= bound) | (claim.relation == "≥")) & ((high >= bound) | (claim.relation == "≤"))
    with np.errstate(all="ignore"):
        excess = (value - bound) / np.abs(bound)
        nearness = {"≤": excess, "≥": -excess, "=": np.abs(value - bound) / (high - low)}
    shown = np.lexsort((np.nan_to_num(nearness[claim.relation], nan=-np.inf), ~vacuous, ~meets))[-1]
    numbers = (float(column[shown]) for column in (value, low, high, bound))
    return Verdict(claim, bool(meets.all()), bool(vacuous.all()), cases, *numbers)
