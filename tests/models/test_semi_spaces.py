"""A semi-bandit's action spaces, against lists of all their actions."""

import itertools
import math
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import itcb_jax as itcb
from itcb_jax.models.semi.graph import graph_of
from itcb_jax.models.semi.stages import stages_of
from itcb_jax.sweeps.description import describe
from support import keys

# Parallel edges, paths of one to three edges, a dead end, and an edge that no path reaches.
ROADS = [*["sa"] * 2, "sb", "ab", "at", "bt", "st", "ad", "xb"]
ROADS = [tuple(road) for road in ROADS]


def all_paths(edges, source, target):
    def onward(node):
        if node == target:
            return [[]]
        leaving = [(edge, head) for edge, (tail, head) in enumerate(edges) if tail == node]
        return [[edge, *rest] for edge, head in leaving for rest in onward(head)]

    return np.array([np.isin(range(len(edges)), path) for path in onward(source)])


def all_subsets(items, choose):
    return np.array(
        [np.isin(range(items), x) for x in itertools.combinations(range(items), choose)]
    )


def space_of(edges, source=None, target=None):
    return itcb.semi_bandit(edges=edges, source=source, target=target).get_action_space()


def tangle(seed):
    """A random graph, shuffled, whose source has so many edges that it becomes a tree."""
    rng = np.random.default_rng(seed)
    pairs = [x for x in itertools.combinations(range(10), 2) if rng.random() < 0.35]
    edges = rng.permutation([*pairs, *[(0, 1)] * 9, (1, 8), (0, 8)]).tolist()
    return space_of(edges, 0, 8), all_paths(edges, 0, 8)


SPACES = {
    "roads": lambda: (space_of(ROADS, "s", "t"), all_paths(ROADS, "s", "t")),
    "tangle": lambda: tangle(1),
    "few": lambda: (itcb.semi_bandit(6, 3).get_action_space(), all_subsets(6, 3)),
    "searched": lambda: (itcb.semi_bandit(35, 2).get_action_space(), all_subsets(35, 2)),
}
DRAWS = 6000


@pytest.fixture(scope="module", params=SPACES)
def listed(request):
    """A space, its actions, and the number of its best action for each of many rows of scores."""
    space, actions = SPACES[request.param]()
    best = jax.jit(jax.vmap(space.best))

    def numbers(scores, seed=0):
        chosen = best(keys(DRAWS, seed), np.broadcast_to(scores, (DRAWS, space.count)))
        known = {action.tobytes(): number for number, action in enumerate(actions)}
        return np.array([known.get(x.tobytes(), -1) for x in np.asarray(chosen)])

    return space, actions, numbers


@pytest.mark.parametrize("kind", ["mixed", "negative", "tied"])
def test_the_best_action_has_the_highest_sum(listed, kind):
    space, actions, numbers = listed
    scores = np.random.default_rng(0).normal(size=(DRAWS, space.count)).astype(np.float32)
    scores = {"mixed": scores * 1e6, "negative": -abs(scores), "tied": scores.round()}[kind]
    sums, found = scores.astype(float) @ actions.T, numbers(scores)
    assert found.min() >= 0
    assert np.allclose(sums[np.arange(DRAWS), found], sums.max(1), rtol=2e-6, atol=0)


def test_when_all_tie_the_actions_are_equally_likely(listed):
    _, actions, numbers = listed
    counts = np.bincount(numbers(np.float32(0)), minlength=len(actions))
    assert stats.chisquare(counts).pvalue > 1e-3


def test_a_walk_that_chose_evenly_at_each_node_would_fail_that():
    chances = [1 / 8] * 4 + [1 / 4] * 2
    counts = np.random.default_rng(0).multinomial(DRAWS, chances)
    assert len(all_paths(ROADS, "s", "t")) == 6 and stats.chisquare(counts).pvalue < 1e-9


def test_every_tied_action_is_chosen_sometimes(listed):
    space, actions, numbers = listed
    scores = np.arange(space.count) % 2
    scores[actions[0]] = 0
    sums = actions @ scores
    # A tenth is rounded, so sums that are equal may differ in their last digit.
    assert set(numbers(np.float32(0.1 * scores))) == set(np.flatnonzero(sums == sums.max()))


def test_it_takes_as_many_infinite_scores_as_it_can_and_flags_nan(listed):
    space, actions, numbers = listed
    rng = np.random.default_rng(1)
    scores = rng.normal(size=(DRAWS, space.count)).astype(np.float32)
    is_marked = rng.random(scores.shape) < 0.2
    counts, rows = is_marked.astype(int) @ actions.T, np.arange(DRAWS)
    assert (counts[rows, numbers(np.where(is_marked, np.inf, scores))] == counts.max(1)).all()
    avoided = counts[rows, numbers(np.where(is_marked, -np.inf, scores))]
    assert ((avoided == 0) == (counts.min(1) == 0)).all()
    assert ((numbers(np.where(is_marked, np.nan, scores)) < 0) == (counts.max(1) > 0)).all()


def test_just_the_listed_actions_are_valid(listed):
    space, actions, _ = listed
    flips = np.eye(space.count, dtype=bool)
    near = (actions[:4, None, None] ^ flips[:, None] ^ flips[None]).reshape(-1, space.count)
    tried = np.concatenate([actions, near, actions[0] ^ flips, np.zeros_like(flips[:1])])
    expected = (tried[:, None] == actions[None]).all(2).any(1)
    assert (jax.jit(jax.vmap(space.admits))(tried) == expected).all()
    space.checked(actions, np.zeros(actions.shape), 1)
    for action in tried[~expected][::50]:
        with pytest.raises(ValueError, match="action must"):
            space.checked(action, np.zeros(space.count))


def test_no_two_items_of_an_action_share_their_noise(listed):
    space, actions, _ = listed
    assert_own_noise(space, actions)


def assert_own_noise(space, actions):
    spread = partial(space.per_item, lambda shape: jnp.arange(shape[0], dtype=float))
    draws = np.asarray(jax.jit(jax.vmap(spread))(actions))
    assert all(
        len(set(x[action])) == action.sum() for x, action in zip(draws, actions, strict=True)
    )
    return draws


def test_a_few_of_many_gaussian_items_take_a_draw_each_and_a_new_revision():
    few, most = (itcb.semi_bandit(67, k, reward_prior=itcb.gaussian_rewards()) for k in (5, 6))
    scattered = np.random.default_rng(0).permuted(np.tile(np.arange(67) < 5, (500, 1)), axis=1)
    runs = [np.roll(np.arange(67) < 5, shift) for shift in range(67)]
    assert assert_own_noise(few.get_action_space(), np.vstack([scattered, runs])).max() == 4
    parts = few, few.environment(0.0), most, itcb.semi_bandit(67, 5)
    assert [describe(part)["revision"] for part in parts] == [2, 2, 1, 1]


def test_many_items_against_a_sort(precision):
    scores = np.random.default_rng(0).standard_cauchy((8, 1049)).astype(precision)
    scores[:2] = np.sort(scores[0]), np.sort(scores[1])[::-1]
    space = itcb.semi_bandit(1049, 50).get_action_space()
    assert (jax.vmap(space.best)(keys(8), scores) == (scores >= np.sort(scores)[:, -50:-49])).all()


def test_random_paths_across_a_large_grid_are_uniform():
    """Of its 10^22 paths, the number of rightward steps in the first half is hypergeometric."""
    edges = list(itcb.grid_edges(40, 40))
    is_counted = np.array([sum(a) < 39 and b[1] > a[1] for a, b in edges])
    steps = np.asarray(jax.vmap(space_of(edges).sample)(keys(500)))[:, is_counted].sum(1)
    variance = stats.hypergeom(78, 39, 39).var()
    error = variance * math.sqrt(2 / 500)
    # A fair coin at each node would give twice the variance.
    assert abs(steps.var() - variance) < 4 * error < abs(steps.var() - 39 / 4)


@given(st.lists(st.tuples(st.integers(0, 7), st.integers(1, 3)), max_size=30))
def test_the_stages_hold_each_path_once(steps):
    edges = [(0, 7), *((tail, tail + step) for tail, step in steps)]
    stages, paths = stages_of(graph_of(edges, 0, 7)), all_paths(edges, 0, 7)
    count, _, width = stages.heads.shape

    def onward(place, before):
        if place == count * width:
            return [([], 1.0)]
        stage, node = divmod(place, width)
        assert stage < before
        branches = zip(*(x[stage, :, node] for x in stages[:3]), strict=True)
        return [
            ([edge, *rest], share * chance)
            for edge, head, share in branches
            if share
            for rest, chance in onward(head, stage)
        ]

    found, chances = zip(*onward(stages.start, count), strict=True)
    marked = [np.isin(range(len(edges)), path).tolist() for path in found]
    assert sorted(marked) == sorted(paths.tolist()) and np.allclose(chances, 1 / len(paths))
    assert stages.longest == paths.sum(1).max() and stages.depth == max(map(len, found))


def test_an_uneven_graph_takes_room_in_proportion_to_its_edges():
    chain = [(node, node + 1) for node in range(2000)]
    fan = [edge for node in range(3000, 5000) for edge in [(0, node), (node, 2000)]]
    assert space_of(chain + fan).heads.size < 5 * len(chain + fan)


@pytest.mark.parametrize(
    "form",
    [
        lambda edges: iter(edges),
        lambda edges: np.array(edges),
        lambda edges: pd.DataFrame(edges, columns=["from", "to"]),
        lambda edges: np.array([[ord(x) for x in edge] for edge in edges], float),
        lambda edges: [[(x, 0) for x in edge] for edge in edges],
    ],
)
def test_edges_come_in_many_forms(form):
    assert str(space_of(form(ROADS[:7]))) == str(space_of(ROADS[:7], "s", "t"))


def test_one_end_may_settle_the_other():
    edges = [*ROADS[:7], ("x", "y")]
    assert str(space_of(edges, "s")) == str(space_of(edges, target="t"))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"edges": [*ROADS, ("t", "x")]}, "no cycle.*'t' -> 'x'"),
        ({"edges": [(1, 1)]}, "no cycle, but has 1 -> 1"),
        ({"edges": ROADS}, "source may be any of 's', 'x'"),
        ({"edges": ROADS, "source": "s"}, "target may be any of 't', 'd'"),
        ({"edges": ROADS, "source": "x", "target": "d"}, "target 'd' cannot be reached.*'x'"),
        ({"edges": ROADS, "source": "s", "target": "s"}, "cannot be reached"),
        ({"edges": ROADS, "source": "q"}, "source must be a node"),
        ({"edges": [(0, 1, 2.5)]}, r"edges\[0\] must be a pair"),
        ({"edges": [(0, 1), (1, np.nan)]}, r"edges\[1\] must be a whole number or a name"),
        ({"edges": []}, "edges must hold from 1"),
        ({"edges": zip(itertools.count(), itertools.count(1))}, "1,000,000 pairs"),
        ({"edges": ROADS, "choose": 2}, "either items and choose"),
        ({"items": 3}, "either items and choose"),
        ({"items": 3, "choose": 4}, "choose must be a whole number from 1 to 3"),
        ({"items": 10**6 + 1, "choose": 4}, "items must be"),
        ({"items": 3, "choose": 2, "reward_prior": np.ones((4, 2))}, r"\[item, 2\]"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(ValueError, match=message):
        itcb.semi_bandit(**settings)
