import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import special, stats

from itcb_jax.numerics.beta_quantile import beta_upper_logit, beta_upper_quantile
from itcb_jax.numerics.student import student_upper_quantile

TAILS = np.float32([0.999, 0.9, 0.6, 0.5, 0.4, 0.3, 0.1, 0.03, 1e-3, 1e-5, 1e-9, 1e-20, 1e-30])


def tail_errors(a, b, tail, logit):
    """In the logarithm of the tail that SciPy gives each logit, relative where that is large."""
    held = np.clip(logit, -600, 600)
    beyond = special.betainc(b, a, special.expit(-held))
    found = np.where(logit > 0, beyond, special.betaincc(a, b, special.expit(held)))
    # Further out than float64's x can go, the tails are exponential in the logit.
    found = np.where(logit < -600, 1 - (1 - found) * np.exp(a * np.minimum(logit + 600, 0)), found)
    log_found = np.log(found) - b * np.maximum(logit - 600, 0)
    return np.abs(log_found - np.log(tail)) / np.maximum(1, -np.log(tail))


@pytest.mark.optimised
def test_logits_have_their_tails_at_every_shape(precision):
    solve = jax.jit(beta_upper_logit)
    for least, most, single, double in (0.5, 1e4, 3e-4, 1e-10), (1e-4, 1e6, 1e-3, 1e-9):
        shapes = np.geomspace(least, most, 25, dtype=np.float32)
        given = [x.ravel().astype(float) for x in np.meshgrid(shapes, shapes, TAILS)]
        logits = np.asarray(solve(*map(jnp.asarray, given)), float)
        assert tail_errors(*given, logits).max() < (single if precision == "float32" else double)


def test_point_masses_and_certain_tails():
    a, b, tail, expected = jnp.array(
        [[0, 2, 0.1, 0], [2, 0, 0.9, 1], [2, 3, 0, 1], [2, 3, 1, 0], [0, 2, 0, 0], [2, 0, 1, 1]]
    ).T
    np.testing.assert_array_equal(jax.jit(beta_upper_quantile)(a, b, tail), expected)


@pytest.mark.optimised
def test_every_success_raises_a_quantile_and_every_failure_lowers_it():
    counts = np.arange(200, dtype=np.float32)
    for prior in 0.5, 1:
        a, b, tail = np.meshgrid(prior + counts, prior + counts, TAILS, indexing="ij")
        logits = np.asarray(jax.jit(beta_upper_logit)(a, b, tail))
        assert np.diff(logits, axis=0).min() > 0 > np.diff(logits, axis=1).max()


@pytest.mark.optimised
def test_student_quantiles_between_the_round_numbers():
    shapes, tails = np.meshgrid(np.geomspace(0.5, 1e7, 80), np.geomspace(1e-12, 0.49, 200))
    found = jax.jit(student_upper_quantile)(jnp.asarray(shapes), jnp.asarray(tails))
    np.testing.assert_allclose(found, stats.t.isf(tails, 2 * shapes), rtol=3e-5)


@pytest.mark.optimised
def test_a_tiny_shape_with_a_tail_as_tiny_is_not_lost_in_rounding():
    a, b, ratio = np.meshgrid(*(np.geomspace(*x, 20) for x in ((1e-4, 1e-2), (1, 1e3), (0.1, 10))))
    found = jax.jit(beta_upper_quantile)(*map(jnp.asarray, (a, b, a * ratio)))
    assert (np.abs(found - stats.beta.isf(a * ratio, a, b)) * (a + b)).max() < 2e-3


def test_a_quantile_has_its_derivative():
    slope = jax.jit(jax.grad(lambda a: beta_upper_quantile(a, jnp.asarray(4.0), 0.05)))(3.0)
    ends = stats.beta.isf(0.05, [2.999, 3.001], 4)
    np.testing.assert_allclose(slope, np.diff(ends)[0] / 0.002, rtol=1e-4)


def test_the_gradient_at_equal_shapes_is_scipys():
    found = jax.grad(beta_upper_quantile, (0, 1))(*map(jax.numpy.asarray, (5.0, 5.0, 0.05)))
    shapes = 5 + 1e-5 * np.eye(2)
    expected = (stats.beta.isf(0.05, *shapes) - stats.beta.isf(0.05, 5, 5)) / 1e-5
    np.testing.assert_allclose(found, expected, rtol=5e-3)
