import jax
import numpy as np
import pytest

from itcb_jax import random_argmax
from support import errors_from, keys

KEY = jax.random.key(0)


@pytest.mark.parametrize("axis", range(-3, 3))
def test_any_axis_agrees_with_numpy(axis):
    scores = np.random.default_rng(0).permutation(27).reshape(3, 3, 3)
    np.testing.assert_array_equal(random_argmax(KEY, scores, axis=axis), scores.argmax(axis))


@pytest.mark.parametrize("count", [4, 30])
@pytest.mark.parametrize(
    ("low", "high", "dtype"),
    [(False, True, bool), (2**30, 2**30 + 1, np.int32), (0, 255, np.uint8), (-np.inf, -3, float)],
)
def test_each_row_breaks_its_own_ties_in_any_type(low, high, dtype, count):
    scores = np.full((3, count), low, dtype)
    scores[:2, [1, 3]] = high
    first, second, level = jax.vmap(lambda key: random_argmax(key, scores, axis=1))(keys(2000)).T
    assert set(np.asarray(first)) == {1, 3} and set(np.asarray(level)) == set(range(count))
    assert errors_from(first == 1, 0.5) < 4 and errors_from(first == second, 0.5) < 4


@pytest.mark.parametrize(
    ("scores", "axis", "message"),
    [
        (np.eye(3), None, "pass axis="),
        (np.ones((1, 3)), None, "pass axis="),
        (np.eye(3), 2, "axis must be a whole number from -2 to 1"),
        (np.eye(3), (0, 1), "axis must be a whole number"),
        ([], None, "nothing to choose from"),
        (np.ones((3, 0)), -1, "nothing to choose from"),
        (1.0, None, "array of real numbers"),
        ([1j, 2], None, "array of real numbers"),
    ],
)
def test_unclear_scores_are_refused(scores, axis, message):
    with pytest.raises(ValueError, match=message):
        random_argmax(KEY, scores, axis=axis)


def test_no_rows_make_no_choices():
    assert random_argmax(KEY, np.ones((0, 3)), axis=1).shape == (0,)


@pytest.mark.parametrize("count", [24, 100])
def test_one_nan_anywhere_among_distinct_scores_chooses_nothing(count):
    scores = np.random.default_rng(count).normal(size=(count + 1, count)).astype(np.float32)
    scores[range(count), range(count)] = np.nan
    chosen = jax.vmap(random_argmax)(keys(count + 1), scores)
    assert chosen.tolist() == [-1] * count + [scores[-1].argmax()]
