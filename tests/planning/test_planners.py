"""The planners against NumPy, which works on the arrays that users see."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from planning.references import (
    ACTIONS,
    REWARD_SCOPES,
    SCOPES,
    SIZES,
    Fixed,
    ball_maximum,
    flat_arrays,
    min_information,
    normalised,
    on_pairs,
)
from scipy import stats

import itcb_jax as itcb
from itcb_jax.engine.program import Program
from support import errors_from, keys

KEY = jax.random.key(0)


def factored(horizon=3, **priors):
    return itcb.factored_mdp(SIZES, ACTIONS, SCOPES, REWARD_SCOPES, horizon, **priors)


def policy_value(transitions, rewards, policy, start):
    total, occupancy, states = 0.0, np.asarray(start), np.arange(len(rewards))
    for actions in np.asarray(policy):
        total += occupancy @ rewards[states, actions]
        occupancy = occupancy @ transitions[states, actions]
    return total


def induct(horizon, backup, states):
    values, steps = np.zeros(states), []
    for _ in range(horizon):
        steps.append(backup(values))
        values = steps[-1].max(1)
    return np.array(steps[::-1])


@jax.jit
def solved(prior, key):
    world = prior.sample(key)
    policy, other = world.best_action(key), prior.random_action(key)
    return world, policy, other, world.optimal_value(), world.value(other)


@pytest.mark.parametrize("seed", range(4))
def test_tabular_planning_matches_the_best_of_all_policies(seed):
    start = [0.2, 0.5, 0.3]
    world, policy, other, optimal, value = solved(
        itcb.tabular_mdp(3, 2, 3, start=start), jax.random.key(seed)
    )
    arrays = np.asarray(world.transitions), np.asarray(world.rewards)
    policies = np.array(list(itertools.product(range(2), repeat=9))).reshape(-1, 3, 3)
    best = max(policy_value(*arrays, candidate, start) for candidate in policies)
    assert [float(optimal), policy_value(*arrays, policy, start)] == pytest.approx(
        [best, best], rel=1e-5
    )
    assert float(value) == pytest.approx(policy_value(*arrays, other, start), rel=1e-5)


@pytest.mark.parametrize("seed", range(3))
def test_a_factored_mdp_has_the_values_of_its_flattening(seed):
    world, policy, other, optimal, value = solved(factored(), jax.random.key(seed))
    transitions, rewards = flat_arrays(world.transitions, world.rewards)
    best = induct(3, lambda values: rewards + transitions @ values, 6)[0].max(1).mean()
    flat, start = itcb.flatten(world), np.full(6, 1 / 6)
    found = [
        float(optimal),
        float(itcb.optimal_value(flat)),
        policy_value(transitions, rewards, policy, start),
    ]
    assert found == pytest.approx([best] * 3, rel=1e-5)
    assert float(value) == pytest.approx(policy_value(transitions, rewards, other, start), rel=1e-5)
    np.testing.assert_allclose(flat.transitions, transitions, atol=1e-6)


@pytest.mark.parametrize(("horizon", "by_step"), [(1, False), (4, False), (3, True)])
def test_a_large_mdp_evaluates_policies_on_their_own_rows(horizon, by_step):
    start = normalised(np.arange(53.0))
    prior = itcb.tabular_mdp(53, 3, horizon, start=start, by_step=by_step)
    world, policy, other, optimal, value = solved(prior, KEY)
    assert world.dynamics.rows is not None
    transitions = np.broadcast_to(world.transitions, (horizon, 53, 3, 53))
    rewards, best, followed = (
        np.broadcast_to(world.rewards, (horizon, 53, 3)),
        np.zeros(53),
        np.zeros(53),
    )
    for step in reversed(range(horizon)):
        best = (rewards[step] + transitions[step] @ best).max(1)
        followed = (rewards[step] + transitions[step] @ followed)[np.arange(53), other[step]]
    assert [float(optimal), float(value)] == pytest.approx(
        [start @ best, start @ followed], rel=1e-5
    )

    agents = {"best": Fixed(policy), "other": Fixed(other)}
    regret = itcb.sweep(prior, agents, 1, 1, world=world, record="regret")["regret"].values.ravel()
    assert regret[0] == 0
    assert regret[1] == pytest.approx(start @ (best - followed), rel=1e-4)


def test_sampled_returns_average_the_exact_value():
    world, _, other, optimal, value = solved(factored(), KEY)
    returns = jax.jit(jax.vmap(lambda key: world.reward(world.step(key, other))))(keys(50_000))
    assert errors_from(returns, value) < 4 < errors_from(returns, optimal)


@pytest.fixture(scope="module")
def counts():
    rng = np.random.default_rng(0)
    return rng.integers(2e5, 1e6, size=(3, 2, 3)).astype(float), rng.integers(
        1e5, 1e6, size=(3, 2, 2)
    ).astype(float)


def test_the_papers_optimistic_values_equal_a_hand_computation(counts):
    transitions, rewards = counts
    rate = np.sqrt(24 * np.log(8 * 3 * 2 * 4 / 0.01))
    upper = normalised(rewards)[..., 0] + rate * np.sqrt(min_information(rewards, 4))
    bonus = 4 * rate * np.sqrt(min_information(transitions, 4))
    expected = induct(
        4, lambda v: upper + np.minimum(normalised(transitions) @ v + bonus, v.max()), 3
    )
    values = expected[1].max(1)
    assert upper.max() < 1
    assert (normalised(transitions) @ values + bonus < values.max()).any()
    belief = itcb.tabular_mdp(3, 2, 4, transition_prior=transitions, reward_prior=rewards)
    np.testing.assert_allclose(itcb.optimistic_values(belief, 0.01), expected, rtol=2e-6)


def test_tight_optimistic_values_equal_a_hand_computation(counts):
    transitions, rewards = counts[0] / 1e4, counts[1] / 1e4
    log_term, mass, centre = (
        np.log(2 * 3 * 2 * 5 / 0.01),
        transitions.sum(-1),
        normalised(transitions),
    )
    upper = stats.beta.isf(np.exp(-log_term), rewards[..., 0], rewards[..., 1])

    def backup(v):
        gap = (v.max() - centre @ v) * log_term / mass
        bernstein = gap + np.sqrt(
            gap**2 + 2 * np.abs(centre @ v**2 - (centre @ v) ** 2) * log_term / mass
        )
        hoeffding = np.ptp(v) * np.sqrt(log_term / (2 * (mass + 1)))
        return upper + np.minimum(centre @ v + np.minimum(bernstein, hoeffding), v.max())

    belief = itcb.tabular_mdp(3, 2, 4, transition_prior=transitions, reward_prior=rewards)
    found = jax.jit(lambda b: b.confidence_set(0.01, "tight").optimistic_values())(belief)
    np.testing.assert_allclose(found, induct(4, backup, 3), rtol=1e-4)


def test_a_pair_never_visited_is_worth_every_remaining_step():
    values = itcb.optimistic_values(itcb.tabular_mdp(3, 2, 4), 0.01)
    np.testing.assert_array_equal(values, np.broadcast_to([[[4]], [[3]], [[2]], [[1]]], (4, 3, 2)))


@pytest.fixture(scope="module")
def factored_counts():
    rng, sizes = np.random.default_rng(1), SIZES + ACTIONS

    def drawn(scope, columns):
        return rng.integers(2e5, 1e6, size=[*(sizes[v] for v in scope), columns]).astype(float)

    return list(map(drawn, SCOPES, SIZES)), [drawn(scope, 2) for scope in REWARD_SCOPES]


def test_factored_optimistic_values_equal_a_hand_computation(factored_counts):
    transitions, rewards = factored_counts
    rate = np.sqrt(24 * np.log(4 * (4 + 12 + 4 + 6 + 1) * 2 / 0.01))
    uppers = [
        normalised(alpha)[..., 0] + rate * np.sqrt(min_information(alpha, 2)) for alpha in rewards
    ]
    radii = [2 * np.sqrt(3) * rate * np.sqrt(min_information(alpha, 2)) for alpha in transitions]
    assert max(np.max(x) for x in uppers + radii) < 1
    centres, radii = (
        list(map(on_pairs, map(normalised, transitions), SCOPES)),
        list(map(on_pairs, radii, SCOPES)),
    )
    upper = sum(map(on_pairs, uppers, REWARD_SCOPES))

    def nested(inner, outer):
        values, result = np.moveaxis(upper.max(1).reshape(SIZES), inner, -1), upper.copy()
        for pair in np.ndindex(6, 4):
            partial = np.array(
                [ball_maximum(row, centres[inner][pair], radii[inner][pair]) for row in values]
            )
            result[pair] += ball_maximum(partial, centres[outer][pair], radii[outer][pair])
        return result

    found = itcb.optimistic_values(
        factored(2, transition_prior=transitions, reward_prior=rewards), 0.01
    )
    np.testing.assert_allclose(found[1], upper, rtol=2e-6)
    assert any(
        np.allclose(found[0], nested(*order), rtol=2e-6, atol=0) for order in [(0, 1), (1, 0)]
    )


@pytest.mark.parametrize("model", ["tabular", "factored"])
def test_optimistic_values_dominate_members_of_the_set(model, counts, factored_counts):
    def belief(divisor):
        if model == "tabular":
            return itcb.tabular_mdp(
                3, 2, 4, transition_prior=counts[0] / divisor, reward_prior=counts[1] / divisor
            )
        transitions, rewards = ([alpha / divisor for alpha in part] for part in factored_counts)
        return factored(2, transition_prior=transitions, reward_prior=rewards)

    # Draws from a far wider belief fall on both sides of the set's edge.
    confidence, wider = belief(1).confidence_set(0.01), belief(150)
    upper = itcb.optimistic_values(belief(1), 0.01)

    def check(key):
        world = wider.sample(key)
        return confidence.contains(world), jnp.all(world.action_values() <= upper + 1e-5)

    inside, dominated = map(np.asarray, jax.jit(jax.vmap(check))(keys(2000)))
    assert 0.1 < inside.mean() < 0.95
    assert dominated[inside].all()
    assert not dominated.all()


@pytest.mark.parametrize(
    "agent", [itcb.thompson(), itcb.information_ucb()], ids=["thompson", "ucb"]
)
def test_twelve_binary_factors_make_no_flat_transition_array(agent):
    scopes = [[i, (i + 1) % 12, 12] for i in range(12)]
    prior = itcb.factored_mdp([2] * 12, [2], scopes, [[i] for i in range(12)], 5)

    def period(key):
        world = prior.sample(key)
        policy = agent.act(key, agent.init(key, prior, 100))
        return world.value(policy), prior.update(policy, world.step(key, policy))

    assert Program(period, KEY).footprint("lanes", [True]).largest < 4 * 4096 * 2 * 4096 / 100
