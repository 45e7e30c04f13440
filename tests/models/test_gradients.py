"""Gradients of information through the constructors of Gaussian priors."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.optimize import approx_fprime
from scipy.spatial.distance import cdist

import itcb_jax as itcb

KERNELS = {
    "rbf": lambda d: np.exp(-(d**2) / 2),
    "matern12": lambda d: np.exp(-d),
    "matern32": lambda d: (1 + 3**0.5 * d) * np.exp(-(3**0.5) * d),
    "matern52": lambda d: (1 + 5**0.5 * d + 5 * d**2 / 3) * np.exp(-(5**0.5) * d),
}
SEEN, ASKED, NOISE = [0, 5], [1, 2, 3], 0.5


def unpacked(settings):
    """Two length scales, the variance, and the points."""
    return settings[:2], settings[2], settings[3:].reshape(-1, 2)


def by_regression(settings, kernel):
    lengths, variance, points = unpacked(settings)
    cov = variance * KERNELS[kernel](cdist(points / lengths, points / lengths))
    gram = cov[np.ix_(SEEN, SEEN)] + NOISE**2 * np.eye(len(SEEN))
    posterior = cov - cov[:, SEEN] @ np.linalg.solve(gram, cov[SEEN])
    return np.log1p(posterior.diagonal()[ASKED] / NOISE**2).sum() / 2


@pytest.mark.parametrize("kernel", KERNELS)
def test_a_processs_information_has_the_gradient_of_finite_differences(kernel):
    def information(settings):
        lengths, variance, points = unpacked(settings)
        prior = itcb.gaussian_process_bandit(
            kernel, points, length_scale=lengths, variance=variance, noise_std=NOISE
        )
        return prior.update_from_log(SEEN, [1, -1]).action_information()[jnp.array(ASKED)].sum()

    points = np.random.default_rng(0).random((20, 2))
    points[1] = points[0]  # makes the matrix singular, and matern12's kink a central difference
    settings = np.concatenate([[0.7, 1.3, 2.0], points.ravel()])
    expected = sum(approx_fprime(settings, by_regression, h, kernel) for h in (1e-6, -1e-6)) / 2
    np.testing.assert_allclose(jax.jit(jax.grad(information))(settings), expected, atol=1e-3)


def test_a_traced_length_scale_keeps_distant_points_where_they_are():
    def cov(length):
        points = 1e6 + np.array([0, 0, 0.01])
        return itcb.gaussian_process_bandit("matern12", points, length_scale=length).point_cov[0]

    np.testing.assert_allclose(jax.jit(cov)(0.01), [1, 1, np.exp(-1)], atol=1e-5)


def test_a_known_coordinate_leaves_the_gradient_finite():
    def information(scale):
        return itcb.linear_bandit([[1, 2]], cov=scale * jnp.array([1.0, 0.0])).information(0)

    assert jax.jit(jax.grad(information))(3.0) == pytest.approx(1 / (2 * (1 + 3)))
