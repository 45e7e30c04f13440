"""When to leave a Bernoulli arm for a wage: backward induction over a band of its counts."""

import contextlib
import math
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from scipy.special import betainc, betaincinv

from itcb_jax.numerics import checks
from itcb_jax.numerics.barrier import materialise
from itcb_jax.theory.floors.arms import NANOSECONDS, ArmKinds, Plan, longest_run

_TILE = 32
_ENOUGH_CELLS = 4096
_LEAST_DEPTH = 16
# The cells and the band's width, over the root of the depth.
_BALANCE, _BAND = 5, 3
# Rough costs, in nanoseconds: of a state, of a depth's edge, and of a last state's Beta integral.
_STATE, _EDGE, _LAST_STATE = 1, 40, 500


class BetaArms(ArmKinds):
    """A plan's resolution is its depth: the number of pulls after which an arm is revealed."""

    @classmethod
    def of(cls, parameters: np.ndarray) -> Self:
        is_known = (parameters == 0).any(1)
        known = (parameters[is_known, 0] > 0).astype(float).max(initial=-np.inf)
        kinds, counts = np.unique(parameters[~is_known], axis=0, return_counts=True)
        return cls(kinds, counts, float(known))

    @property
    def _columns(self) -> np.ndarray:
        return self.parameters.T[..., None]

    def means(self) -> np.ndarray:
        return self.parameters[:, 0] / self.parameters.sum(1)

    def quantiles(self, levels: np.ndarray) -> np.ndarray:
        return betaincinv(*self._columns, levels)

    def chances_below(self, points: np.ndarray) -> np.ndarray:
        return betainc(*self._columns, points)

    def shortfalls(self, points: np.ndarray) -> np.ndarray:
        a, b = self._columns
        return points * betainc(a, b, points) - a / (a + b) * betainc(a + 1, b, points)

    def plan(self, periods: float, effort: float) -> Plan:
        def cost(depth: int) -> float:
            states = _band(depth)
            each = depth * (states * _STATE + _EDGE) + min(states, depth + 1) * _LAST_STATE
            return len(self.counts) * each / NANOSECONDS

        def balanced(depth: int) -> int:
            return math.ceil(_BALANCE * depth**0.5)

        depth = int(min(2 * periods, 2**20))
        while depth > _LEAST_DEPTH and cost(depth) * balanced(depth) > effort:
            depth = int(depth / 1.05)
        cells = max(
            balanced(max(depth, _LEAST_DEPTH)), int(min(effort / cost(depth), _ENOUGH_CELLS))
        )
        longest = longest_run(cells, self.parameters.sum(1).min())
        return Plan(min(periods, longest), cells, depth, cells * cost(depth))

    def premiums(self, wages: np.ndarray, plan: Plan) -> np.ndarray:
        a, b, wage = (x.ravel() for x in np.broadcast_arrays(*self._columns, wages))
        depth = int(plan.resolution)
        gains = retirement_gains(a, b, wage, 1 - 1 / plan.periods, depth, _band(depth))
        return gains.reshape(-1, len(wages)) + self.means()[:, None] - wages


def _band(depth: int) -> int:
    """At least three standard deviations either side. Powers of two share their compiled code."""
    return 2 ** math.ceil(math.log2(max(_BAND * depth**0.5, 32)))


def retirement_gains(
    a: np.ndarray, b: np.ndarray, wage: np.ndarray, discount: float, depth: int, band: int
) -> np.ndarray:
    """At least phi(wage) less the arm's mean, for each Beta(a, b) and its wage."""
    tiles = np.resize(np.stack([a, b, wage], 1), (-(-len(a) // _TILE), _TILE, 3)).swapaxes(1, 2)
    gains = []
    with jax.enable_x64(True), checks.at_once(), _on_host():
        for wins, losses, wages in tiles:
            first = _first_count(np, wages, depth, band)
            last = _revealed(wins, losses, wages, first, depth, band)
            gains.append(_induction(wins, losses, wages, first, last, discount, depth))
        return np.concatenate(gains)[: len(a)]


def _on_host() -> contextlib.AbstractContextManager[Any]:
    """An accelerator would spend its time launching so many small steps."""
    try:
        return jax.default_device(jax.local_devices(backend="cpu")[0])
    except RuntimeError:  # JAX_PLATFORMS leaves the CPU out.
        return contextlib.nullcontext()


def _first_count(xp: Any, wage: Any, pulls: Any, band: int) -> Any:
    """The fewest successes in the band, which follows an arm that is as good as the wage."""
    return xp.maximum(xp.minimum(xp.floor(wage * pulls) - band // 2, pulls + 1 - band), 0)


def _revealed(
    a: np.ndarray, b: np.ndarray, wage: np.ndarray, first: np.ndarray, depth: int, band: int
) -> np.ndarray:
    """E(wage - theta)+ after ``depth`` pulls, [count, lane]."""
    wins = first + np.arange(min(band, depth + 1) + 1)[:, None]
    # The chances one pull later give both the chance now and the partial mean.
    later = betainc(a + wins, b + (depth + 1 - wins), wage)
    mean = (a + wins[:-1]) / (a + b + depth)
    gains = wage * (1 - mean) * later[:-1] - (1 - wage) * mean * later[1:]
    return np.pad(gains, ((0, band - len(gains)), (0, 0)))


@jax.jit
def _induction(
    a: Array, b: Array, wage: Array, first: Array, last: Array, discount: Array, depth: Array
) -> Array:
    band = len(last)
    offsets = jnp.arange(band, dtype=float)[:, None]

    def earlier(step: Array, later: tuple[Array, Array]) -> tuple[Array, Array]:
        first, gains = later
        pulls = (depth - 1 - step).astype(float)
        is_moved = first > _first_count(jnp, wage, pulls, band)
        # The band reads one state that lies outside the next one.
        wins = jnp.minimum(jnp.where(is_moved, first - 1, first + band), pulls + 1)
        edge = _shortfall_ceiling(a + wins, b + (pulls + 1 - wins), wage)[None]
        first = first - is_moved.astype(float)
        padded = materialise(jnp.concatenate([materialise(edge), gains, materialise(edge)]))
        lost = jnp.where(is_moved[None], padded[:-2], padded[1:-1])
        won = jnp.where(is_moved[None], padded[1:-1], padded[2:])
        share = materialise(1 / (a + b + pulls))
        mean = jnp.minimum(((a + first)[None] + offsets) * share[None], 1)
        return first, jnp.maximum(wage[None] - mean, discount * (lost + mean * (won - lost)))

    return lax.fori_loop(0, depth, earlier, (first, last))[1][0]


def _shortfall_ceiling(a: Array, b: Array, wage: Array) -> Array:
    """At least E(wage - theta)+ under Beta(a, b), and close to it in either tail."""
    mean, rest = a / (a + b), b / (a + b)
    exponent = a * jnp.log(wage / mean) + b * jnp.log((1 - wage) / rest)
    tail = jnp.sqrt(mean * rest / (2 * math.pi * (a + b))) * jnp.exp(exponent)
    return jnp.maximum(wage - mean, 0) + tail
