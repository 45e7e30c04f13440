import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from jax import lax

import itcb_jax as itcb
from support import errors_from, keys


def closed_form(mean, cov, features, outcomes, noise_std):
    gain = (
        cov
        @ features.T
        @ np.linalg.inv(features @ cov @ features.T + noise_std**2 * np.eye(len(features)))
    )
    return mean + gain @ (outcomes - features @ mean), cov - gain @ features @ cov


@given(st.integers(0, 2**32), st.sampled_from([2, 4]))
def test_the_posterior_is_the_closed_form(seed, rank):
    rng = np.random.default_rng(seed)
    actions, mean, root = rng.normal(size=(6, 4)), rng.normal(size=4), rng.normal(size=(4, rank))
    chosen, outcomes = rng.integers(6, size=12), rng.normal(size=12)
    with jax.enable_x64(True):
        belief = itcb.linear_bandit(actions, mean, root @ root.T, 0.7).update_from_log(
            chosen, outcomes
        )
        expected = closed_form(mean, root @ root.T, actions[chosen], outcomes, 0.7)
        np.testing.assert_allclose(belief.mean, expected[0], atol=1e-9)
        np.testing.assert_allclose(belief.cov, expected[1], atol=1e-9)


def test_divergence_is_the_closed_form():
    rng = np.random.default_rng(1)
    actions, mean, root = rng.normal(size=(6, 4)), rng.normal(size=4), rng.normal(size=(4, 5))
    chosen, outcomes, cov = rng.integers(6, size=12), rng.normal(size=12), root @ root.T
    after, narrowed = closed_form(mean, cov, actions[chosen], outcomes, 1.0)
    ratio, shift = np.linalg.solve(cov, narrowed), after - mean
    expected = (
        np.trace(ratio) - 4 + shift @ np.linalg.solve(cov, shift) - np.linalg.slogdet(ratio)[1]
    ) / 2
    belief = itcb.linear_bandit(actions, mean, cov).update_from_log(chosen, outcomes)
    assert float(jax.jit(type(belief).divergence)(belief)) == pytest.approx(expected, rel=1e-4)


POINTS = np.linspace(0, 1, 100)


@pytest.mark.parametrize(
    "cov",
    [
        np.exp(-((POINTS[:, None] - POINTS) ** 2) / 0.02).astype(np.float32),
        np.outer(1 + POINTS, 1 + POINTS),
    ],
    ids=["rbf", "rank one"],
)
def test_a_singular_prior_gives_samples_with_its_covariance(cov):
    prior = itcb.linear_bandit(np.eye(100), cov=cov)
    np.testing.assert_allclose(prior.cov, cov, atol=2e-5)
    draws = np.asarray(jax.jit(jax.vmap(prior.sample))(keys(20_000)).parameter)[:, ::11]
    assert errors_from(draws[:, None] * draws[:, :, None], cov[::11, ::11]) < 4.5
    assert errors_from(draws[:, None] * draws[:, :, None], 1.1 * cov[::11, ::11]) > 4.5


@pytest.mark.parametrize(
    ("cov", "cause"),
    [([[1, 2], [2, 1]], "positive semi-definite"), ([[1, 0.5], [0.1, 1]], "transpose")],
)
def test_an_impossible_covariance_is_refused(cov, cause):
    with pytest.raises(ValueError, match=f"cov must .*{cause}"):
        itcb.linear_bandit(np.eye(2), cov=cov)


@pytest.mark.optimised
def test_a_million_updates_along_one_direction_stay_accurate_in_float32():
    rng, count = np.random.default_rng(2), 10**6
    direction = rng.normal(size=5).astype(np.float32)
    outcomes = (1.3 + rng.normal(size=count)).astype(np.float32)
    belief = itcb.linear_bandit([direction]).update_from_log(np.zeros(count, int), outcomes)
    variance = 1 / (1 / np.square(direction.astype(float)).sum() + count)
    assert float(belief.action_variances()[0]) == pytest.approx(variance, rel=0.01)
    assert (
        abs(float(belief.action_means()[0]) - variance * outcomes.sum(dtype=float))
        < 0.1 * variance**0.5
    )


def test_tracked_moments_follow_the_posterior():
    rng = np.random.default_rng(3)
    actions, chosen, outcomes = (
        rng.normal(size=(8, 3)),
        rng.integers(2, size=5000),
        rng.normal(size=5000),
    )
    tracked = itcb.linear_bandit(actions, cov=100.0).tracking().update_from_log(chosen, outcomes)
    cov = np.linalg.inv(np.eye(3) / 100 + actions[chosen].T @ actions[chosen])
    variances = ((actions @ cov) * actions).sum(1)
    np.testing.assert_allclose(tracked.action_variances(), variances, rtol=1e-3)
    means = actions @ cov @ actions[chosen].T @ outcomes
    assert (np.abs(tracked.action_means() - means) < 0.01 * variances**0.5).all()


def test_samples_after_many_pulls_have_the_posteriors_variance_and_twins_agree():
    prior = itcb.linear_bandit([[0.6, 0.8], [1, 0], [0.6, 0.8]])
    belief = prior.update_from_log(np.zeros(1000, int), np.zeros(1000))
    means = np.asarray(jax.jit(jax.vmap(belief.sample))(keys(20_000)).means)
    assert errors_from(means[:, 0] ** 2, 1 / 1001) < 4 < errors_from(means[:, 0] ** 2, 1.1 / 1001)
    np.testing.assert_array_equal(means[:, 0], means[:, 2])


def test_clipped_rewards_have_their_exact_mean():
    world = itcb.linear_bandit(np.eye(3), noise_std=0.8, clip=(-0.5, 1)).environment([-2, 0.3, 1.5])

    def rewards(key):
        return jnp.stack([world.reward(world.step(key, action)) for action in range(3)])

    paid = jax.jit(jax.vmap(rewards))(keys(100_000))
    assert (
        errors_from(paid, jax.jit(world.value)(jnp.arange(3)))
        < 4
        < errors_from(paid, [-0.5, 0.3, 1])
    )


def test_the_path_sum_is_the_joint_information_inside_a_users_scan():
    rng = np.random.default_rng(4)
    actions, chosen = rng.normal(size=(5, 3)), rng.integers(5, size=30)

    @jax.jit
    def path_sum(noise_std):
        prior = itcb.linear_bandit(actions, noise_std=noise_std)
        return lax.scan(lambda b, a: (b.update(a, 0.0), b.information(a)), prior, chosen)[1].sum()

    joint = np.linalg.slogdet(np.eye(3) + actions[chosen].T @ actions[chosen] / 0.25)[1] / 2
    assert float(path_sum(0.5)) == pytest.approx(joint, rel=1e-5)
