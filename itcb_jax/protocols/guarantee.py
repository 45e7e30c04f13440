"""What has been proved about a prior: the terms of Equation 1, and a ceiling on information."""

from typing import Any, Literal, NamedTuple

import numpy as np
from jax import Array

from itcb_jax.protocols.errors import UnsupportedError, lacks

Form = Literal["sharp", "paper", "mass"]


class Terms(NamedTuple):
    """Equation 1 says that E[regret] <= coefficient sqrt(information) + epsilon."""

    rate: Array
    """The paper's Gamma."""
    coefficient: Array
    """Gamma, K Gamma, or half of Gamma."""
    failure: Array
    """The part of epsilon that pays for the confidence set's failures."""


class Ceiling(NamedTuple):
    name: str
    value: np.ndarray
    caveats: list[str]


class IndependentArms(NamedTuple):
    """A bandit in which no arm's outcomes say anything about another's."""

    family: Literal["beta", "normal"]
    parameters: np.ndarray
    """[arm, (successes, failures)], or [arm, (mean, standard deviation, the noise's)]."""


class Guarantee:
    """Equation 1 for Thompson sampling under one belief, in every later period."""

    name: str
    covers_ucb: bool = True
    """Whether it holds for ``information_ucb`` too."""

    def terms(self, delta: Array) -> Terms:
        """Terms that no later period's exceed."""
        lacks(self, "terms")

    def next_terms(self, delta: Array) -> Terms:
        """The next period's own terms. The belief may be traced."""
        return self.terms(delta)

    def outcome_slack(self, outcome: Any) -> Array | float:
        """What an outcome adds to its period's epsilon."""
        return 0.0

    def total_outcome_slack(self) -> float:
        """The most that all of a run's outcomes can add."""
        return 0.0

    def ceiling(self, periods: np.ndarray, form: Form) -> Ceiling:
        """The most information that any agent can gain, in nats."""
        lacks(self, "ceiling")

    def thompson_rate(self) -> float:
        """A Gamma for Thompson sampling that needs no delta, and no epsilon."""
        raise UnsupportedError(
            "thompson_bound is for linear and Gaussian bandits without clip: use regret_bound"
        )

    def independent_arms(self) -> IndependentArms:
        """The belief as independent arms, whose least regret can be computed."""
        raise UnsupportedError(
            "the least regret is known only for bandits of independent Bernoulli or Gaussian arms"
        )

    def worst_regret(self) -> float:
        """A bound on one period's expected regret, whatever the agent does."""
        return np.inf

    def caveats(self) -> list[str]:
        """Why the terms may not hold, beyond the belief's ``broken_assumptions``."""
        return []
