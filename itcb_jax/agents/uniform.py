"""The agent that never learns."""

from typing import Any

from jax import Array

from itcb_jax.agents.base import Agent
from itcb_jax.numerics.struct import compiled
from itcb_jax.protocols import Belief


class UniformRandom(Agent, kind="uniform_random"):
    @compiled
    def act(self, key: Array, state: Belief) -> Any:
        return state.random_action(key)

    def update(self, state: Belief, action: Any, outcome: Any) -> Belief:
        return state


def uniform_random() -> UniformRandom:
    """Choose uniformly among the actions: on MDPs, independently at every step."""
    return UniformRandom()
