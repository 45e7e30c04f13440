"""Sizes that would exhaust memory are refused before anything is allocated."""

import jax
import numpy as np
import pytest
from scipy import sparse

import itcb_jax as itcb

KEY = jax.random.key(0)


def drawn(key):
    return jax.random.normal(key, (10**8, 10))


@pytest.mark.parametrize(
    "make",
    [
        lambda: itcb.sphere_actions(10**8, 10),
        lambda: itcb.uniform_actions(10**5, 10**4),
        lambda: itcb.linear_bandit(drawn),
        lambda: itcb.contextual_linear_bandit(drawn),
        lambda: itcb.ucbvi().init(KEY, itcb.tabular_mdp(10, 10**4, 10**6), 1),
        lambda: itcb.opsrl(samples=512).init(KEY, itcb.tabular_mdp(500, 2, 2), 1),
        lambda: itcb.bayes_ucbvi(samples=4096).init(KEY, itcb.tabular_mdp(200, 2, 2), 1),
        lambda: itcb.worlds.grid_world(1000, horizon=2000),
        lambda: itcb.worlds.random_mdp(5793, 4, successors=5000),
        lambda: itcb.worlds.random_mdp(10**7, 4),
        lambda: itcb.tabular_mdp(10**4, 4, 10).with_room(10**8),
        lambda: itcb.worlds.from_arrays([sparse.eye_array(10**6)] * 2, 0, 500),
        lambda: itcb.worlds.from_arrays([[[1]]], sparse.eye_array(10**6), 5),
    ],
)
def test_the_limit_is_named(make):
    with pytest.raises(ValueError, match=r"too large.*the limit is"):
        make()


def test_a_default_prior_has_no_more_arms_than_a_linear_bandit_has_dimensions():
    with pytest.raises(ValueError, match=r"arms must be .* to 10,000"):
        itcb.worlds.default_prior(itcb.BanditEnvironment(np.zeros(10**6)))


def test_posterior_draws_are_limited_in_the_dimension_too():
    with pytest.raises(ValueError, match="samples times the dimension"):
        itcb.information_directed(10**5).init(KEY, itcb.linear_bandit(np.ones((2, 5000))), 1)
