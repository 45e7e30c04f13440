"""Environments that remember what was done, and worlds that are not beliefs."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import itcb_jax as itcb
from itcb_jax.conformance import ConformanceError, check_world

KEY = jax.random.key(0)
PRIOR = itcb.linear_bandit(np.eye(2))


class Halving(itcb.BanditEnvironment):
    def step(self, key, action):
        return self.means[action]

    def react(self, action, outcome):
        return self.replace(means=self.means.at[action].set(outcome / 2))


class Labelled(Halving):
    """It shows a context, which never changes."""

    labels: jax.Array

    def context(self):
        return self.labels


class Showing(Halving):
    def context(self):
        return self.means


class First(itcb.Agent):
    def init(self, key, prior, periods):
        return jnp.int32(0)

    def act(self, key, state):
        return state

    def update(self, state, action, outcome):
        return state


class Looks(First):
    def observe(self, state, context):
        return context.argmax().astype(jnp.int32)


MEANS = np.array([8.0, 3.0])


@pytest.mark.parametrize("world", [Halving(MEANS), Labelled(MEANS, np.ones(2))])
def test_regret_is_against_the_best_action_of_each_period(world):
    run = itcb.simulate(KEY, PRIOR, First(), 4, world=world, record=["regret", "reward"])
    assert np.diff(run["reward"], prepend=0).tolist() == [8, 4, 2, 1]
    assert np.diff(run["regret"], prepend=0).tolist() == [0, 0, 1, 2]


def test_a_context_that_an_action_changes_is_shown_before_every_period():
    world = Showing(MEANS[::-1].copy())
    trace = itcb.replay(PRIOR, itcb.delayed(Looks(), 1), 4, 0, world=world, record="regret")
    assert trace["context"].tolist() == [[3, 8], [3, 4], [3, 2], [1.5, 2]]
    assert trace["action"].tolist() == [1, 1, 0, 1]
    with pytest.raises(itcb.UnsupportedError, match="First must define observe"):
        itcb.simulate(KEY, PRIOR, First(), 4, world=world, record="regret")


class Shuffled(itcb.World):
    means: jax.Array

    def sample(self, key):
        return Halving(jax.random.permutation(key, self.means))


def test_a_world_draws_each_seeds_environment_and_is_no_prior():
    results = itcb.sweep(PRIOR, First(), 1, 32, world=Shuffled(MEANS), record="regret")
    assert set(results["regret"].values.ravel()) == {0, 5}
    for world in Shuffled(MEANS), itcb.worlds.deep_sea(2):
        with pytest.raises(ValueError, match="prior must be a prior"):
            itcb.sweep(world, First(), 1, 1)


def test_the_check_finds_a_reaction_that_changes_a_shape():
    class Shrinking(Halving):
        def react(self, action, outcome):
            return self.replace(means=self.means[1:])

    check_world(Shuffled(MEANS), run=False)
    with pytest.raises(ConformanceError, match=r"Shrinking\.react must return what it was given"):
        check_world(Shrinking(MEANS), run=False)


def test_the_first_context_is_shown_without_jit_too():
    with jax.disable_jit():
        world = Showing(MEANS[::-1].copy())
        assert not itcb.simulate(KEY, PRIOR, Looks(), 3, world=world, record="regret")[
            "regret"
        ].any()


def test_a_large_mdp_follows_its_new_dynamics():
    prior = itcb.tabular_mdp(56, 3, 3)

    @jax.jit
    def values(key):
        first, second = map(prior.sample, jax.random.split(key))
        policy = prior.random_action(key)
        swapped = first.replace(dynamics=second.dynamics)
        edited = first.replace(dynamics=first.dynamics.replace(table=second.dynamics.table))
        expected = second.replace(reward_table=first.reward_table).value(jax.nn.one_hot(policy, 3))
        return jnp.stack([x.value(policy) - expected for x in (swapped, edited, first)])

    *errors, unchanged = abs(values(KEY))
    assert max(errors) < 1e-5 < 1e-3 < unchanged
