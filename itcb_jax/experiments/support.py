"""Which built-in agents run on a model, as their needs and its capabilities decide."""

import inspect

from itcb_jax.agents.base import Agent
from itcb_jax.capabilities import is_suited
from itcb_jax.experiments import catalogue
from itcb_jax.protocols import Belief


def default_agents() -> dict[str, Agent]:
    """Every built-in agent at its defaults, which a wrapper does not have."""
    return {
        name: make()
        for name, make in catalogue.kinds()["Agents"].items()
        if all(x.default is not x.empty for x in inspect.signature(make).parameters.values())
    }


def suitable_agents(prior: Belief) -> dict[str, Agent]:
    """Every built-in agent that runs on this prior, at its defaults and ready for ``sweep``.

    >>> import itcb_jax as itcb
    >>> "ucbvi" in suitable_agents(itcb.bernoulli_bandit(3))
    False
    """
    if not isinstance(prior, Belief):
        raise ValueError(
            f"prior must be a prior, such as itcb.bernoulli_bandit(4), not {prior!r:.60}"
        )
    return {name: x for name, x in default_agents().items() if is_suited(x.needs(), prior)}
