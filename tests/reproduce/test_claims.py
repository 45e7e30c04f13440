"""Verdicts follow from the data."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from itcb_jax.reproduce.claims import LEVEL, Claim, Measured, judge, mean_of, share_of


def verdict(measured, relation, bound, claims=1, **settings):
    return judge(Claim("Lemma", "It holds", measured, relation, bound, **settings), claims)


@given(st.integers(0, 1000), st.integers(1, 100), st.integers(1, 5))
def test_a_claim_fails_only_when_its_corrected_interval_is_past_the_bound(seed, claims, cases):
    sample = np.random.default_rng(seed).normal(size=20)
    low, high = stats.ttest_1samp(sample, 0).confidence_interval(1 - (1 - LEVEL) / claims / cases)
    measured = mean_of(np.tile(sample[:, None], cases))
    for relation, edge, outward in ("≤", low, -1), ("=", low, -1), ("≥", high, 1), ("=", high, 1):
        assert verdict(measured, relation, edge - 1e-6 * outward, claims).holds
        assert not verdict(measured, relation, edge + 1e-6 * outward, claims).holds


def test_shares_have_exact_intervals():
    found = verdict(share_of(np.arange(50) < 50), "≥", 0.999)
    assert found.holds and (found.low, found.high) == pytest.approx((0.0005 ** (1 / 50), 1))
    assert not verdict(share_of(np.arange(50) < 45), "≥", 0.999).holds


def test_one_failing_case_fails_the_claim_and_is_shown():
    found = verdict(Measured(np.array([5.0, 2.0, 0.0]), np.array([9, 0.01, 0]), 100), "≤", 1)
    assert (found.holds, found.value, found.cases, found.words) == (False, 2, 3, "fails")


@pytest.mark.parametrize("relation", ["≤", "≥", "="])
def test_nan_never_holds(relation):
    assert not verdict(Measured(np.array([1, np.nan])), relation, 1).holds
    assert not verdict(Measured(1.0), relation, np.nan).holds


def test_a_verdict_says_when_the_bound_is_trivial():
    measured = Measured(np.array([0.9, 0.5]))
    assert "trivial" in verdict(measured, "≤", 1, vacuous=True).words
    partly = verdict(measured, "≤", 1, vacuous=np.array([True, False]))
    assert (partly.words, partly.value) == ("holds", 0.5)


def test_a_control_is_expected_to_fail():
    caught, missed = (verdict(Measured(x), "≤", 1, should_hold=False) for x in (2, 0))
    assert caught.as_expected and not missed.as_expected and "should fail" in missed.words
