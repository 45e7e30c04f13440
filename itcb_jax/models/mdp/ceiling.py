"""A ceiling on the posterior mean of a tabular MDP's optimal value. docs/certificate.md proves it."""

import jax.numpy as jnp
from jax import Array, lax

from itcb_jax.conjugate.cumulants import dirichlet_cumulants, reward_cumulants
from itcb_jax.models.mdp.posterior import MDPPosterior
from itcb_jax.numerics.axes import PerState, Scalar, Step
from itcb_jax.numerics.maximum import Cumulants, independent_maximum_ceiling

# The logarithm of the odds against a normal tail is about 3/2 of its z.
_Z_PER_LOG_ODDS = 2 / 3


def optimal_value_ceiling(belief: MDPPosterior) -> Scalar:
    """Values U that need not be optimistic, plus all that each pair is expected to exceed them by."""
    layout, start = belief.layout, belief.start
    chances, masses = belief.transitions.mean(), belief.transitions.alpha.sum(0)
    rewards = reward_cumulants(belief.rewards)

    def at(table: Array, step: Step | int) -> Array:
        """[..., action, state]."""
        return layout.factors(layout.transition_scopes, table, step)[0]

    def backup(step: Step | int, values: PerState) -> Cumulants:
        future = dirichlet_cumulants(values[:, None, None], at(chances, step), at(masses, step))
        return future.plus(Cumulants(*(at(x, step) for x in rewards)))

    second_reach = _second_reach(start, at(chances, 0))

    def earlier(values: PerState, step: Step) -> tuple[PerState, Scalar]:
        q, state_masses = backup(step, values), at(masses, step).sum(0)
        reach = jnp.where(step == 1, second_reach, 1)
        # The best U is exceeded about as often as its state is met, out of its reach.
        odds = jnp.maximum(reach * state_masses.sum() / state_masses - 1, 1)
        z = _Z_PER_LOG_ODDS * jnp.log(odds)
        values = (q.mean + z[None] * jnp.sqrt(q.variance)).max(0)
        return values, (reach * q.excess_ceiling(values[None]).sum(0)).sum()

    steps = jnp.arange(1, layout.horizon, dtype=jnp.int32)
    values, excesses = lax.scan(earlier, jnp.zeros(layout.states), steps, reverse=True)
    ceiling = (start * independent_maximum_ceiling(backup(0, values))).sum() + excesses.sum()
    return jnp.minimum(ceiling, layout.horizon * belief.rewards.ceiling)


def _second_reach(start: PerState, chances: Array) -> PerState:
    """At least the chance that any policy meets a state second, whatever that state's rows hold."""
    is_own = jnp.eye(len(start), dtype=bool)
    most = jnp.where(is_own, 1, jnp.minimum(chances.sum(1), 1))
    return (most * start[None]).sum(1)
