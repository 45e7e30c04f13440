"""The protocol of agents."""

from typing import Any, Self

from jax import Array
from jax.typing import ArrayLike

from itcb_jax.numerics.struct import Struct
from itcb_jax.protocols import Belief, UnsupportedError


class Agent(Struct):
    """A decision rule, which never sees the environment. Its fields are its settings.

    Define ``act``. By default the state is the posterior; to keep another, define ``init`` and
    ``update`` too.
    """

    def init(self, key: Array, prior: Any, periods: ArrayLike) -> Any:
        """The state before the first of ``periods`` periods."""
        return prior

    def act(self, key: Array, state: Any) -> Any:
        """The period's action."""
        raise UnsupportedError(f"{type(self).__name__} must define act(key, state)")

    def update(self, state: Any, action: Any, outcome: Any) -> Any:
        """The state after an outcome."""
        return state.update(action, outcome)

    def observe(self, state: Any, context: Any) -> Any:
        """The state once a contextual bandit has shown the period's actions."""
        if not hasattr(state, "with_context"):
            raise UnsupportedError(
                f"{type(self).__name__} must define observe(state, context) here"
            )
        return state.with_context(context)

    def resolved(self, periods: ArrayLike) -> Self:
        """This agent with the settings that depend on the number of periods filled in."""
        return self

    def caveats(self, prior: Belief) -> list[str]:
        """Why the agent's guarantee does not hold under this prior, if it does not."""
        return []

    def posterior(self, state: Any) -> Belief | None:
        """The exact posterior, if the state holds it: recorders then need not keep their own."""
        inherited = type(self).init is Agent.init and type(self).update is Agent.update
        return state if inherited else None
