"""A policy holds actions, [step, state], or is stochastic, and holds chances, [step, state, action].

Its *rule* is one step's part.
"""

from typing import Any

import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from itcb_jax.numerics import checks, random
from itcb_jax.numerics.axes import Flag, Key, PerPair, PerState, PerStepPair, Policy
from itcb_jax.numerics.choice import categorical, running_total

# Wide enough for a soft maximum in float32, and far too narrow for scores that were never normalised.
_SUM_TOLERANCE = 1e-3


def is_stochastic(policy: ArrayLike) -> bool:
    return jnp.ndim(policy) == 3


def checked_policy(policy: ArrayLike, horizon: int, states: int, actions: int) -> Array:
    """The policy as an array. Chances are scaled to sum to 1, so that values and draws agree."""
    given = policy if checks.is_traced(policy) else checks.finite("a policy", policy)
    if not is_stochastic(given):
        return checks.indices("a policy", given, actions, (horizon, states))
    chances = checks.nonnegative("a stochastic policy", given, None)
    if chances.shape != (horizon, states, actions):
        raise ValueError(
            f"a stochastic policy must be [step, state, action] = {[horizon, states, actions]}, "
            f"not {list(chances.shape)}"
        )
    checks.require("a stochastic policy", chances, _sums_to_one, "needs chances that sum to 1")
    return checks.floats(chances / chances.sum(2, keepdims=True))


def is_valid(policy: ArrayLike, horizon: int, states: int, actions: int) -> Flag:
    """What :func:`checked_policy` cannot see of a traced policy."""
    checked = checked_policy(policy, horizon, states, actions)
    if not is_stochastic(checked):
        return jnp.all(checked.astype(jnp.uint32) < actions)
    chances = jnp.asarray(policy, float)
    return jnp.all(chances >= 0) & jnp.all(_sums_to_one(chances))


def _sums_to_one(chances: Any) -> Any:
    return abs(chances.sum(-1) - 1) <= _SUM_TOLERANCE


def drawn_policy(key: Key, chances: PerStepPair) -> Policy:
    """An episode meets one state at each step, so all of a step's states can share one draw."""
    uniforms = random.uniform(key, (len(chances), 1), chances.dtype)
    return categorical(uniforms, running_total(jnp.moveaxis(chances, 2, 0)))


def chances_of(rule: Array, actions: int) -> PerPair:
    return rule if rule.ndim == 2 else _is_chosen(rule, actions).T.astype(float)


def of_chosen(rule: Array, q: PerPair) -> PerState:
    """The expectation of Q under a rule. An action that is never taken may be worth infinity."""
    if rule.ndim == 2:
        return jnp.where(rule > 0, rule * q, 0).sum(1)
    return jnp.where(_is_chosen(rule, q.shape[1]), q.T, 0).sum(0)


def _is_chosen(rule: Array, actions: int) -> Array:
    """[action, state]."""
    return lax.broadcasted_iota(rule.dtype, (actions, len(rule)), 0) == rule[None]
