"""Thompson sampling."""

from typing import Any

from jax import Array

from itcb_jax.agents.base import Agent
from itcb_jax.numerics import random
from itcb_jax.numerics.struct import compiled
from itcb_jax.protocols import Belief


class Thompson(Agent, kind="thompson"):
    @compiled
    def act(self, key: Array, state: Belief) -> Any:
        sample_key, tie_key = random.split(key)
        return state.sample(sample_key).best_action(tie_key)


def thompson() -> Thompson:
    """Draw an environment from the posterior, and act as if it were true (Algorithm 1).

    On MDPs this is posterior sampling for reinforcement learning, PSRL.
    """
    return Thompson()
