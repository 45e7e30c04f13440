import itertools
import math

import jax
import numpy as np
import pytest
from scipy import stats

import itcb_jax as itcb
from itcb_jax.worlds import default_prior, grid_world, random_mdp
from support import errors_from, final, keys


def grid_value(rows, columns, horizon, slip):
    """Value iteration over cells, with no table of transitions."""
    values = np.zeros((rows, columns))
    for _ in range(horizon):
        edged = np.pad(values, 1, "edge")
        near = np.stack([edged[1:-1, :-2], edged[1:-1, 2:], edged[:-2, 1:-1], edged[2:, 1:-1]])
        values = ((1 - slip) * near + slip / 3 * (near.sum(0) - near)).max(0)
        values[-1, -1] += 1
    return values[0, 0]


def test_the_default_grid_has_the_value_that_the_manual_gives(float64):
    value = itcb.optimal_value(grid_world())
    assert value == pytest.approx(grid_value(10, 10, 50, 0.2), abs=1e-11)
    assert value == pytest.approx(22.094, abs=5e-4)


def test_a_grid_of_any_slip_agrees_with_value_iteration_and_closed_forms():
    def value(slip, horizon=9):
        return itcb.optimal_value(grid_world(2, 5, horizon, slip))

    for slip in 0.1, 0.75, 1:
        assert value(slip) == pytest.approx(grid_value(2, 5, 9, slip), rel=1e-5)
    assert value(0) == 9 - 5
    # In one row, with no step to spare, every move must succeed.
    assert itcb.optimal_value(grid_world(1, 4, 4, 0.3)) == pytest.approx(0.7**3)


def test_the_grids_states_and_actions_are_numbered_as_documented():
    world = grid_world(3, 4, slip=0)
    assert np.asarray(world.transitions)[5].argmax(1).tolist() == [4, 6, 1, 9]
    assert np.asarray(world.transitions)[0].argmax(1).tolist() == [0, 1, 0, 4]
    assert world.start[0] == 1 and np.asarray(world.rewards).sum(1).tolist() == [0] * 11 + [4]


def test_worlds_that_make_no_sense_are_refused():
    with pytest.raises(ValueError, match="horizon must be at least 59"):
        grid_world(30)
    with pytest.raises(ValueError, match="slip must lie between 0 and 1"):
        grid_world(slip=1.5)
    with pytest.raises(ValueError, match=r"successors.* from 1 to 4, not 5"):
        random_mdp(4, successors=5)


@pytest.fixture(scope="module")
def drawn():
    def arrays(key):
        world = random_mdp(5, 2, 4, successors=3).sample(key)
        return world.transitions, world.rewards, world.optimal_value()

    return jax.device_get(jax.jit(jax.vmap(arrays))(keys(2000)))


def test_every_set_of_successors_is_as_likely_and_rows_are_independent(drawn):
    supports = drawn[0] > 0
    assert (supports.sum(-1) == 3).all()
    sets = supports @ 2 ** np.arange(5)
    counts = np.unique(sets, return_counts=True)[1]
    assert len(counts) == math.comb(5, 3) and stats.chisquare(counts).pvalue > 1e-3
    rows = sets.reshape(len(sets), -1).T
    agree = np.transpose([x == y for x, y in itertools.combinations(rows, 2)])
    assert errors_from(agree, 1 / 10) < 4 < errors_from(agree, 1 / 8)


def test_chances_are_flat_dirichlet_and_mean_rewards_are_uniform(drawn):
    chances = drawn[0][drawn[0] > 0].reshape(-1, 3)
    np.testing.assert_allclose(chances.sum(1), 1, atol=1e-6)
    for slot in chances.T:
        assert stats.kstest(slot, stats.beta(1, 2).cdf).pvalue > 1e-3
    assert stats.kstest(chances[:, 0], stats.beta(1.2, 2.4).cdf).pvalue < 1e-3
    assert stats.kstest(drawn[1].ravel(), stats.uniform.cdf).pvalue > 1e-3


def test_a_drawn_mdps_value_is_that_of_value_iteration(drawn):
    moves, rewards, optimal = drawn
    values = np.zeros((len(moves), 5))
    for _ in range(4):
        values = (rewards + np.einsum("nsat,nt->nsa", moves, values)).max(2)
    np.testing.assert_allclose(optimal, values.mean(1), rtol=1e-5)


def test_a_sweep_in_float64_draws_a_noisy_mdp_for_each_seed():
    """With one step, a random action loses E[the larger of two uniforms] - 1/2 = 1/6."""
    world = random_mdp(3, 2, 1, successors=1, noise_std=0.5)
    prior = default_prior(world)
    assert prior.rewards.noise_std == 0.5
    results = itcb.sweep(
        prior, itcb.uniform_random(), 1, 4000, world=world, record="regret", precision="float64"
    )
    assert errors_from(final(results), 1 / 6) < 4 < errors_from(final(results), 1 / 5)
