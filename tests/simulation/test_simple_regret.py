import jax
import jax.numpy as jnp
import numpy as np
import pytest

import itcb_jax as itcb
from support import errors_from, final, keys

NAMES = "simple_regret", "simple_regret_is_best"


class Fixed(itcb.Agent):
    """Plays at random, and recommends one action."""

    choice: jax.Array

    def act(self, key, state):
        return state.random_action(key)

    def recommend(self, key, state):
        return self.choice


def measured(prior, choices, world):
    def run(choice):
        found = itcb.simulate(keys(1)[0], prior, Fixed(choice), 1, world=world, record=NAMES[0])
        return [found[name][0] for name in NAMES]

    return np.array(jax.jit(jax.vmap(run))(jnp.asarray(choices)))


def test_one_pull_of_two_uniform_arms_has_the_closed_form():
    # The recommended arm's mean is 2/3 after a success, and 1/2 after a failure. The best's is 2/3.
    results = itcb.sweep(itcb.bernoulli_bandit(2), itcb.thompson(), 1, 8192, record="simple_regret")
    assert set(results) == set(NAMES)
    regret, is_best = (final(results, name) for name in NAMES)
    assert errors_from(regret, 1 / 12) < 4 < errors_from(regret, 1 / 6)
    assert errors_from(is_best, 2 / 3) < 4 < errors_from(is_best, 1 / 2)
    np.testing.assert_array_equal(is_best, regret == 0)


def test_ties_count_as_best_and_an_invalid_action_is_nan():
    prior = itcb.bernoulli_bandit(4)
    found = measured(prior, [0, 1, 2, 3, -1], prior.environment([0.75, 0.25, 0.75, 0.7499]))
    np.testing.assert_allclose(found, [[0, 0.5, 0, 1e-4, np.nan], [1, 0, 1, 0, np.nan]], atol=1e-7)


def test_a_policy_is_best_whatever_it_does_where_it_never_goes():
    prior, world = itcb.tabular_mdp(6, 2, 20), itcb.worlds.river_swim()
    best = np.asarray(world.best_action(keys(1)[0]))
    other = best.copy()
    other[0, 1:] = 1 - other[0, 1:]
    regrets, is_best = measured(prior, np.array([best, other, 0 * best]), world)
    assert is_best.tolist() == [1, 1, 0]
    left = 20 * float(world.rewards[0, 0])
    assert regrets == pytest.approx([0, 0, float(itcb.optimal_value(world)) - left], rel=1e-5)


def test_it_judges_what_the_simulator_recommends():
    simulator = itcb.Simulator(itcb.gaussian_bandit(3), itcb.greedy(), 4, record={"x": NAMES[0]})
    state = simulator.advance(simulator.start(keys(32)))
    means = np.asarray(simulator.moment(state).environment.means)
    gaps = means.max(1) - means[np.arange(32), simulator.recommend(state)]
    found = simulator.measure(state)
    assert gaps.any()
    np.testing.assert_allclose([found["x"], found["x_is_best"]], [gaps, gaps == 0], atol=1e-6)
