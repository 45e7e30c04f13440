"""Thompson sampling."""

from typing import Any

from itcb_jax.agents.base import Agent
from itcb_jax.capabilities import PLANNING_DRAWS, POSTERIOR_DRAWS, SEPARATE_PERIODS, Capability
from itcb_jax.numerics import random
from itcb_jax.numerics.axes import Key
from itcb_jax.numerics.struct import compiled
from itcb_jax.protocols import Belief


class Thompson(Agent[Belief, Belief, Any, Any], kind="thompson"):
    def needs(self) -> list[Capability]:
        return [POSTERIOR_DRAWS, SEPARATE_PERIODS]

    @compiled
    def act(self, key: Key, state: Belief) -> Any:
        sample_key, tie_key = random.split(key)
        belief: Any = state
        sample = belief.sample_to_plan if PLANNING_DRAWS.is_offered_by(state) else state.sample
        return sample(sample_key).best_action(tie_key)


def thompson() -> Thompson:
    """Draw an environment from the posterior, and act as if it were true (Algorithm 1).

    On MDPs this is posterior sampling for reinforcement learning, PSRL. On one that never ends, use
    :func:`tsde`.
    """
    return Thompson()
