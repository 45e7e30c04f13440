"""Whether an environment that changes shows agents anything new."""

import operator

import jax

from itcb_jax.numerics.axes import Key
from itcb_jax.numerics.overrides import overrides
from itcb_jax.protocols.environment import Environment


def has_new_contexts(environment: Environment, key: Key) -> bool:
    """Whether a context comes before every period."""
    later = environment.advance(key) or environment
    if overrides(environment, Environment, "react") and later.context() is not None:
        action = later.best_action(key)
        later = later.react(action, later.step(key, action))
    return shows_context(environment, later)


def shows_context(before: Environment, after: Environment) -> bool:
    """A world may change and still show the very same arrays."""
    old, new = (jax.tree.leaves(environment.context()) for environment in (before, after))
    is_same = len(old) == len(new) and all(map(operator.is_, old, new))
    return after is not before and not is_same
