"""The state of an agent that follows one plan for many steps of an MDP that never ends."""

from typing import Any, Self, cast

import jax
import jax.numpy as jnp
from jax import Array, lax

from itcb_jax.models.continuing.history import StepLearner
from itcb_jax.models.continuing.moves import Moves, Transition
from itcb_jax.numerics import random
from itcb_jax.numerics.axes import Count, Flag, Key, RowVisits, Rule
from itcb_jax.numerics.entries import get_at, set_at
from itcb_jax.numerics.struct import Struct, compiled, static
from itcb_jax.protocols import Learner


class Episode(Struct):
    """The steps that follow one plan."""

    rule: Rule
    visits_left: RowVisits
    """Until each pair's visits have doubled."""
    length: Count
    """The steps so far."""
    last_length: Count
    number: Count
    is_over: Flag


def _before_any(belief: Any) -> Episode:
    rule, zero = jnp.zeros(belief.one_step.layout.states, jnp.int32), jnp.int32(0)
    return Episode(rule, belief.visits(), jnp.int32(1), zero, zero, jnp.bool_(True))


class Replanner(Learner[Array, Transition]):
    """A subclass says how to plan. By default an episode ends once some pair's visits have doubled.

    A plan depends on this state alone, so it is the same whenever it is made.
    """

    belief: StepLearner
    key: Key
    episode: Episode
    settings: Any
    waits: bool = static()
    """Whether ``update`` leaves a plan that is due to the simulator."""

    @classmethod
    def starting(cls, key: Key, belief: Any, settings: Any = None) -> Self:
        state = cls(belief, key, _before_any(belief), settings, waits=False)
        return state.replace(episode=state._next_episode())

    def unplanned(self) -> Self:
        """The starting state, with its first plan still due."""
        return self.replace(episode=_before_any(self.belief))

    def plan(self, key: Key) -> Rule:
        """The action in each state, for the next episode."""
        return self.belief.rule_by_estimate(key)

    def is_over(self, visits_left: Count) -> Flag:
        """Whether to plan again, after a step from a pair that has so many visits left."""
        return visits_left <= 0

    def allowance(self, visits: RowVisits) -> RowVisits:
        """The visits left at the start of an episode."""
        return jnp.maximum(visits, 1)

    @property
    def action(self) -> Count:
        """The plan's, in the present state."""
        return get_at(self.belief.state, self.episode.rule)

    def update(self, action: Array, outcome: Transition) -> Self:
        if self.waits:
            return self._updated(action, outcome)
        return _updated_and_replanned(self, *self.checked(action, outcome))

    def _updated(self, action: Array, outcome: Transition) -> Self:
        episode, row = self.episode, self.get_action_space().row(outcome.state, action)
        left = get_at(row, episode.visits_left) - 1
        episode = episode.replace(
            visits_left=set_at(row, episode.visits_left, left), length=episode.length + 1
        )
        belief = self.belief.update(action, outcome).with_context(outcome.next_state)
        state = self.replace(belief=belief, episode=episode)
        return state.replace(episode=episode.replace(is_over=episode.is_over | state.is_over(left)))

    def replanned(self) -> Self:
        """With a new episode, if this one is over."""
        episode = lax.cond(self.episode.is_over, self._next_episode, lambda: self.episode)
        return self.replace(episode=episode)

    def _next_episode(self) -> Episode:
        return _first_of_episode(self.replace(waits=False))

    def with_context(self, context: Any) -> Self:
        return self.replace(belief=self.belief.with_context(context))

    def get_action_space(self) -> Moves:
        return self.belief.get_action_space()

    def checked(self, action: Any, outcome: Any, ndim: int = 0) -> tuple[Array, Transition]:
        return self.belief.checked(action, outcome, ndim)

    def random_action(self, key: Key) -> Count:
        return self.belief.random_action(key)

    def best_by_estimate(self, key: Key) -> Count:
        """By the estimate as it was when the episode began."""
        return self.action


@compiled
def _updated_and_replanned[State: Replanner](
    state: State, action: Array, outcome: Transition
) -> State:
    return state._updated(action, outcome).replanned()


@compiled
def _first_of_episode(state: Replanner) -> Episode:
    last = state.episode
    rule = state.plan(random.fold_in(state.key, last.number))
    left = state.allowance(state.belief.visits())
    return Episode(rule, left, jnp.int32(0), last.length, last.number + 1, jnp.bool_(False))


def replanners_in(state: Any) -> list[Replanner]:
    """Those in an agent's state, inside any wrappers."""
    return list(filter(_is_replanner, jax.tree.leaves(state, _is_replanner)))


def with_each_replanner[State](change: Any, state: State) -> State:
    def changed(part: Any) -> Any:
        return change(part) if _is_replanner(part) else part

    return cast(State, jax.tree.map(changed, state, is_leaf=_is_replanner))


def _is_replanner(part: Any) -> bool:
    return isinstance(part, Replanner)
