"""The normal-gamma table and Student's t, against quadrature, mpmath and SciPy."""

import jax
import jax.numpy as jnp
import mpmath as mp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from jax import lax
from scipy import special, stats

import itcb_jax as itcb
from itcb_jax.conjugate.evidence import normal_gamma_evidence
from itcb_jax.conjugate.normal_gamma import NormalGamma, normal_gamma_information
from itcb_jax.numerics.student import student_excess, student_upper_quantile
from support import errors_from

PRIOR = NormalGamma(mean=0.5, count=0.7, shape=2.5, rate=1.5)
SEEN = np.array([1.25, -0.5, 2.0, 0.75])


def from_scratch(prior, rewards):
    """The textbook update, in float64."""
    rewards = np.asarray(rewards, float)
    n, average = len(rewards), rewards.mean() if len(rewards) else 0.0
    count = prior.count + n
    misfit = (
        np.square(rewards - average).sum() + prior.count * n / count * (average - prior.mean) ** 2
    )
    mean = (prior.count * prior.mean + n * average) / count
    return NormalGamma(mean, count, prior.shape + n / 2, prior.rate + misfit / 2)


@pytest.fixture(scope="module")
def grid():
    """Means, precisions, and the prior's mass at each pair, on a grid in standardised coordinates."""
    z, log_precision = np.meshgrid(np.linspace(-12, 12, 481), np.linspace(-14, 4, 361))
    precision = np.exp(log_precision)
    mass = (
        stats.norm.pdf(z)
        * stats.gamma.pdf(precision, PRIOR.shape, scale=1 / PRIOR.rate)
        * precision
    )
    return PRIOR.mean + z / np.sqrt(PRIOR.count * precision), precision, mass / mass.sum()


def test_update_evidence_and_divergence_match_quadrature(grid, float64):
    mean, precision, mass = grid
    log_likelihood = stats.norm.logpdf(SEEN[:, None, None], mean, precision**-0.5).sum(0)
    evidence = special.logsumexp(log_likelihood, b=mass)
    after = mass * np.exp(log_likelihood - evidence)
    centre = (after * mean).sum()
    expected = [centre, *((after * x).sum() for x in ((mean - centre) ** 2, 1 / precision))]
    expected += [(after * (log_likelihood - evidence)).sum()]

    @jax.jit
    def summary(b):
        return jnp.r_[b.action_means(), b.action_variances(), b.noise_variances(), b.divergence()]

    prior = stepped = itcb.normal_gamma_bandit(1, **PRIOR._asdict())
    for reward in SEEN:
        stepped = stepped.update(0, reward)
    for belief in stepped, prior.update_from_log([0] * 4, SEEN):
        np.testing.assert_allclose(summary(belief), expected, rtol=1e-8)
    moments = 4.0, SEEN.mean(), 4 * SEEN.var()
    assert jax.jit(normal_gamma_evidence)(PRIOR, *moments) == pytest.approx(evidence, rel=1e-9)


def test_information_is_the_predictive_entropy_less_the_noises(grid, float64):
    """The predictive density comes from the grid, so no Student formula is assumed."""
    mean, precision, mass = (x[::4, ::2] for x in grid)
    mass, steps = mass / mass.sum(), np.linspace(-6, 6, 121)
    density = [(mass * stats.norm.pdf(y, mean, precision**-0.5)).sum() for y in np.sinh(steps)]
    entropy = np.trapezoid(special.entr(density) * np.cosh(steps), steps)
    noise = (mass * np.log(2 * np.pi * np.e / precision)).sum() / 2
    belief = itcb.normal_gamma_bandit(1, **PRIOR._asdict())
    assert jax.jit(type(belief).information)(belief, 0) == pytest.approx(entropy - noise, rel=1e-6)


def test_information_keeps_its_digits_at_any_count(precision):
    @mp.workdps(50)
    def exact(count, shape):
        count, a = mp.mpf(count), mp.mpf(shape)
        student = (a + 0.5) * (mp.psi(0, a + 0.5) - mp.psi(0, a))
        student += mp.log(mp.sqrt(2 * (count + 1) / count) * mp.beta(a, 0.5))
        return float(student - (mp.log(2 * mp.pi * mp.e) - mp.psi(0, a)) / 2)

    shapes = [0.5, 1, 1.75, 2.25, 3, 3.75, 4, 9, 15.75, 100, 1e4, 5e6, 1e9]
    counts, shapes = (x.ravel() for x in np.meshgrid([1e-6, 1, 30, 1e7, 1e12], shapes))
    ours = jax.jit(normal_gamma_information)(*(jnp.asarray(x, float) for x in (counts, shapes)))
    rtol = 2e-5 if precision == "float32" else 1e-11
    np.testing.assert_allclose(ours, list(map(exact, counts, shapes)), rtol=rtol)


def test_student_quantiles_and_excesses(precision):
    is_single = precision == "float32"
    tails = [1e-12, 1e-5, 0.02, 0.1, 0.3, 0.5, 0.9]
    shapes, tails = np.meshgrid([0.5, 1.01, 3, 40, 1e4, 5e6], tails)
    ours = jax.jit(student_upper_quantile)(jnp.asarray(shapes), jnp.asarray(tails))
    expected = stats.t.isf(tails, 2 * shapes)
    np.testing.assert_allclose(ours, expected, rtol=1e-4 if is_single else 1e-8, atol=1e-15)

    shapes, z = np.meshgrid([1.001, 1.5, 3, 40, 1e4, 5e6], [0, 0.1, 1, 3, 8, 1e3])
    t = stats.t(2 * shapes)
    expected = (2 * shapes + z**2) / (2 * shapes - 1) * t.pdf(z) - z * t.sf(z)
    ours = jax.jit(student_excess)(jnp.asarray(shapes), jnp.asarray(z))
    np.testing.assert_allclose(ours, expected, rtol=1e-4 if is_single else 1e-6, atol=1e-30)


def test_draws_have_the_joint_distribution(precision):
    """The precision is Gamma, and the standardised mean is normal and independent of it."""
    shapes = np.repeat([[0.5], [3], [1e5]], 20_000, 1)
    prior = itcb.normal_gamma_bandit(shapes.size, mean=2, count=4, shape=shapes.ravel(), rate=5)
    world = jax.jit(type(prior).sample)(prior, jax.random.key(0))
    means, noise = (
        np.asarray(x, float).reshape(shapes.shape) for x in (world.means, world.noise_std)
    )
    levels = np.array(
        [stats.gamma.cdf(5 / noise**2, shapes), stats.norm.cdf(2 * (means - 2) / noise)]
    )
    assert stats.kstest(levels, "uniform", axis=-1).pvalue.min() > 1e-3
    assert errors_from((levels[0] * abs(levels[1] - 0.5)).T, 1 / 8) < 4
    # Under one fixed noise the means would be normal.
    assert stats.kstest(2 * (means[1] - 2) / np.sqrt(5 / 3), "norm").pvalue < 1e-6


@pytest.mark.optimised
@pytest.mark.slow
def test_sums_stay_accurate_for_ten_million_rewards_far_from_the_prior():
    """In float32, with an offset of 10,000 noises, in tiny and in huge units."""
    units = np.array([1e-6, 1e6])
    noise = np.random.default_rng(0).standard_normal((2, 10**7), np.float32)
    rewards = (1e4 + noise) * units[:, None].astype(np.float32)

    @jax.jit
    def one_by_one(prior, rewards):
        return lax.scan(lambda belief, x: (belief.update(0, x), None), prior, rewards)[0]

    for unit, seen in zip(units, rewards, strict=True):
        first = NormalGamma(0.0, 1e-8, 3.0, 2 * unit**2)
        prior, expected = itcb.normal_gamma_bandit(1, **first._asdict()), from_scratch(first, seen)
        for belief in (
            one_by_one(prior, seen),
            prior.update_from_log(np.zeros(len(seen), int), seen),
        ):
            np.testing.assert_allclose(np.ravel(belief.parameters), expected, rtol=1e-5)
            assert belief.parameters.mean[0] == pytest.approx(expected.mean, rel=2e-7)


@given(st.lists(st.tuples(st.integers(0, 2), st.integers(-400, 400)), min_size=6, max_size=6))
def test_an_episodes_update_is_each_rows_textbook_one(seen):
    arms, rewards = np.array(seen).T
    belief = itcb.normal_gamma_bandit(3, **PRIOR._asdict()).update_from_log(arms, rewards / 8)
    expected = [from_scratch(PRIOR, rewards[arms == arm] / 8) for arm in range(3)]
    np.testing.assert_allclose(np.transpose(belief.parameters), expected, rtol=1e-5, atol=1e-5)
