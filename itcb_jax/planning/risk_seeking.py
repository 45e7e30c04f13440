"""Soft planning with a bonus of variance / (2 temperature), and the temperature that suits it."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from itcb_jax.numerics.axes import Flag, PerPair, PerRewardRow, PerState, PerStepPair, Scalar, Step
from itcb_jax.numerics.elementary import logarithm
from itcb_jax.planning.bellman import bellman_backup
from itcb_jax.planning.induction import soft_policy
from itcb_jax.planning.occupancy import occupancies
from itcb_jax.planning.transitions import Transitions

# For rewards whose range is 1. Any colder, and rounding would decide between actions that tie.
_COLDEST = 1e-6
_TOLERANCE = 0.01
_MOST_ROUNDS = 40
_LONGEST_STRIDE = 2.0


class _Search(NamedTuple):
    """Its points are logarithms of the temperature."""

    rounds: Array
    point: Scalar
    """The next to try."""
    last: Scalar
    excess: Scalar
    """log(2 T^2 entropy / variance) / 2 at the last point. It has the sign of the worth's slope."""
    low: Scalar
    high: Scalar
    policy: PerStepPair


class RiskSeeking(NamedTuple):
    """An MDP whose rewards have a range of about 1, with a variance for each step and pair.

    At temperature T, a policy is worth its reward + T entropy + variance / (2 T), each summed over
    its expected visits. The best policy's worth is convex in T.
    """

    dynamics: Transitions
    rewards: PerRewardRow
    variances: Callable[[Step], PerPair]
    start: PerState

    def policy(self, temperature: Scalar) -> PerStepPair:
        """The policy of most worth."""
        layout, temperature = self.dynamics.layout, jnp.maximum(temperature, _COLDEST)
        plain = bellman_backup(layout, self.rewards, self.dynamics.expect)

        def backup(step: Step, values: PerState) -> PerPair:
            # A constant changes no chance, and the bonuses add up to one that would cost digits.
            return plain(step, values - values.max()) + self.variances(step) / (2 * temperature)

        return soft_policy(layout, backup, temperature)

    def best_policy(self) -> PerStepPair:
        """The policy at the temperature where that worth is least: 2 T^2 entropy = variance."""
        layout = self.dynamics.layout
        if layout.actions == 1:
            return jnp.ones((layout.horizon, layout.states, 1))
        variances = jax.vmap(self.variances)(jnp.arange(layout.horizon, dtype=jnp.int32))
        tiny = jnp.finfo(variances.dtype).tiny

        def tried(now: _Search) -> _Search:
            policy = self.policy(jnp.exp(now.point))
            visits = occupancies(self.dynamics, self.start, policy)
            entropy = -(visits * logarithm(jnp.maximum(policy, tiny))).sum()
            variance = (visits * variances).sum()
            balance = jnp.log(jnp.maximum(variance, tiny)) - jnp.log(jnp.maximum(2 * entropy, tiny))
            excess = jnp.where(variance > 0, now.point - balance / 2, _LONGEST_STRIDE)
            return _next(now, excess)._replace(policy=policy)

        def goes_on(now: _Search) -> Flag:
            is_far = (abs(now.excess) > _TOLERANCE) & (now.high - now.low > _TOLERANCE)
            return is_far & (now.point != now.last) & (now.rounds < _MOST_ROUNDS)

        first = jnp.log(jnp.maximum(jnp.sqrt(variances.mean()), _COLDEST))
        far = jnp.full_like(first, jnp.inf)
        start = _Search(jnp.int32(0), first, far, far, -far, far, jnp.zeros_like(variances))
        return lax.while_loop(goes_on, tried, start).policy


def _next(now: _Search, excess: Scalar) -> _Search:
    """A secant step towards an excess of 0, which bisects if it would leave the bracket."""
    low = jnp.where(excess < 0, now.point, now.low)
    high = jnp.where(excess < 0, now.high, now.point)
    slope = (excess - now.excess) / (now.point - now.last)
    slope = jnp.where(slope > 0.5, slope, 1)
    point = now.point - jnp.clip(excess / slope, -_LONGEST_STRIDE, _LONGEST_STRIDE)
    point = jnp.where((low <= point) & (point <= high), point, (low + high) / 2)
    point = jnp.maximum(point, jnp.log(_COLDEST))
    return _Search(now.rounds + 1, point, now.point, excess, low, high, now.policy)
