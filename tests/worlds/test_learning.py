import jax
import numpy as np
import pytest

import itcb_jax as itcb
from itcb_jax.worlds import chain, deep_sea, default_prior, from_gymnasium, river_swim, sysadmin
from support import errors_from, final, keys


def regret_rates(world, episodes, seeds):
    """Thompson's regret in the first episode, and for each episode of the last tenth."""
    at = [1, episodes * 9 // 10, episodes]
    results = itcb.sweep(
        default_prior(world), itcb.thompson(), episodes, seeds, world=world, record="regret", at=at
    )
    first, before, last = results["regret"].squeeze().values.T
    return first, (last - before) / (episodes / 10)


@pytest.mark.parametrize(
    ("make", "episodes"),
    [
        (river_swim, 300),
        (chain, 1000),
        (lambda: sysadmin(3, "star"), 1000),
        (lambda: from_gymnasium("FrozenLake-v1"), 1000),
    ],
)
@pytest.mark.slow
def test_thompson_learns_under_the_default_prior(make, episodes):
    first, last = regret_rates(make(), episodes, 16)
    assert 0 <= last.mean() < first.mean() / 5


@pytest.mark.optimised
@pytest.mark.slow
def test_thompson_explores_deep_sea_and_dithering_does_not():
    world = deep_sea(10)
    agents = {"ts": itcb.thompson(), "dither": itcb.epsilon_greedy(0.1, "empirical")}
    results = itcb.sweep(
        default_prior(world), agents, 1000, 64, world=world, record="reward", at="all"
    )
    found = (results["reward"].diff("period") > 0.5).any("period").mean("seed")
    assert found.sel(agent="ts") > 0.9 and found.sel(agent="dither") < 0.2
    assert np.median(final(results, "reward", agent="ts")) > 500


@pytest.mark.optimised
@pytest.mark.slow
def test_the_default_prior_gives_greedy_agents_no_bonus_in_deep_sea():
    world = deep_sea(20)
    agents = {"ts": itcb.thompson(), "greedy": lambda epsilon: itcb.epsilon_greedy(epsilon)}
    settings = {"world": world, "record": "regret", "at": [1400, 1500]}
    results = itcb.sweep(
        default_prior(world), agents, 1500, 4, grid={"epsilon": [0, 0.1]}, **settings
    )
    rates = results["regret"].diff("period") / 100
    assert (rates.sel(agent="ts") < 0.3).all() and (rates.sel(agent="greedy") > 0.98).all()


def test_gaussian_rewards_centre_on_the_typical_one_and_reach_the_extremes():
    rewards = default_prior(from_gymnasium("CliffWalking-v1", 20)).rewards
    assert (rewards.mean() == -1).all() and (2 * rewards.variance() ** 0.5 >= 99).all()


@pytest.mark.optimised
@pytest.mark.slow
def test_factored_learning_beats_flat_learning_on_sysadmin():
    factored = sysadmin(4, noise_std=0)
    first, last = regret_rates(factored, 300, 32)
    flat = regret_rates(itcb.flatten(factored), 300, 32)[1]
    assert last.mean() < min(first.mean() / 5, flat.mean() / 3)
    assert errors_from(flat - last, 0) > 5


def test_the_default_prior_is_in_the_worlds_units_and_treats_all_pairs_alike():
    # A step pays -30 or 10 at even odds, which is noise of 20 about -10; the other action pays 50.
    rewards = np.broadcast_to([[-30, 10], [50, 50]], (2, 2, 2))
    prior = default_prior(itcb.worlds.from_arrays(np.full((2, 2, 2), 0.5), rewards, 5, 1))
    np.testing.assert_array_equal(prior.rewards.mean(), [20] * 4)
    np.testing.assert_array_equal(prior.rewards.variance(), [900] * 4)
    assert prior.rewards.noise_std == 20 and prior.start.tolist() == [0, 1]


def test_rewards_of_all_or_nothing_get_the_papers_prior():
    for world in from_gymnasium("FrozenLake-v1"), itcb.flatten(sysadmin(3, "star")):
        prior = default_prior(world)
        prior.check_world(world)
        assert prior.broken_assumptions() == []


class Scattered(itcb.BanditEnvironment):
    def step(self, key, action):
        return self.means[action] + 3 * jax.random.laplace(key)


def test_bandits_get_priors_of_their_own_kind_and_scale():
    coins = itcb.bernoulli_bandit(2, reward_prior=(3, 4))
    assert default_prior(coins) is coins
    np.testing.assert_array_equal(
        default_prior(coins.environment([0.1, 0.9])).alpha, np.ones((2, 2))
    )

    linear = default_prior(
        itcb.linear_bandit(np.eye(2), noise_std=3, clip=(0, 9)).environment([10, -70])
    )
    np.testing.assert_allclose(linear.cov, 2500 * np.eye(2))
    assert linear.noise_std == 3 and linear.clip.tolist() == [0, 9]

    world = itcb.contextual_linear_bandit(itcb.sphere_actions(3, 2)).sample(keys(1)[0])
    assert default_prior(world).get_action_space().drawn == "each period"

    scattered = default_prior(Scattered(np.float32([100, 140]) + jax.numpy.zeros(2)))
    assert scattered.mean.tolist() == [120, 120]
    assert scattered.noise_std == pytest.approx(3 * 2**0.5, rel=0.15)


NOISE_STD = 1.0


class Noisy(itcb.BanditEnvironment):
    def step(self, key, action):
        return self.means[action] + NOISE_STD * jax.random.normal(key)


@pytest.mark.parametrize(("offset", "noise_std"), [(0, 1), (0, 5), (1e5, 0.002), (1e9, 1)])
def test_a_bandits_noise_is_that_of_its_present_code_at_any_offset(offset, noise_std, monkeypatch):
    monkeypatch.setitem(globals(), "NOISE_STD", noise_std)
    prior = default_prior(Noisy(offset + np.arange(5) / 32))
    # 1,024 pulls have a standard error of 2.2%.
    assert prior.noise_std == pytest.approx(noise_std, rel=4 * 0.022)
    np.testing.assert_allclose(prior.cov, np.eye(5) / 16**2)


def test_other_things_have_no_default_prior():
    with pytest.raises(ValueError, match="world must be an MDP, a bandit or a prior"):
        default_prior("FrozenLake-v1")
