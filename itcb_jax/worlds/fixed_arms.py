"""A bandit whose arms are given, for frequentist regret."""

from jax.typing import ArrayLike

from itcb_jax.models.bernoulli.bandit import BernoulliEnvironment, bernoulli_bandit
from itcb_jax.numerics import checks


def bernoulli_arms(means: ArrayLike) -> BernoulliEnvironment:
    """Arms that pay 1 with these chances, and otherwise 0.

    >>> bernoulli_arms([0.25, 0.5]).optimal_value().item()
    0.5
    """
    count = checks.count("the number of means", len(checks.probability("means", means, 1)))
    return bernoulli_bandit(count).environment(means)
