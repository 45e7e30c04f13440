"""What every wrapper passes on to the agent inside it."""

from typing import Any, Self

from jax.typing import ArrayLike

from itcb_jax.agents.base import Agent
from itcb_jax.capabilities import Capability
from itcb_jax.numerics.axes import Count, Key
from itcb_jax.protocols import Belief, Confidence, Learner


class Wrapper[State](Agent[Belief, State, Any, Any]):
    agent: Agent

    def __post_init__(self) -> None:
        if not isinstance(self.agent, Agent):
            mend = ": call it" if callable(self.agent) else ""
            raise ValueError(
                f"agent must be an agent, such as itcb.thompson(), not {self.agent!r:.60}{mend}"
            )

    def inner(self, state: State) -> Any:
        """The state from which the agent inside acts."""
        raise NotImplementedError

    def key_for(self, stream: Key, period: Count) -> Key:
        return self.agent.key_for(stream, period)

    def act(self, key: Key, state: State) -> Any:
        return self.agent.act(key, self.inner(state))

    def recommend(self, key: Key, state: State) -> Any:
        return self.agent.recommend(key, self.inner(state))

    def learner_in(self, state: State) -> Learner | None:
        return self.agent.learner_in(self.inner(state))

    def needs(self) -> list[Capability]:
        return self.agent.needs()

    def check_prior(self, prior: Belief) -> None:
        self.agent.check_prior(prior)

    def caveats(self, prior: Belief) -> list[str]:
        return self.agent.caveats(prior)

    def resolved(self, periods: ArrayLike) -> Self:
        return self.replace(agent=self.agent.resolved(periods))

    def confidence_settings(self) -> Confidence:
        return self.agent.confidence_settings()

    def prior_assumed_from(self, prior: Belief) -> Belief:
        return self.agent.prior_assumed_from(prior)

    def find_own_prior(self) -> Belief | None:
        return self.agent.find_own_prior()

    def with_first_context(self, context: Any) -> Self:
        return self.replace(agent=self.agent.with_first_context(context))
