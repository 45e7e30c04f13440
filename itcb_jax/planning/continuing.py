"""Planning for an MDP that never ends."""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from itcb_jax.numerics import checks
from itcb_jax.numerics.axes import Flag, PerPair, PerState, Scalar
from itcb_jax.numerics.barrier import materialise
from itcb_jax.planning.transitions import Transitions
from itcb_jax.planning.tuning import stored_by_action


class Gain(NamedTuple):
    gain: Scalar
    """The optimal average reward: within half the tolerance, if it ``converged``."""
    q: PerPair
    """Relative values. A policy that is greedy in them comes within the tolerance of the gain."""
    converged: Flag
    """False if the iterations ran out, as they do if the optimal gain depends on the start."""


class _Iterate(NamedTuple):
    number: Array
    values: PerState
    rise: PerState
    is_settled: Flag


def relative_value_iteration(
    transitions: Transitions, rewards: PerPair, tolerance: float = 1e-4, iterations: int = 100_000
) -> Gain:
    """The optimal gain, for mean rewards [state, action] and transitions that never change.

    Under any values, the gain lies between the least and the largest rise that a backup brings.
    Each iteration takes half of that rise, so that periodic chains converge too. A tolerance finer
    than the values' rounding is raised to that.
    """
    if transitions.layout.by_step:
        raise ValueError("transitions must be the same at every step, but these are by_step")
    totals = transitions.expect(jnp.ones(transitions.layout.states))
    checks.require("transitions", totals, lambda x: abs(x - 1) <= 1e-4, "need rows that sum to 1")
    shape = transitions.layout.states, transitions.layout.actions
    paid = checks.finite("rewards", rewards)
    paid = checks.floats(checks.broadcast("rewards", paid, shape, "state, action"))
    slack, most = checks.positive("tolerance", tolerance), checks.count("iterations", iterations)

    def backup(values: PerState) -> PerPair:
        return paid + transitions.expect(values)

    return iterated_gain(backup, shape[0], checks.floats(slack), most)


def iterated_gain(
    backup: Callable[[PerState], PerPair],
    states: int,
    tolerance: Scalar,
    iterations: int,
    share: float = 0.5,
) -> Gain:
    """Value iteration on any backup, which takes a ``share`` of each rise."""

    def assessed(count: Array, values: PerState) -> _Iterate:
        rise = materialise(stored_by_action(backup(values)).max(1) - values)
        rounding = 8 * jnp.finfo(values.dtype).eps * (abs(values).max() + abs(rise).max())
        return _Iterate(count, values, rise, jnp.ptp(rise) <= jnp.maximum(tolerance, rounding))

    def goes_on(now: _Iterate) -> Flag:
        return (now.number < iterations) & ~now.is_settled

    def iterate(now: _Iterate) -> _Iterate:
        return assessed(now.number + 1, materialise(now.values + (now.rise - now.rise[0]) * share))

    _, values, rise, is_settled = lax.while_loop(
        goes_on, iterate, assessed(jnp.int32(0), jnp.zeros(states))
    )
    gain = (rise.max() + rise.min()) / 2
    return Gain(gain, backup(values) - gain, is_settled)
