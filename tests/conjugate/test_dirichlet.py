import itertools

import jax
import jax.numpy as jnp
import mpmath
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats

import itcb_jax as itcb
from itcb_jax.conjugate.counts import counts_met
from itcb_jax.conjugate.dirichlet import DirichletTable

CONCENTRATIONS = st.lists(
    st.floats(-4, 9).map(lambda power: float(np.float32(10**power))), min_size=3, max_size=3
)


def information(alpha):
    """H(Y) - E H(Y | p), at 60 digits."""
    with mpmath.workdps(60):
        alpha = [mpmath.mpf(float(a)) for a in alpha if a > 0]
        total = sum(alpha)
        return float(
            sum(
                a
                / total
                * (mpmath.digamma(a + 1) - mpmath.digamma(total + 1) - mpmath.log(a / total))
                for a in alpha
            )
        )


def divergence(posterior, prior):
    normalisers = [special.gammaln(a).sum() - special.gammaln(a.sum()) for a in (prior, posterior)]
    gaps = special.digamma(posterior) - special.digamma(posterior.sum())
    return normalisers[0] - normalisers[1] + (posterior - prior) @ gaps


@given(CONCENTRATIONS)
def test_information_matches_mpmath_at_any_scale(alpha):
    assert float(itcb.dirichlet_information(alpha)) == pytest.approx(information(alpha), rel=1e-5)
    with jax.enable_x64(True):
        assert float(itcb.dirichlet_information(alpha)) == pytest.approx(
            information(alpha), rel=1e-9
        )


@given(st.lists(st.floats(0.01, 20), min_size=3, max_size=3), st.integers(1, 4))
def test_min_information_is_the_least_over_all_further_counts(alpha, horizon):
    added = (
        counts for counts in itertools.product(range(horizon), repeat=3) if sum(counts) < horizon
    )
    least = min(information(np.add(alpha, counts)) for counts in added)
    assert float(itcb.min_dirichlet_information(alpha, horizon)) == pytest.approx(least, rel=1e-5)


@given(st.lists(st.floats(0.01, 20), min_size=3, max_size=3), st.integers(0, 6))
def test_information_after_n_is_the_expected_divergence(alpha, n):
    alpha = np.array(alpha)
    counts = [np.array(m) for m in itertools.product(range(n + 1), repeat=3) if sum(m) == n]
    chances = [stats.dirichlet_multinomial.pmf(m, alpha, n) if n else 1 for m in counts]
    expected = np.dot(chances, [divergence(alpha + m, alpha) for m in counts])
    assert itcb.dirichlet_information_after(alpha, n) == pytest.approx(
        expected, rel=1e-9, abs=1e-12
    )


def test_information_after_n_works_under_jit():
    alpha = np.array([[0.5, 2, 0], [1, 1, 1]])
    traced = jax.jit(itcb.dirichlet_information_after, static_argnums=1)(alpha, 10**5)
    np.testing.assert_allclose(traced, itcb.dirichlet_information_after(alpha, 10**5), rtol=1e-6)
    mapped = jax.vmap(lambda row: itcb.dirichlet_information_after(row, 10**5))(alpha)
    np.testing.assert_array_equal(mapped, traced)


def test_table_divergence_is_the_closed_form():
    prior, counts = np.array([[0.2, 3], [0.2, 1], [5, 1e3]]), np.array([[0, 7], [3, 100], [40, 0]])
    table = DirichletTable.from_prior(prior).replace(counts=jnp.asarray(counts))
    expected = sum(divergence(a + m, a) for a, m in zip(prior.T, counts.T, strict=True))
    assert float(jax.jit(DirichletTable.divergence)(table)) == pytest.approx(expected, rel=1e-5)


def test_counts_go_on_rising_past_2_to_the_24():
    table = DirichletTable.from_prior(np.ones((2, 1))).replace(counts=jnp.array([[2**24], [10**9]]))
    table = table.update(jnp.zeros(3, int), jnp.array([0, 1, 1]))
    assert table.counts.ravel().tolist() == [2**24 + 1, 10**9 + 2]


def test_a_pair_visited_three_times_counts_three_times_with_rising_counts():
    prior = itcb.tabular_mdp(2, 2, 3)
    episode = itcb.Trajectory(np.array([0, 0, 0, 1]), np.array([1, 1, 1]), np.array([1, 0, 0]))
    np.testing.assert_array_equal(prior.update(None, episode).transition_alpha[0], [[1, 1], [3, 2]])
    before = [[1, 1], [2, 1], [3, 1]] + [[1, 1], [2, 1], [2, 2]]  # noqa: RUF005
    found = float(jax.jit(prior.information)(None, episode))
    assert found == pytest.approx(sum(map(information, before)), rel=1e-5)
    assert found < 0.9 * 6 * information([1, 1])


@pytest.mark.parametrize("steps", [1, 32, 75])
def test_each_step_meets_the_counts_of_all_earlier_ones(steps):
    rng = np.random.default_rng(steps)
    counts, categories = rng.integers(9, size=(3, 4)), rng.integers(3, size=(steps, 2))
    rows = rng.integers(2, size=(steps, 2)) + np.array([0, 2])
    found = jax.jit(counts_met)(counts.copy(), rows, categories)
    for step in range(steps):
        np.testing.assert_array_equal(np.asarray(found)[:, step], counts[:, rows[step]])
        counts[categories[step], rows[step]] += 1


def test_a_declared_mass_that_rounds_down_is_not_cold():
    assert not DirichletTable.from_prior(np.full((6, 1), 2 / 6)).is_cold(3).any()
    assert DirichletTable.from_prior(np.full((6, 1), 2 / 6)).is_cold(4).all()
