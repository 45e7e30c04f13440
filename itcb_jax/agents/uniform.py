"""The agent that only explores."""

from typing import Any

from itcb_jax.agents.base import Agent
from itcb_jax.capabilities import RANDOM_ACTIONS, Capability
from itcb_jax.numerics.axes import Key
from itcb_jax.numerics.struct import compiled
from itcb_jax.protocols import Belief
from itcb_jax.protocols.errors import defines


class UniformRandom(Agent[Belief, Belief, Any, Any], kind="uniform_random"):
    def needs(self) -> list[Capability]:
        return [RANDOM_ACTIONS]

    @compiled
    def act(self, key: Key, state: Belief) -> Any:
        return state.random_action(key)

    def update(self, state: Belief, action: Any, outcome: Any) -> Belief:
        """It learns only so that it can recommend."""
        return state.update(action, outcome) if defines(state, "update") else state

    def posterior(self, state: Belief) -> Belief | None:
        return state if defines(state, "update") else None


def uniform_random() -> UniformRandom:
    """Choose uniformly among the actions: on MDPs, independently at every step."""
    return UniformRandom()
