"""The Gaussian-process bandit, against regression with the kernel matrix itself."""

import jax
import numpy as np
import pytest
from agents.driving import KEY, choices, share_errors
from hypothesis import given
from hypothesis import strategies as st
from scipy import spatial, special, stats

import itcb_jax as itcb
from itcb_jax.models.linear.kernels import kernel_matrix

RNG = np.random.default_rng(0)
POINTS, MEAN, NOISE = RNG.random((6, 2)), RNG.normal(size=6) / 4, 0.5
KERNEL = 2 * np.exp(-spatial.distance.cdist(POINTS, POINTS, "sqeuclidean") / (2 * 0.4**2))
ACTIONS, OUTCOMES = [0, 3, 3, 5], [0.5, -0.2, 0.3, 1.0]


def prior():
    return itcb.gaussian_process_bandit(
        "rbf", POINTS, length_scale=0.4, variance=2.0, mean=MEAN, noise_std=NOISE
    )


def regression():
    gain = KERNEL[:, ACTIONS] @ np.linalg.inv(KERNEL[ACTIONS][:, ACTIONS] + NOISE**2 * np.eye(4))
    return MEAN + gain @ (OUTCOMES - MEAN[ACTIONS]), KERNEL - gain @ KERNEL[ACTIONS]


@given(st.sampled_from([1, 3, 5]), st.integers(0, 10**6))
def test_matern_kernels_match_the_bessel_form(order, seed):
    rng, nu = np.random.default_rng(seed), order / 2
    points, lengths = rng.random((5, 2)), 0.1 + rng.random(2)
    x = np.sqrt(order) * spatial.distance.pdist(points / lengths)
    expected = spatial.distance.squareform(
        2 ** (1 - nu) / special.gamma(nu) * x**nu * special.kv(nu, x)
    )
    np.testing.assert_allclose(
        kernel_matrix(f"matern{order}2", points, lengths), expected + np.eye(5)
    )


def test_a_matrix_a_function_and_traced_settings_give_the_same_prior():
    def kernel(left, right):
        return 2 * np.exp(-spatial.distance.cdist(left, right, "sqeuclidean") / 2)

    def traced(length):
        return itcb.gaussian_process_bandit(
            "rbf", POINTS, length_scale=length, variance=2
        ).point_cov

    function = itcb.gaussian_process_bandit(kernel, POINTS, length_scale=0.4)
    for cov in (
        itcb.gaussian_process_bandit(KERNEL).point_cov,
        function.point_cov,
        jax.jit(traced)(0.4),
    ):
        np.testing.assert_allclose(cov, KERNEL, atol=1e-5)


def test_the_posterior_and_its_information(precision):
    tolerance, belief, gained = 1e-10 if precision == "float64" else 1e-5, prior(), 0
    for action, outcome in zip(ACTIONS, OUTCOMES, strict=True):
        gained, belief = gained + float(belief.information(action)), belief.update(action, outcome)
    mean, cov = regression()
    np.testing.assert_allclose(belief.point_means, mean, atol=tolerance)
    np.testing.assert_allclose(belief.point_cov, cov, atol=tolerance)
    log_det = np.linalg.slogdet(np.eye(4) + KERNEL[ACTIONS][:, ACTIONS] / NOISE**2)[1]
    assert gained == pytest.approx(log_det / 2, tolerance)


def test_thompson_chooses_each_point_as_often_as_it_is_best():
    draws = np.random.default_rng(1).multivariate_normal(*regression(), 400_000)
    chosen = choices(itcb.thompson(), prior().update_from_log(ACTIONS, OUTCOMES))
    best = np.bincount(draws.argmax(1)) / len(draws)
    assert share_errors(chosen, best) < 4 < share_errors(chosen, np.full(6, 1 / 6))


def test_upper_confidence_bounds():
    mean, cov = regression()
    belief, variances = prior().update_from_log(ACTIONS, OUTCOMES), np.diag(cov)
    information = np.log1p(variances / NOISE**2) / 2
    rate = 4 * np.sqrt(variances.max() / (2 * information.max()) * np.log(4 * 6 / 0.1))
    widths = {
        itcb.information_ucb: rate / 2 * np.sqrt(information),
        itcb.tight_ucb: stats.norm.isf(0.1 / 24) * np.sqrt(variances),
    }
    for build, width in widths.items():
        state = build(0.1).init(KEY, belief, 10)
        np.testing.assert_allclose(state.centre + state.width, mean + width, rtol=1e-5)
        assert build(0.1).act(KEY, state) == np.argmax(mean + width)


def test_a_stationary_kernel_ties_all_points_at_first():
    agent, belief = itcb.gp_ucb(), itcb.gaussian_process_bandit("matern32", POINTS)
    assert share_errors(choices(agent, agent.init(KEY, belief, 10)), np.full(6, 1 / 6)) < 4


def test_a_repeated_point_has_one_value_and_a_null_kernel_has_the_mean():
    means = itcb.gaussian_process_bandit("rbf", [0.3, 0.1, 0.7, 0.3]).sample(KEY).means
    assert means[0] == means[3] != means[1]
    known = itcb.gaussian_process_bandit(np.zeros((2, 2)), mean=[1.0, 2.0])
    assert known.sample(KEY).means.tolist() == [1.0, 2.0]


def test_a_thousand_smooth_points_have_a_low_rank_and_the_kernel_s_covariance():
    points = np.linspace(0, 1, 1000)
    kernel = np.exp(-(np.subtract.outer(points, points) ** 2) / (2 * 0.1**2))
    exact, rough = (
        np.asarray(itcb.gaussian_process_bandit(kernel, tolerance=share).actions, float)
        for share in (None, 1e-2)
    )
    assert rough.shape[1] < exact.shape[1] < 30
    assert (
        np.abs(exact @ exact.T - kernel).max()
        < 1e-6
        < np.abs(rough @ rough.T - kernel).max()
        < 1e-2
    )


@pytest.mark.optimised
def test_a_sweep_finds_the_top_of_a_given_function():
    values = np.array([0.0, -1.0, 0.5, 2.0, 0.0, 1.0])
    world = prior().environment(values)
    np.testing.assert_allclose(world.actions @ world.parameter, values, atol=1e-4)
    results = itcb.sweep(
        prior(), itcb.gp_ucb(), 200, 64, world=world, record="regret", at=[100, 200]
    )
    early, late = results["regret"].mean("seed").values[0]
    assert 0 < late - early < early / 3


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"kernel": "rbf"}, "points is missing"),
        ({"kernel": "gauss", "points": [0, 1]}, "kernel must be 'rbf' or"),
        ({"kernel": [[1, 2], [2, 1]]}, "kernel must be positive semi-definite"),
        ({"kernel": [[1, 0.5], [0, 1]]}, "kernel must equal its transpose"),
        ({"kernel": np.ones((2, 3))}, r"kernel must give a \[2, 2\]"),
        ({"kernel": np.eye(2), "points": [0, 1]}, "leave points out"),
        ({"kernel": np.eye(2), "length_scale": 2}, "length_scale cannot"),
        ({"kernel": lambda x, y: 1.0, "points": [0, 1]}, r"kernel must give a \[2, 2\]"),
        ({"points": [0, np.nan]}, "points must be finite"),
        ({"points": []}, "points must be"),
        ({"points": np.zeros(10**6)}, "number of points"),
        ({"points": [0, 1], "length_scale": 0}, "length_scale"),
        ({"points": [0, 1], "length_scale": [1, 1]}, "length_scale"),
        ({"points": [0, 1], "variance": -1}, "variance"),
        ({"points": [0, 1], "mean": [0, 0, 0]}, "mean"),
        ({"points": [0, 1], "noise_std": 0}, "noise_std"),
        ({"points": [0, 1], "tolerance": 2}, "tolerance"),
    ],
)
def test_bad_arguments_are_named(arguments, words):
    with pytest.raises(ValueError, match=words):
        itcb.gaussian_process_bandit(**arguments)
