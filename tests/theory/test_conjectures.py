"""Figure 1's quantity, and the corrected conjecture."""

import itertools
import math

import mpmath
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import gammaln

import itcb_jax as itcb
from itcb_jax.theory import conjecture_ratio, dirichlet_ceiling, symmetric_information
from itcb_jax.theory.conjectures import integrated_information

FIGURE_1 = {
    2: [0.854, 1.900, 3.037, 4.186, 6.489],
    10: [4.964, 11.738, 19.981, 29.026, 48.398],
    100: [13.940, 32.698, 56.478, 84.417, 151.761],
    800: [22.423, 50.958, 85.857, 125.993, 221.425],
}


@pytest.mark.parametrize("categories", FIGURE_1)
def test_figure_1(categories):
    found = [symmetric_information(categories, n) for n in (10, 100, 1000, 10**4, 10**6)]
    assert found == pytest.approx(FIGURE_1[categories], abs=5e-4)


def test_it_is_the_entropy_of_the_draws_less_their_entropy_given_p():
    own, entropy = mpmath.mpf(2) / 3, 0
    for draws in itertools.product(range(3), repeat=5):
        chance = mpmath.fprod(mpmath.rf(own, draws.count(i)) for i in range(3)) / mpmath.rf(2, 5)
        entropy -= chance * mpmath.log(chance)
    given_p = 5 * (mpmath.digamma(3) - mpmath.digamma(own + 1))
    assert symmetric_information(3, 5) == pytest.approx(float(entropy - given_p), rel=1e-12)


@pytest.mark.parametrize(("categories", "own"), [(10**5, 2e-5), (800, 1.0), (2, 1.0), (2, 1e-3)])
def test_the_sum_and_the_quadrature_agree_at_a_million_draws(categories, own):
    summed = symmetric_information(categories, 10**6, own)
    assert integrated_information(categories, 1e6, own) == pytest.approx(summed, rel=1e-6)


def test_far_out_it_meets_the_expansion_of_clarke_and_barron():
    categories, own, n = 5, 0.8, 1e40
    log_beta = categories * gammaln(own) - gammaln(categories * own)
    mean_log = float(mpmath.digamma(own) - mpmath.digamma(categories * own))
    entropy, fisher = log_beta - categories * (own - 1) * mean_log, -categories * mean_log / 2
    expected = (categories - 1) / 2 * math.log(n / (2 * math.pi * math.e)) + entropy + fisher
    assert symmetric_information(categories, n, own) == pytest.approx(expected, rel=1e-8)


def test_conjecture_19_is_false():
    ratios = [conjecture_ratio(800, n) for n in (1e12, 1e30, 10**100)]
    assert ratios == pytest.approx([3.39, 6.19, 15.4], rel=2e-3)
    assert conjecture_ratio(800, 10**4, 1) == pytest.approx(15.5, abs=0.05)
    assert conjecture_ratio(2, 1) == math.inf


@given(st.lists(st.floats(-3, 6), min_size=1, max_size=30), st.integers(0, 3000))
def test_the_corrected_conjecture_holds_for_any_prior(log_alpha, n):
    alpha = 10.0 ** np.array(log_alpha)
    assert itcb.dirichlet_information_after(alpha, n) <= dirichlet_ceiling(
        len(alpha), alpha.sum(), n
    )


@pytest.mark.parametrize("mass", [1e-3, 2, 1e15])
def test_the_corrected_bound_matches_its_formula(mass):
    with mpmath.workdps(50):
        harmonic = mpmath.digamma(mpmath.mpf(mass) + 7) - mpmath.digamma(mass)
        expected = mass * harmonic * (mpmath.log1p(9 / mpmath.mpf(mass)) + harmonic / 4)
    assert dirichlet_ceiling(9, mass, 7) == pytest.approx(float(expected), rel=1e-9, abs=0)


def test_one_category_or_no_draw_teaches_nothing():
    assert symmetric_information(1, 1e20) == symmetric_information(5, 0) == 0


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: symmetric_information(0, 5), "categories"),
        (lambda: symmetric_information(10**9, 5), "categories"),
        (lambda: symmetric_information(3, -1), "n must"),
        (lambda: symmetric_information(3, [1, 2]), "n must"),
        (lambda: symmetric_information(3, 10**400), "n must"),
        (lambda: symmetric_information(3, 5, 0), "concentration"),
        (lambda: symmetric_information(3, 1e20, 2), "concentration"),
        (lambda: conjecture_ratio(1, 5), "categories"),
        (lambda: dirichlet_ceiling(3, 0, 5), "mass"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
