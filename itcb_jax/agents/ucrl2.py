"""UCRL2 for episodes of a fixed length."""

import math
from typing import Any, Self

import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from itcb_jax.agents.empirical import EmpiricalMDP
from itcb_jax.agents.tabular import RewardRange, no_experience, unbounded_rewards
from itcb_jax.agents.ucb import Optimist
from itcb_jax.models.mdp.belief import MDP
from itcb_jax.numerics import checks
from itcb_jax.numerics.barrier import materialise
from itcb_jax.numerics.struct import compiled
from itcb_jax.planning import induction
from itcb_jax.protocols import Belief


def best_in_balls(values: Array, centres: Array, radii: Array) -> Array:
    """For each of ``centres``, [state, ...], the highest mean of ``values`` in its L1 ball.

    Half the radius moves to the best state, from the worst states first. All balls share one
    ranking, and each finds by bisection how many states it empties: nothing is sorted or gathered.
    """
    states, index = len(values), jnp.arange(len(values))
    is_tied = values[:, None] == values[None]
    is_worse = jnp.where(is_tied, index[:, None] < index[None], values[:, None] < values[None])
    column = (states, *[1] * radii.ndim)
    ranks = is_worse.sum(0, dtype=jnp.int32).reshape(column)
    gaps = (values.max() - values).reshape(column)

    def bisect(found: tuple[Array, Array], stride: Array) -> tuple[tuple[Array, Array], None]:
        emptied, moved = found
        mass = jnp.where(ranks < (emptied + stride)[None], centres, 0).sum(0)
        fits = mass <= radii / 2
        return (jnp.where(fits, emptied + stride, emptied), jnp.where(fits, mass, moved)), None

    strides = 2 ** jnp.arange((states - 1).bit_length(), dtype=jnp.int32)
    nothing = jnp.zeros(radii.shape, jnp.int32), jnp.zeros_like(radii)
    emptied, moved = lax.scan(bisect, nothing, strides, reverse=True)[0]
    remainders = jnp.maximum(centres - (radii / 2 - moved)[None], 0)
    left = jnp.where(ranks == emptied[None], remainders, centres)
    return values.max() - jnp.where(ranks < emptied[None], 0, left * gaps).sum(0)


class Plausible(EmpiricalMDP):
    delta: Any = None

    @classmethod
    def around(cls, experience: EmpiricalMDP, delta: Any) -> Self:
        return cls(**vars(experience), delta=checks.floats(delta))


class UCRL2(Optimist, kind="ucrl2"):
    def init(self, key: Array, prior: MDP, periods: ArrayLike) -> Plausible:
        return Plausible.around(no_experience("ucrl2", prior), self.resolved(periods).delta)

    def backup(self, state: Plausible) -> induction.Backup:
        """One step of extended value iteration."""
        layout, counts, transitions = state.layout, state.rewards.counts, state.transitions()
        high, _, noise = RewardRange.of(state.belief)
        time = 1 + layout.horizon * state.episodes.astype(float)
        log_term = (
            math.log(2 * layout.actions * layout.blocks) + jnp.log(time) - jnp.log(state.delta)
        )
        width = self.scale * jnp.sqrt(14 / jnp.maximum(counts, 1).astype(float))
        upper = state.rewards.mean() + width * noise * jnp.sqrt(math.log(layout.states) + log_term)
        rewards = materialise(jnp.where(counts > 0, jnp.minimum(upper, high), high))
        radii = materialise(width * jnp.sqrt(layout.states * log_term))

        def backup(step: Array, values: Array) -> Array:
            reward, centres, radius = (
                layout.at_step(x, step) for x in (rewards, transitions, radii)
            )
            # A pair never visited has no mass to keep, so it gets the best value whatever its radius.
            return reward + best_in_balls(values, centres, radius)

        return backup

    @compiled
    def act(self, key: Array, state: Plausible) -> Array:
        return induction.greedy_policy(key, state.layout, self.backup(state))

    def caveats(self, prior: Belief) -> list[str]:
        return unbounded_rewards(prior)


def ucrl2(delta: float | None = None, scale: float = 1.0) -> UCRL2:
    """Plan with the best rewards and transitions near the empirical ones.

    At step t of the run, a pair with N visits has its reward within sqrt(7 log(2 S A t / delta) /
    (2 N)), and its transitions within sqrt(14 S log(2 A t / delta) / N) in L1. These sets are from
    Jaksch, Ortner and Auer, "Near-optimal regret bounds for reinforcement learning", JMLR 2010.
    This form plans before every episode, by backward induction. With ``by_step``, A counts the
    actions of all steps.

    Args:
        delta: the chance that the bound fails. The default is 1 / periods.
        scale: multiplies both widths. Anything but 1 voids the guarantee.
    """
    return UCRL2.create(delta, scale)
