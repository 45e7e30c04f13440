"""Float64 Gamma draws, whose rejected entries are drawn again."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import special, stats

from itcb_jax.engine.batching import call_on
from itcb_jax.numerics import gamma
from support import errors_from, keys

# Unlike neighbours, so that a draw that is made again for the wrong entry shows.
SHAPES = np.resize([1e-3, 0.2, 1, 3, 1e5], 71)


@pytest.fixture(autouse=True)
def in_float64():
    with jax.enable_x64(True):
        yield


def log_gammas(seeds, shapes, engine="lanes"):
    return np.asarray(
        jax.jit(jax.vmap(lambda key: call_on(engine, gamma.log_gamma, key, shapes)))(seeds)
    )


def levels_of(draws):
    """Each draw's own distribution function, which is uniform."""
    tiny = np.exp(SHAPES * np.minimum(draws, -40) - special.gammaln(SHAPES + 1))
    return np.where(draws < -40, tiny, special.gammainc(SHAPES, np.exp(draws)))


def evenness(levels):
    """A chi-squared test's p-value, in bins that narrow towards both tails."""
    edges = special.expit(np.r_[-np.inf, np.linspace(-10, 10, 41), np.inf])
    return stats.chisquare(np.histogram(levels, edges)[0], levels.size * np.diff(edges)).pvalue


@pytest.mark.optimised
@pytest.mark.slow
def test_draws_are_exact_into_the_tails_and_independent():
    seeds = keys(40_000)
    levels = levels_of(log_gammas(seeds, SHAPES))
    for shape in set(SHAPES):
        assert evenness(levels[:, shape == SHAPES]) > 1e-4, shape
    # Proposals come in pairs, from one radius. These are 2,485 tests, so they get 5 errors.
    for x in levels - 1 / 2, np.abs(levels - 1 / 2) - 1 / 4:
        errors = np.corrcoef(x.T)[np.triu_indices(len(SHAPES), 1)] * np.sqrt(len(x))
        assert np.abs(errors).max() < 5
    assert errors_from(levels, 1 / 2) < 4.5

    # Without the test of acceptance, the same cubes fail.
    rng, unit = np.random.default_rng(0), SHAPES + 2 / 3
    cubes = np.abs(1 + rng.normal(size=levels.shape) / np.sqrt(9 * unit)) ** 3
    wrong = np.log(unit * cubes) - rng.exponential(size=levels.shape) / SHAPES
    assert evenness(levels_of(wrong)[:, SHAPES == 1]) < 1e-4


def test_a_seed_draws_the_same_in_any_tile_and_on_either_engine():
    seeds = keys(32)
    together = log_gammas(seeds, SHAPES)
    np.testing.assert_array_equal(log_gammas(seeds[::-1][:7], SHAPES), together[::-1][:7])
    np.testing.assert_allclose(log_gammas(seeds, SHAPES, "vmap"), together, rtol=1e-9, atol=1e-12)


def test_rejection_ends_on_any_input():
    draw = jax.jit(gamma.log_gamma)
    found = draw(keys(1)[0], jnp.array([0.0, -0.0, np.nan, -1, 1e300]))
    np.testing.assert_allclose(found, [-np.inf, -np.inf, np.nan, np.nan, np.log(1e300)])
    assert draw(keys(1)[0], jnp.ones((0, 3))).shape == (0, 3)
    assert np.isfinite(draw(keys(1)[0], jnp.float64(2)))
