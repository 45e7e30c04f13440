"""Under strict promotion: what the test of named axes, which traces every pair, leaves out."""

import jax
import numpy as np
import pytest
from agents.driving import KEY
from agents.test_support_and_settings import MODELS

import itcb_jax as itcb
from itcb_jax import worlds
from itcb_jax.simulation.loop import Setup
from itcb_jax.simulation.preparation import checked_setup


@pytest.fixture(autouse=True)
def strict(precision):
    with jax.numpy_rank_promotion("raise"), jax.numpy_dtype_promotion("strict"):
        yield


def trace(prior, agent, record="regret", world=None):
    setup = checked_setup(prior, agent, 5, world, record, None)[0]
    assert jax.eval_shape(Setup.run, setup, KEY)["regret"].dtype == jax.numpy.result_type(float)


@pytest.mark.parametrize(
    "make",
    [
        lambda: itcb.linear_bandit(np.ones((3, 30))),
        lambda: itcb.linear_bandit(itcb.uniform_actions(30, 384)),
        lambda: itcb.tabular_mdp(60, 3, 4200, reward_prior=itcb.gaussian_rewards(), start=0),
        lambda: itcb.factored_mdp([3, 2], [2, 2], [[0, 2], [0, 1, 3]], [[0], [1, 2]], 2),
    ],
)
def test_the_algorithms_for_large_sizes(make):
    trace(make(), itcb.tight_ucb(), ("regret", "information", "divergence"))


class Noisy(itcb.BanditEnvironment):
    def step(self, key, action):
        return self.means[action] + jax.random.normal(key)


@pytest.mark.parametrize(
    "make",
    [
        lambda: worlds.river_swim(2),
        lambda: worlds.chain(2),
        lambda: worlds.deep_sea(2),
        lambda: itcb.flatten(worlds.sysadmin(2, noise_std=1)),
        lambda: worlds.from_gymnasium("CliffWalking-v1", 2),
        lambda: Noisy(np.arange(3.0)),
    ],
)
def test_every_world(make):
    world = make()
    trace(worlds.default_prior(world), itcb.uniform_random(), world=world)


def test_constructors_and_formulas_with_traced_arguments():
    def build(x, points, moves):
        return (
            itcb.gaussian_process_bandit("matern52", points, length_scale=x, variance=x, mean=x),
            worlds.from_arrays(moves, moves, 3, 0, terminal=[1], noise_std=x),
            itcb.tabular_mdp(2, 2, 2, transition_prior=x, reward_prior=itcb.gaussian_rewards(x, x)),
            jax.grad(itcb.dirichlet_information_after)(points[0], 3),
            itcb.gaussian_information_after(points.T @ points, points, x),
        )

    jax.eval_shape(build, 1.0, np.ones((3, 2)), np.ones((2, 3, 2)))


@pytest.mark.parametrize(
    ("agent", "model", "outcome"),
    [
        (itcb.bayes_ucb(), "bernoulli", 1),
        (itcb.lin_ucb(), "gp", 0.5),
        (itcb.ucrl2(), "gaussian", itcb.Trajectory([0, 1, 1], [1, 0], [0, 2])),
    ],
)
def test_driving_by_hand(agent, model, outcome):
    before = agent.init(KEY, MODELS[model](), 5)
    after = agent.update(before, agent.act(KEY, before).tolist(), outcome)
    assert [x.dtype for x in jax.tree.leaves(after)] == [x.dtype for x in jax.tree.leaves(before)]
