"""Backward induction: one scan, for any backup and any choice."""

from collections.abc import Callable
from typing import Protocol

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from itcb_jax.numerics import checks
from itcb_jax.numerics.axes import Key, PerPair, PerState, PerStepPair, Policy
from itcb_jax.numerics.choice import choose, tie_breakers
from itcb_jax.planning.policies import checked_policy, of_chosen
from itcb_jax.planning.tuning import stored_by_action

Backup = Callable[[Array, PerState], PerPair]
"""Maps a step and the next step's values to the step's Q."""


class Sizes(Protocol):
    """An MDP, or a belief about one."""

    @property
    def horizon(self) -> int: ...
    @property
    def states(self) -> int: ...
    @property
    def actions(self) -> int: ...


def backward_induction[Decision](
    mdp: Sizes, backup: Backup, choice: Callable[[Array, PerPair], tuple[PerState, Decision]]
) -> tuple[PerState, Decision]:
    """Go back from the last step, after which every value is 0.

    Args:
        mdp: anything with ``horizon``, ``states`` and ``actions``.
        backup: ``backup(step, values)`` gives Q, [state, action], from the next step's values.
        choice: ``choice(step, q)`` gives the step's values, [state], and any decision to keep.

    Returns:
        The first step's values, and every step's decision on a leading axis.
    """

    def earlier(values: PerState, step: Array) -> tuple[PerState, Decision]:
        q = backup(step, values)
        if jnp.shape(q) != (mdp.states, mdp.actions):
            raise ValueError(
                f"backup must return [state, action] = {[mdp.states, mdp.actions]}, not "
                f"{list(jnp.shape(q))}"
            )
        return choice(step, stored_by_action(jnp.asarray(q, float)))

    steps = jnp.arange(mdp.horizon, dtype=jnp.int32)
    return lax.scan(earlier, jnp.zeros(mdp.states), steps, reverse=True)


def optimal_values(mdp: Sizes, backup: Backup) -> PerState:
    """The optimal value of each state at the first step."""
    return backward_induction(mdp, backup, lambda _, q: (q.T.max(0), None))[0]


def action_values(mdp: Sizes, backup: Backup) -> PerStepPair:
    """The optimal Q, [step, state, action]."""
    return backward_induction(mdp, backup, lambda _, q: (q.T.max(0), q.T))[1].swapaxes(1, 2)


def greedy_policy(key: Key, mdp: Sizes, backup: Backup) -> Policy:
    """An optimal policy, [step, state], with every tie broken independently at random.

    >>> import jax, itcb_jax as itcb
    >>> river = itcb.worlds.river_swim(states=3, horizon=2)
    >>> greedy_policy(jax.random.key(0), river, river.backup)[0].tolist()
    [0, 1, 1]
    """
    breakers = tie_breakers(key, (mdp.horizon,))
    return backward_induction(mdp, backup, lambda step, q: choose(_at(breakers, step), q.T))[1]


def soft_policy(mdp: Sizes, backup: Backup, temperature: ArrayLike) -> PerStepPair:
    """The chances, [step, state, action], that maximise reward plus ``temperature`` times entropy.

    A state's value is the soft maximum T log sum exp(Q / T), and an action's chance is
    exp((Q - value) / T).
    """
    heat = checks.floats(checks.positive("temperature", temperature))

    def soft_maximum(_: Array, q: PerPair) -> tuple[PerState, PerPair]:
        best = q.max(1)
        logits = (q - best[:, None]) / heat
        return best + heat * jax.nn.logsumexp(logits, 1), jax.nn.softmax(logits, 1)

    return backward_induction(mdp, backup, soft_maximum)[1]


def policy_values(mdp: Sizes, backup: Backup, policy: ArrayLike) -> PerState:
    """The exact value of each state at the first step.

    ``policy`` holds actions, [step, state], or their chances, [step, state, action].
    """
    rules = checked_policy(policy, mdp.horizon, mdp.states, mdp.actions)

    def follow(step: Array, q: PerPair) -> tuple[PerState, None]:
        return of_chosen(_at(rules, step), q), None

    return backward_induction(mdp, backup, follow)[0]


def _at(array: Array, step: Array) -> Array:
    return lax.dynamic_index_in_dim(array, step, keepdims=False, allow_negative_indices=False)
