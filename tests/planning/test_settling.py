"""The planner that stops early, against backward induction in NumPy."""

import jax
import numpy as np
import pytest
from scipy import sparse

import itcb_jax as itcb
from itcb_jax.planning.settling import settling_policy
from itcb_jax.planning.sparse import Sparse
from support import errors_from

STATES, HORIZON = 256, 300
KEY = jax.random.key(0)


def mixing():
    rng = np.random.default_rng(0)
    chances = np.zeros((STATES, 2, STATES))
    for pair in np.ndindex(STATES, 2):
        chances[pair][rng.choice(STATES, 4, replace=False)] = rng.dirichlet(np.full(4, 3))
    return chances, rng.random((STATES, 2))


def distant_goal():
    """Staying pays a little. Only with over 255 steps left is the far end worth the walk."""
    chances = np.stack([np.eye(STATES), np.eye(STATES, k=1)], 1)
    chances[-1, 1, -1] = 1
    rewards = np.zeros((STATES, 2))
    rewards[:, 0], rewards[-1] = 1e-3, 1
    return chances, rewards


def beside_a_jackpot():
    """State 0, which nothing leads to, pays once, and dwarfs every other value."""
    chances, rewards = distant_goal()
    chances[0], rewards[0] = chances[1, 1], 1e7
    return chances, rewards


def faint_over_an_offset():
    chances, rewards = distant_goal()
    rewards[-1] = 0.02
    return chances, np.float32(rewards + 100).astype(float)


def world_of(chances, rewards):
    return itcb.worlds.from_arrays(sparse.coo_array(chances), rewards, HORIZON)


def worst_loss(chances, rewards, policy):
    """Over all steps and states, as a share of the value."""
    best = followed = np.zeros(STATES)
    losses = []
    for rule in np.asarray(policy)[::-1]:
        best = (rewards + chances @ best).max(1)
        followed = (rewards + chances @ followed)[np.arange(STATES), rule]
        losses.append((1 - followed / best).max())
    return max(losses)


@pytest.mark.parametrize("arrays", [mixing, distant_goal, beside_a_jackpot, faint_over_an_offset])
def test_the_policy_is_optimal_at_every_step(arrays, precision):
    chances, rewards = arrays()
    world = world_of(chances, rewards)
    assert isinstance(world.dynamics, Sparse)
    policy = jax.jit(world.best_action)(KEY)
    tolerance = 8 * np.finfo(precision).eps
    assert worst_loss(chances, rewards, policy) <= tolerance
    too_soon = policy.at[:-3].set(policy[-3])
    assert worst_loss(chances, rewards, too_soon) > 100 * tolerance


def test_it_stops_backing_up_and_still_breaks_ties_afresh():
    chances, rewards = (np.repeat(x[:, :1], 2, 1) for x in mixing())
    world, steps = world_of(chances, rewards), []

    def backup(step, values):
        jax.debug.callback(steps.append, step)
        return world.backup(step, values)

    policy = np.asarray(jax.jit(lambda key: settling_policy(key, world, backup))(KEY))
    jax.effects_barrier()
    assert 5 < len(steps) < 60
    assert errors_from((policy[:100] == policy[100:200]).ravel(), 0.5) < 4
