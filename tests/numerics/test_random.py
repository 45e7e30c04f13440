import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import special, stats

import itcb_jax as itcb
from itcb_jax.engine.batching import call_on
from itcb_jax.numerics import elementary, gamma, quantiles, random
from itcb_jax.numerics.beta_quantile import beta_upper_quantile
from itcb_jax.numerics.choice import categorical, choose, random_argmax, running_total, tie_breakers
from support import errors_from, keys

KEY = jax.random.key(7)
CELLS = np.unique(np.r_[np.geomspace(1, 2**22, 600), np.linspace(1, 2**22, 600)].astype(int)) - 0.5
UNIFORMS = (np.r_[CELLS, 2**23 - CELLS] / 2**23).astype(np.float32)


def test_words_and_keys_are_jaxs_own_bit_for_bit():
    left, right = random.words(KEY, (5, 7))
    np.testing.assert_array_equal(left ^ right, jax.random.bits(KEY, (5, 7), jnp.uint32))
    assert random.fold_in(KEY, 123456) == jax.random.fold_in(KEY, 123456)
    assert (jnp.stack(random.split(KEY, 3)) == jax.random.split(KEY, 3)).all()


@pytest.mark.optimised
def test_keys_whose_bits_spell_nan_or_a_subnormal_are_kept_whole():
    indices = jnp.arange(20_000)
    ours, theirs = (
        jax.random.key_data(jax.jit(jax.vmap(fold_in, (None, 0)))(KEY, indices))
        for fold_in in (random.fold_in, jax.random.fold_in)
    )
    assert {0, 255} <= set(np.ravel(theirs >> 23 & 255).tolist())
    np.testing.assert_array_equal(ours, theirs)


@pytest.mark.parametrize("count", [2, 7, 10])
def test_the_normal_draws_of_one_key_are_uncorrelated(count):
    draws = np.asarray(jax.jit(jax.vmap(lambda key: random.normal(key, (count,))))(keys(20_000)))
    for x in draws, draws**2 - 1:
        assert errors_from((x[:, :, None] * x[:, None])[:, *np.triu_indices(count, 1)], 0) < 4
    assert errors_from(draws[:, 0] * (draws[:, 1] + draws[:, 0] / 10), 0) > 4


@pytest.mark.optimised
def test_uniforms_never_reach_the_ends():
    ends = random.unit_interval(jnp.array([0, 2**32 - 1], jnp.uint32))
    np.testing.assert_array_equal(ends, np.float32([2.0**-24, 1 - 2.0**-24]))


@pytest.mark.optimised
def test_the_normal_quantile_matches_scipy():
    found = jax.jit(quantiles.normal_quantile)(UNIFORMS)
    np.testing.assert_allclose(found, special.ndtri(UNIFORMS.astype(float)), atol=5e-6)


def test_the_fitted_gamma_quantile_is_within_1e_5_in_probability():
    # Draws multiply a Gamma(alpha + 1) by an independent factor, which cannot increase this error.
    shapes = np.float32(1 + np.geomspace(1e-4, 1e8, 300))[:, None]
    log_ratio = np.asarray(jax.jit(quantiles.gamma_log_ratio)(UNIFORMS, shapes), float)
    exact = shapes.astype(float)
    assert np.abs(special.gammainc(exact, exact * np.exp(log_ratio)) - UNIFORMS).max() < 1e-5


@pytest.mark.optimised
def test_the_logarithm_is_accurate_near_one_and_near_zero():
    np.testing.assert_allclose(
        jax.jit(elementary.logarithm)(UNIFORMS), np.log(UNIFORMS.astype(float)), rtol=1e-6
    )


@pytest.mark.optimised
def test_the_decay_errs_only_as_a_rounded_argument_would():
    x = -np.float32(np.r_[0, np.geomspace(1e-8, 87, 20_000)])
    errors = np.abs(jax.jit(elementary.decay)(x) / np.exp(x.astype(float)) - 1)
    assert (errors <= (3 - x / 2) * np.finfo(np.float32).eps).all()
    edges = jax.jit(elementary.decay)(np.float32([0, -88, -1e30, -np.inf, np.nan]))
    np.testing.assert_array_equal(edges, [1, 0, 0, 0, np.nan])


@pytest.mark.parametrize("name", ["log1p", "expm1"])
@pytest.mark.optimised
def test_elementary_functions_match_numpy_at_every_scale_and_edge(name, precision):
    sizes = np.r_[np.geomspace(1e-30, 1e30, 500), np.linspace(0, 2, 501), np.inf, np.nan]
    x = np.r_[sizes, -sizes].astype(precision)
    with np.errstate(all="ignore"):
        expected = getattr(np, name)(x)
    np.testing.assert_allclose(
        jax.jit(getattr(elementary, name))(x), expected, rtol=6 * np.finfo(precision).eps
    )


def test_normal_draws_pass_a_test_that_a_two_percent_error_fails(precision):
    draws = np.asarray(jax.jit(random.normal, static_argnums=1)(KEY, (500_000,)), float)
    assert stats.kstest(draws, "norm").pvalue > 1e-4 > stats.kstest(1.02 * draws, "norm").pvalue


def test_log_gamma_draws_pass_a_test_that_a_one_percent_error_fails(precision):
    shapes = np.array([1e-4, 0.01, 0.2, 1, 2.5, 40, 1e4, 1e6])
    draws = jax.jit(gamma.log_gamma)(
        KEY, jnp.broadcast_to(jnp.asarray(shapes)[:, None], (8, 200_000))
    )
    assert draws.dtype == precision
    for shape, row in zip(shapes, np.asarray(draws, float), strict=True):
        assert stats.kstest(row, stats.loggamma(shape).cdf).pvalue > 1e-4, shape
    assert stats.kstest(np.asarray(draws[4], float), stats.loggamma(2.5 * 1.01).cdf).pvalue < 1e-4


def test_dirichlet_draws_at_extreme_concentrations(precision):
    rows = np.array([[0, 1e-4, 1], [1e-4, 1e-4, 1e-4], [0.3, 2, 5], [1e8, 1e8, 2e8]])
    alpha = jnp.broadcast_to(jnp.asarray(rows.T)[..., None], (3, 4, 100_000))
    draws = np.asarray(jax.jit(gamma.dirichlet)(KEY, alpha), float)
    np.testing.assert_allclose(draws.sum(0), 1, atol=1e-6)
    assert (draws[0, 0] == 0).all()
    assert errors_from(draws[:, 1].T, 1 / 3) < 4
    assert stats.kstest(draws[0, 2], stats.beta(0.3, 7).cdf).pvalue > 1e-4
    assert stats.kstest(draws[0, 3], stats.beta(1e8, 3e8).cdf).pvalue > 1e-4


def test_the_public_draws_have_their_distributions():
    count = 20_000
    for draws, distribution in [
        (itcb.random.beta(KEY, 0.5, np.full(count, 3)), stats.beta(0.5, 3)),
        (itcb.random.dirichlet(KEY, np.tile([1, 2, 4], (count, 1)))[:, 1], stats.beta(2, 5)),
        (itcb.random.log_gamma(KEY, np.full(count, 0.1)), stats.loggamma(0.1)),
    ]:
        assert stats.kstest(np.asarray(draws, float), distribution.cdf).pvalue > 1e-4


def test_beta_quantiles_match_scipy(precision):
    shapes = [0.5, 1, 3, 50, 1e4]
    a, b, tail = (x.ravel() for x in np.meshgrid(shapes, shapes, [0.9, 0.3, 1e-2, 1e-5, 1e-9]))
    found = jax.jit(beta_upper_quantile)(*map(jnp.asarray, (a, b, tail)))
    errors = np.abs(np.asarray(found, float) - stats.beta.isf(tail, a, b)) / stats.beta.std(a, b)
    assert errors.max() < (5e-3 if precision == "float32" else 1e-7)


@pytest.mark.parametrize("count", [7, 100])
def test_ties_break_evenly_and_nan_chooses_nothing(count):
    tied = [0, 2, 3, count - 1]
    scores = np.zeros(count, np.float32)
    scores[tied] = np.inf
    argmax = jax.jit(jax.vmap(random_argmax, (0, None)))
    chosen = np.asarray(argmax(keys(20_000), scores))
    assert set(chosen) == set(tied)
    assert errors_from(chosen[:, None] == tied, 0.25) < 4
    scores[1] = np.nan
    assert (argmax(keys(20_000), scores) == -1).all()


@pytest.mark.parametrize("count", [24, 1000, 70_000])
def test_checking_for_ties_first_changes_no_choice(count):
    rng = np.random.default_rng(count)
    scores = rng.normal(size=(40, count)).astype(np.float32)
    scores[0, 0] = scores[1, -1] = scores[2, :2] = scores[3] = 9
    scores[20:] = np.round(scores[20:])
    found = jax.jit(jax.vmap(lambda *x: call_on("lanes", random_argmax, *x)))(keys(40), scores)
    lottery = jax.jit(jax.vmap(lambda key, row: choose(tie_breakers(key), row)[1]))
    np.testing.assert_array_equal(found, lottery(keys(40), scores))
    np.testing.assert_allclose(scores[np.arange(40), found], scores.max(1), rtol=1e-6)


def test_a_category_of_probability_zero_is_never_drawn():
    totals = running_total(jnp.array([0, 0.1, 0, 0.6, 0.3, 0]))
    drawn = np.asarray(jax.vmap(categorical, (0, None))(UNIFORMS, totals))
    assert set(drawn) == {1, 3, 4}
    np.testing.assert_array_equal(drawn == 1, UNIFORMS <= 0.1)
