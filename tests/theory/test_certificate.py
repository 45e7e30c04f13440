"""The certificate's ceilings, against quadrature and against solving many posterior draws."""

import jax
import numpy as np
import pytest
from agents.driving import episodes
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, stats

import itcb_jax as itcb
from itcb_jax.conjugate.cumulants import dirichlet_cumulants
from itcb_jax.numerics.maximum import Cumulants, normal_maximum_ceiling
from support import errors_from, final, keys, mean_and_error

POSITIVE = st.floats(-3, 5).map(lambda power: 10**power)


@jax.jit
def beta_excess_ceiling(a, b, level, unit):
    mass = a + b
    values, chances = unit * np.array([1.0, 0.0]), jax.numpy.stack([a, b]) / mass
    return dirichlet_cumulants(values, chances, mass).excess_ceiling(unit * level) / unit


@given(POSITIVE, POSITIVE, st.floats(0, 6), st.sampled_from([1e-9, 1.0, 1e12]))
def test_the_excess_of_any_beta_is_below_its_ceiling_in_any_units(a, b, deviations, unit):
    beta = stats.beta(a, b)
    level = beta.mean() + deviations * beta.std()
    exact = beta.mean() * stats.beta(a + 1, b).sf(level) - level * beta.sf(level)
    ceiling = beta_excess_ceiling(a, b, level, unit)
    assert exact - 2e-7 <= ceiling <= beta.std() / 2 + 2e-7


def test_the_excess_of_a_normal():
    ceilings = Cumulants(*np.float32([[0], [1], [0], [0]])).excess_ceiling(np.float32([0, 1, 2]))
    np.testing.assert_allclose(ceilings, [0.5, 0.12569, 0.02499], atol=1e-5)


def test_the_cumulants_of_a_dirichlets_mean_value():
    alpha, values = np.array([0.3, 2, 1.2]), np.array([4, -1, 0.5])
    found = dirichlet_cumulants(np.float32(values), np.float32(alpha / 3.5), np.float32(3.5))
    drawn = np.random.default_rng(0).dirichlet(alpha, (50, 20_000)) @ values
    estimates = np.array([stats.kstat(drawn, order, axis=1) for order in (1, 2, 3, 4)]).T
    assert errors_from(estimates, np.array(found)) < 4
    assert errors_from(estimates[:, 3], found.fourth + 3 * found.variance**2) > 20


@pytest.mark.parametrize("count", [1, 2, 30, 100_000])
@pytest.mark.parametrize("unit", [1e-12, 1e12])
def test_the_ceiling_on_like_normals_is_the_least_that_any_level_gives(count, unit):
    ceiling = jax.jit(normal_maximum_ceiling)(np.zeros(count), np.full(count, unit**2)) / unit
    level = stats.norm.isf(min(1 / count, 0.5))
    least = level + count * integrate.quad(stats.norm.sf, level, np.inf)[0]
    assert ceiling == pytest.approx(least, rel=0.01)


def learned(prior, count, is_gaussian=False):
    log = episodes(count, prior.states, prior.actions, prior.horizon, is_gaussian)
    return prior.update_from_log(None, log)


FEATURES = np.random.default_rng(0).normal(size=(6, 3))
SPARSE = np.array(
    [[[1, 0, 0], [0.1, 0.1, 0]], [[0, 0, 5], [0.01, 0, 0.01]], [[0, 2, 0], [1, 1, 1]]]
)
POSTERIORS = {
    "bernoulli": lambda: [
        itcb.bernoulli_bandit(4, reward_prior=alpha)
        for alpha in [(1, 1), (0.02, 0.3), [[90, 10], [1, 1], [0, 2], [9, 2]], (1, 300)]
    ],
    "linear": lambda: [
        itcb.linear_bandit(FEATURES, mean, cov) for mean, cov in [(0, 1), ([3, 0, 1], [1, 0.1, 0])]
    ],
    "clipped": lambda: [itcb.linear_bandit(FEATURES, 0.2, cov, clip=(0, 1)) for cov in (1, 0.01)],
    "beta rewards": lambda: [
        *(learned(itcb.tabular_mdp(3, 2, 3), count) for count in (1, 20, 2000)),
        itcb.tabular_mdp(3, 2, 3, transition_prior=SPARSE, reward_prior=(1, 9), start=[1, 0, 0]),
    ],
    "gaussian rewards": lambda: [
        learned(
            itcb.tabular_mdp(4, 2, 2, reward_prior=itcb.gaussian_rewards(), by_step=True), n, True
        )
        for n in (1, 300)
    ],
}


@jax.jit
def ceiling_and_draws(belief):
    best = jax.vmap(lambda key: belief.sample(key).optimal_value())(keys(20_000))
    return belief.optimal_value_ceiling(), best, belief.mean_environment().optimal_value()


@pytest.mark.parametrize("model", POSTERIORS)
def test_the_ceiling_is_above_the_mean_optimal_value_and_the_mean_environments_is_not(model):
    shortfalls = []
    for belief in POSTERIORS[model]():
        ceiling, best, plugged = ceiling_and_draws(belief)
        mean, error = mean_and_error(best)
        assert mean - 4 * error < ceiling < mean + 6 * best.std()
        shortfalls.append((mean - plugged) / error)
    assert max(shortfalls) > 20


def test_a_known_world_has_nothing_to_certify():
    arms = itcb.bernoulli_bandit(2, reward_prior=[[0, 1], [0, 2]])
    assert jax.jit(type(arms).optimal_value_ceiling)(arms) == 0
    linear = itcb.linear_bandit(FEATURES, [1, 2, 3], 0)
    assert ceiling_and_draws(linear)[0] == pytest.approx((FEATURES @ [1, 2, 3]).max())


@pytest.mark.optimised
def test_thompson_samplings_certificate_on_a_linear_bandit_is_within_half_of_its_regret():
    prior = itcb.linear_bandit(itcb.sphere_actions(30, 5))
    results = itcb.sweep(prior, itcb.thompson(), 1000, 512, record=["regret", "certificate"])
    regret, certificate = final(results), final(results, "certificate")
    for gap in certificate - regret, 1.5 * regret - certificate:
        mean, error = mean_and_error(gap)
        assert mean > 4 * error


def test_it_refuses_what_it_would_get_wrong():
    prior = itcb.bernoulli_bandit(3)

    def run(prior, world=None):
        return jax.eval_shape(
            lambda key: itcb.simulate(
                key, prior, itcb.greedy(), 2, world=world, record="certificate"
            ),
            keys(1)[0],
        )

    def own(**members):
        return type("Own", (type(prior),), members).with_fields_of(prior)

    stated = {"optimal_value_ceiling": lambda self: 1.0}
    assert "certificate" in run(prior, itcb.bernoulli_bandit(3)) and run(own(**stated))
    for arguments, cause in [
        ((prior, prior.environment(0.5)), "world is not the prior"),
        ((prior, itcb.bernoulli_bandit(3, reward_prior=(2, 1))), "world is not the prior"),
        ((own(is_exact=False, **stated),), "an approximation"),
        ((own(),), "no subclass inherits"),
        ((itcb.factored_mdp([2, 2], [2], [[0, 2], [1]], [[0]], 2),), "factored"),
    ]:
        with pytest.raises(itcb.UnsupportedError, match=cause):
            run(*arguments)
