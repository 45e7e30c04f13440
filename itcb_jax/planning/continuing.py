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


class Iterate(NamedTuple):
    values: PerState
    rise: PerState
    """What a backup adds to them."""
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

    iteration = Iteration(backup, checks.floats(slack))
    start = iteration.at(jnp.zeros(shape[0]))
    return iteration.gain(iteration.repeated(lambda now: now.rise / 2, start, most))


class Iteration(NamedTuple):
    """Moves values towards those that a backup raises all alike, to within a tolerance."""

    backup: Callable[[PerState], PerPair]
    tolerance: Scalar | float

    def q(self, values: PerState) -> PerPair:
        return stored_by_action(self.backup(values))

    def at(self, values: PerState) -> Iterate:
        rise = materialise(self.q(values).max(1) - values)
        rounding = 8 * jnp.finfo(values.dtype).eps * (abs(values).max() + abs(rise).max())
        return Iterate(values, rise, jnp.ptp(rise) <= jnp.maximum(self.tolerance, rounding))

    def repeated(self, change: Callable[[Iterate], PerState], start: Iterate, most: int) -> Iterate:
        """Add ``change`` to the values until they settle, at ``most`` so many times."""

        def iterate(carried: tuple[Array, Iterate]) -> tuple[Array, Iterate]:
            count, now = carried
            step = change(now)
            return count + 1, self.at(materialise(now.values + (step - step[0])))

        def goes_on(carried: tuple[Array, Iterate]) -> Flag:
            return (carried[0] < most) & ~carried[1].is_settled

        return lax.while_loop(goes_on, iterate, (jnp.int32(0), start))[1]

    def gain(self, last: Iterate) -> Gain:
        gain = (last.rise.max() + last.rise.min()) / 2
        return Gain(gain, self.q(last.values) - gain, last.is_settled)
