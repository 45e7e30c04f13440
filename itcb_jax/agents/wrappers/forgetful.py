"""What the wrappers that forget share: each changes the posterior in another agent's state."""

from typing import Any, ClassVar, NamedTuple

from jax.typing import ArrayLike

from itcb_jax.agents.timed import TimedPosterior
from itcb_jax.agents.wrappers.wrapper import Wrapper
from itcb_jax.capabilities import Capability, require
from itcb_jax.numerics.axes import Key
from itcb_jax.protocols import Belief, UnsupportedError


class ForgetfulState(NamedTuple):
    inner: Any
    prior: Any
    """What the agent inside believed at first, and goes back to."""
    memory: Any


class Forgetful(Wrapper[ForgetfulState]):
    way: ClassVar[Capability]

    def init(self, key: Key, prior: Belief, periods: ArrayLike) -> ForgetfulState:
        self.check_prior(prior)
        state = self.agent.init(key, prior, periods)
        if not isinstance(state, Belief | TimedPosterior):
            raise UnsupportedError(
                f"{self.kind_name()} needs an agent whose only memory is its posterior, such as "
                f"thompson, greedy or bayes_ucb, not {self.agent.kind_name()}. It goes inside "
                "batched and delayed"
            )
        # A state drops what it had derived from its belief, as it will at every update.
        return ForgetfulState(believing(state, belief_in(state)), belief_in(state), memory=None)

    def inner(self, state: ForgetfulState) -> Any:
        return state.inner

    def observe(self, state: ForgetfulState, context: Any) -> ForgetfulState:
        return state._replace(inner=self.agent.observe(state.inner, context))

    def needs(self) -> list[Capability]:
        return [] if self.find_own_prior() else [*self.agent.needs(), self.way]

    def check_prior(self, prior: Belief) -> None:
        self.agent.check_prior(prior)
        require(self.kind_name(), [self.way], self.find_own_prior() or prior)


def belief_in(state: Belief | TimedPosterior) -> Any:
    return state if isinstance(state, Belief) else state.belief


def believing(state: Belief | TimedPosterior, belief: Belief) -> Belief | TimedPosterior:
    return belief if isinstance(state, Belief) else state.replace(belief=belief)
