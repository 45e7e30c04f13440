"""An agent with a prior of its own."""

from typing import Any, Self

from jax.typing import ArrayLike

from itcb_jax.agents.base import Agent
from itcb_jax.agents.wrappers.wrapper import Wrapper
from itcb_jax.capabilities import Capability
from itcb_jax.numerics.axes import Key
from itcb_jax.protocols import Belief


class WithPrior(Wrapper[Any], kind="with_prior"):
    prior: Belief

    def init(self, key: Key, prior: Belief, periods: ArrayLike) -> Any:
        return self.agent.init(key, self.prior.as_prior().with_room(periods), periods)

    def inner(self, state: Any) -> Any:
        return state

    def update(self, state: Any, action: Any, outcome: Any) -> Any:
        return self.agent.update(state, action, outcome)

    def observe(self, state: Any, context: Any) -> Any:
        return self.agent.observe(state, context)

    def needs(self) -> list[Capability]:
        return []

    def check_prior(self, prior: Belief) -> None:
        self.agent.check_prior(self.prior)

    def caveats(self, prior: Belief) -> list[str]:
        return self.agent.caveats(self.prior.as_prior())

    def resolved(self, periods: ArrayLike) -> Self:
        return super().resolved(periods).replace(prior=self.prior.with_room(periods))

    def prior_assumed_from(self, prior: Belief) -> Belief:
        return self.agent.prior_assumed_from(self.prior)

    def find_own_prior(self) -> Belief:
        return self.agent.find_own_prior() or self.prior

    def with_first_context(self, context: Any) -> Self:
        return super().with_first_context(context).replace(prior=self.prior.with_context(context))


def with_prior(agent: Agent, prior: Belief) -> WithPrior:
    """``agent``, starting from ``prior`` whatever the run's prior is.

    The run's prior still draws the worlds, and recorders still read its posterior. So agents with
    different priors meet the same worlds, and their information is measured alike.

    >>> import itcb_jax as itcb
    >>> with_prior(itcb.thompson(), itcb.bernoulli_bandit(3, reward_prior=(9, 1))).find_own_prior().arms
    3
    """
    if not isinstance(prior, Belief):
        raise ValueError(
            f"prior must be a prior, such as itcb.bernoulli_bandit(4), not {prior!r:.60}"
        )
    wrapped = WithPrior(agent, prior)
    wrapped.check_prior(prior)
    return wrapped
