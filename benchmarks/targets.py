"""How a row's figures become one score, and what that score must and should reach."""

from collections.abc import Callable
from dataclasses import dataclass

from benchmarks.worker import Figures


@dataclass(frozen=True)
class Target:
    score: Callable[[Figures, Figures], float]
    """From our figures and those that they are compared with."""
    unit: str
    must: float | None = None
    aim: float | None = None
    higher_is_better: bool = False

    def reaches(self, score: float, bar: float) -> bool:
        return score >= bar if self.higher_is_better else score <= bar

    def falls_short(self, score: float) -> bool:
        """Of the target or, where there is none, of the rival."""
        if self.must is None:
            return self.higher_is_better and score < 1
        return not self.reaches(score, self.must)

    def mark(self, score: float) -> str:
        if self.must is None:
            return "a loss" * self.falls_short(score)
        if self.falls_short(score):
            return "MISSED"
        return "aim met" if self.aim is not None and self.reaches(score, self.aim) else "must met"

    def shown(self, score: float) -> str:
        """A miss that would round to its target gets more digits."""
        is_hidden = self.must and self.falls_short(score) and number(score) == number(self.must)
        return f"{score:.5g}{self.unit}" if is_hidden else f"{number(score)}{self.unit}"

    def verdict(self, ours: Figures, theirs: Figures) -> str:
        score = self.score(ours, theirs)
        return ", ".join(filter(None, [self.shown(score), self.mark(score)]))

    def bar(self) -> str:
        sign = "≥" if self.higher_is_better else "≤"
        return "" if self.must is None else f"{sign} {self.shown(self.must)}"


def number(value: float) -> str:
    """Three significant figures, with no exponent."""
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def faster(must: float | None = None, aim: float | None = None) -> Target:
    return Target(lambda ours, theirs: theirs["rate"] / ours["rate"], "x", must, aim, True)


def costlier(figure: str, must: float | None = None, aim: float | None = None) -> Target:
    return Target(lambda ours, theirs: ours[figure] / theirs[figure], "x", must, aim)


def absolute(figure: str, unit: str, must: float | None = None, aim: float | None = None) -> Target:
    return Target(lambda ours, _: ours[figure], f" {unit}", must, aim)


STORING = Target(lambda stored, unstored: 100 * (1 - unstored["rate"] / stored["rate"]), "%", 10)
