"""An agent to which old outcomes matter less."""

from typing import Any

import jax.numpy as jnp

from itcb_jax.agents.base import Agent
from itcb_jax.agents.wrappers.forgetful import Forgetful, ForgetfulState, belief_in, believing
from itcb_jax.capabilities import TEMPERING
from itcb_jax.numerics import checks
from itcb_jax.numerics.axes import Setting


class Discounted(Forgetful, kind="discounted"):
    factor: Setting
    way = TEMPERING

    def update(self, state: ForgetfulState, action: Any, outcome: Any) -> ForgetfulState:
        faded = belief_in(state.inner).tempered(state.prior, jnp.asarray(self.factor, float))
        inner = self.agent.update(believing(state.inner, faded), action, outcome)
        return state._replace(inner=inner)


def discounted(agent: Agent, factor: float) -> Discounted:
    """``agent``, to which an outcome from k periods before the last counts ``factor ** k`` times.

    Its prior keeps its full weight, so an arm that is left alone goes back to it. The agent's
    guarantee is for a factor of 1. Factors share one program.

    Args:
        agent: one whose only memory is its posterior, such as ``thompson()`` or ``bayes_ucb()``.
        factor: above 0, and at most 1. The agent remembers about 1 / (1 - factor) periods.

    >>> import itcb_jax as itcb
    >>> agent = discounted(itcb.thompson(), 0.5)
    >>> state = agent.init(None, itcb.bernoulli_bandit(1), periods=3)
    >>> agent.learner_in(agent.update_from_log(state, [0, 0, 0], [1, 1, 0])).alpha.tolist()
    [[1.75, 2.0]]
    """
    return Discounted(agent, checks.probability("factor", checks.positive("factor", factor)))
