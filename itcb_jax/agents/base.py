"""The protocol of agents."""

from typing import Any, Self

import jax
from jax import Array, lax
from jax.typing import ArrayLike

from itcb_jax.agents.logs import checked_log
from itcb_jax.numerics.struct import Struct, compiled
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

    def update_from_log(self, state: Any, actions: Any, outcomes: Any, contexts: Any = None) -> Any:
        """The state after many periods, stacked on a leading axis, as repeated updates give it.

        A contextual bandit's ``contexts`` are the actions of each period, [period, count, dim].
        """
        log = checked_log(getattr(state, "belief", state), actions, outcomes, contexts)
        if contexts is not None and len(log[2]):
            state = self.observe(state, log[2][0])
        return self._replayed(state, log) if len(jax.tree.leaves(log)[0]) else state

    @compiled
    def _replayed(self, state: Any, log: tuple[Any, Any, Any]) -> Any:
        def one_period(state: Any, seen: tuple[Any, Any, Any]) -> tuple[Any, None]:
            action, outcome, context = seen
            state = state if context is None else self.observe(state, context)
            return self.update(state, action, outcome), None

        return lax.scan(one_period, state, log)[0]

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

    def assumed_prior(self, prior: Belief) -> Belief:
        """The prior that the agent starts from, if it replaces the one that it is given."""
        return prior

    def caveats(self, prior: Belief) -> list[str]:
        """Why the agent's guarantee does not hold under this prior, if it does not."""
        return []

    def posterior(self, state: Any) -> Belief | None:
        """The exact posterior, if the state holds it: recorders then need not keep their own."""
        inherited = type(self).init is Agent.init and type(self).update is Agent.update
        return state if inherited else None


def require_model(agent: str, prior: Any, is_supported: bool, needs: str) -> None:
    """Refuse a prior on which an agent is not defined."""
    if not is_supported:
        raise UnsupportedError(
            f"{agent} is not defined on this {type(prior).__name__}: it needs {needs}"
        )
