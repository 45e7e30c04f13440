"""Optimism over a belief's confidence set."""

from typing import Any, Self

from jax import Array
from jax.typing import ArrayLike

from itcb_jax.agents.base import Agent
from itcb_jax.agents.logs import checked_period
from itcb_jax.numerics import checks
from itcb_jax.numerics.struct import compiled
from itcb_jax.protocols import Belief, ConfidenceSet, Construction


class Optimist(Agent):
    """The settings that every UCB shares."""

    delta: Any
    """The confidence bounds' failure probability, or None for 1 / periods."""
    scale: Any
    """Multiplies every bonus. Anything but 1 voids the guarantee."""

    @classmethod
    def create(cls, delta: ArrayLike | None, scale: ArrayLike, *settings: Any) -> Self:
        checked = None if delta is None else checks.failure_probability(delta)
        return cls(checked, checks.nonnegative("scale", scale), *settings)

    def resolved(self, periods: Any) -> Self:
        periods = periods if checks.is_traced(periods) else checks.count("periods", periods)
        return self.replace(delta=1 / periods) if self.delta is None else self


class ConfidenceSetUCB(Optimist, kind="information_ucb"):
    construction: Construction

    def specification(self) -> dict[str, Any]:
        identity = {"kind": "tight_ucb", "revision": 2} if self.construction == "tight" else {}
        return identity | {"delta": self.delta, "scale": self.scale}

    def init(self, key: Array, prior: Belief, periods: ArrayLike) -> ConfidenceSet:
        return prior.confidence_set(self.resolved(periods).delta, self.construction, self.scale)

    @compiled
    def act(self, key: Array, state: ConfidenceSet) -> Any:
        return state.optimistic_action(key)

    def update(self, state: ConfidenceSet, action: Any, outcome: Any) -> ConfidenceSet:
        return _updated(state, *checked_period(state.belief, action, outcome))

    def caveats(self, prior: Belief) -> list[str]:
        return prior.broken_assumptions() if self.construction == "information" else []

    def posterior(self, state: ConfidenceSet) -> Belief:
        return state.belief


@compiled
def _updated(state: ConfidenceSet, action: Any, outcome: Any) -> ConfidenceSet:
    return state.update(action, outcome)


def information_ucb(delta: float | None = None, scale: float = 1.0) -> ConfidenceSetUCB:
    """The paper's UCB (Algorithm 2), with exactly its constants: bonuses are Gamma sqrt(I).

    On MDPs these are so wide that it barely learns at practical horizons.

    Args:
        delta: the confidence sets fail with probability delta / 2. The default is 1 / periods.
        scale: multiplies every bonus. Anything but 1 voids the guarantee.
    """
    return ConfidenceSetUCB.create(delta, scale, "information")


def tight_ucb(delta: float | None = None, scale: float = 1.0) -> ConfidenceSetUCB:
    """UCB with narrower sets that are valid under any prior.

    It uses exact quantiles for rewards, the lesser of Hoeffding's and Bernstein's bonus for tabular
    transitions, and L1 balls for factored ones.

    Args:
        delta: the confidence sets fail with probability delta / 2. The default is 1 / periods.
        scale: multiplies every bonus. Anything but 1 voids the guarantee.
    """
    return ConfidenceSetUCB.create(delta, scale, "tight")
