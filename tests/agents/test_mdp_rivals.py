"""K-learning, OPSRL, Bayes-UCBVI and regularised IDS, against NumPy."""

import functools

import jax
import numpy as np
import pytest
from agents import mdp_rivals_reference as reference
from agents.driving import KEY
from scipy import stats

import itcb_jax as itcb
from itcb_jax.conjugate.bootstrap import with_seen
from itcb_jax.planning.ranks import nth_largest
from support import errors_between, final

SIZES, PERIODS = (2, 2, 3), 24
# Each agent, its reference, and the seeds that there is time for.
RIVALS = {
    "optimised": (itcb.k_learning, reference.optimised_k_learning, 600),
    "scheduled": (
        functools.partial(itcb.k_learning, "scheduled"),
        reference.scheduled_k_learning,
        4000,
    ),
    "opsrl": (itcb.opsrl, reference.opsrl, 3000),
    "bayes_ucbvi": (itcb.bayes_ucbvi, reference.bayes_ucbvi, 1000),
    "regularised_ids": (itcb.regularised_ids, reference.regularised_ids, 4000),
}


@pytest.mark.parametrize("name", RIVALS)
@pytest.mark.slow
def test_regret_is_that_of_numpy_and_a_wrong_scale_is_not(name):
    build, by_hand, seeds = RIVALS[name]
    agents = {"right": build(), "wrong": build(scale=2.0)}
    results = itcb.sweep(itcb.tabular_mdp(*SIZES), agents, PERIODS, seeds, record="regret")
    expected = reference.regrets(by_hand, *SIZES, PERIODS, seeds)
    right, wrong = (errors_between(final(results, agent=x), expected) for x in agents)
    assert right < 4 < wrong


def posterior(moves, paid, horizon, **settings):
    states, actions = moves.shape[:2]
    return itcb.tabular_mdp(
        states, actions, horizon, transition_prior=moves + 2 / states, reward_prior=paid, **settings
    )


@pytest.mark.parametrize("case", range(8))
def test_k_learnings_policy_is_the_one_at_the_best_temperature(case):
    rng = np.random.default_rng(case)
    visits = 5.0**case * rng.uniform(size=(1, 4, 3, 1)) ** 4
    moves = visits * rng.dirichlet(np.ones(4), (1, 4, 3))
    paid = 1 + visits * rng.dirichlet(np.ones(2), (1, 4, 3))
    taus = np.geomspace(1e-3, 10, 4000)
    values, policies = reference.k_values(moves.repeat(len(taus), 0), paid, 5, taus)
    agent = itcb.k_learning()
    ours = np.asarray(agent.act(KEY, agent.init(KEY, posterior(moves[0], paid[0], 5), 10)))
    distances = np.abs(policies - ours).max((1, 2, 3))
    assert distances.min() < 2e-3
    assert taus[distances.argmin()] == pytest.approx(taus[values.argmin()], rel=0.015)


def test_the_information_of_factors_adds_and_gaussian_rewards_have_theirs():
    rng = np.random.default_rng(0)
    first, second = rng.uniform(0.1, 3, (2, 4, 2)), rng.uniform(0.1, 3, (3, 3))
    means, stds = rng.normal(size=(3, 4)), rng.uniform(0.5, 2, (3, 4))
    rewards = itcb.gaussian_rewards([means], [stds], 0.5)
    scopes = [[0, 2], [1]], [[1, 2]]
    prior = itcb.factored_mdp(
        [2, 3], [4], *scopes, 5, transition_prior=[first, second], reward_prior=rewards
    )
    agent, values = itcb.regularised_ids(0.1), rng.normal(size=(2, 3))
    backup = jax.jit(lambda: agent.backup(agent.init(KEY, prior, 50))(np.int32(0), values.ravel()))

    span = (means + 3 * stds).max() - (means - 3 * stds).min()
    price = 0.1 * span * 5 * np.sqrt(50 / (3 * np.log(3 * 50 * 5)))
    gains = reference.information(first)[:, None] + reference.information(second)[:, None]
    gains += np.log1p(stds**2 / 0.25) / 2
    future = np.einsum("xau,yv,uv->xya", reference.shares(first), reference.shares(second), values)
    np.testing.assert_allclose(backup(), (means + price * gains + future).reshape(6, 4), rtol=1e-5)


def test_k_learning_by_step_adds_the_variances_of_factors():
    rng = np.random.default_rng(1)
    first, second = rng.uniform(1, 3, (3, 2, 2, 2)), rng.uniform(1, 3, (3, 2, 2))
    stds = rng.uniform(0.5, 1, (3, 2))
    rewards = itcb.gaussian_rewards(0, [stds, 0.5], 2)
    prior = itcb.factored_mdp(
        [2, 2],
        [2],
        [[0, 2], [1]],
        [[2], []],
        3,
        transition_prior=[first, second],
        reward_prior=rewards,
        by_step=True,
    )
    agent = itcb.k_learning("scheduled", 0.3)
    ours = agent.act(KEY, agent.init(KEY, prior, 10))

    span = 2 * 6 * stds.max()
    tau = 0.3 * np.sqrt((2**2 * 9 + (3 * span) ** 2 * 18) / (4 * 3 * np.log(2)))
    values = np.zeros((2, 2))
    for step in 2, 1, 0:
        rates = 1 / first[step].sum(-1)[:, None] + 1 / second[step].sum(-1)[:, None]
        variance = stds[step] ** 2 + 0.25 + ((2 - step) * span) ** 2 * rates
        chances = reference.shares(first[step]), reference.shares(second[step])
        k = 0.3**2 * variance / (2 * tau) + np.einsum("xau,yv,uv->xya", *chances, values)
        values = tau * np.logaddexp.reduce(k / tau, 2)
        np.testing.assert_allclose(
            ours[step], np.exp((k - values[..., None]) / tau).reshape(4, 2), atol=1e-6
        )


def sparse_counts(rng, shape, most):
    """[..., category], in which a row has seen up to ``most`` categories, and some none."""
    kept = rng.uniform(size=shape).argsort(-1) < rng.integers(most + 1, size=(*shape[:-1], 1))
    return (kept * rng.integers(1, 30, shape)).astype(np.int32)


@jax.jit
def drawn_values(counts, values):
    def use(seen):
        slots = values[:, None] if seen.categories is None else values[seen.categories]
        return (seen.chances(KEY, 4000, 0.7, 1.0) * slots[:, None]).sum(0)

    return with_seen(use, counts)


@pytest.mark.parametrize("most", [4, 5, 20, 21])
def test_draws_are_dirichlet_however_many_categories_were_seen(most):
    """The chance of any set of categories is Beta."""
    rng = np.random.default_rng(most)
    counts, is_in = sparse_counts(rng, (6, 40), most), np.arange(40) >= 15
    counts[0], counts[1] = 0, np.arange(40) >= 40 - most
    draws = np.asarray(drawn_values(counts.T, is_in.astype(np.float32))).T
    for row, shares in zip(counts, draws, strict=True):
        if not (inside := row[is_in].sum()):
            assert not shares.any()
            continue
        assert stats.kstest(shares, stats.beta(inside, row[~is_in].sum() + 0.7).cdf).pvalue > 1e-4
    assert stats.kstest(draws[1], stats.beta(most, 1).cdf).pvalue < 1e-4


@pytest.mark.parametrize("most", [3, 24])
def test_without_its_draws_opsrl_plans_by_step_on_frequencies_and_the_best_for_the_untried(most):
    rng = np.random.default_rng(most)
    counts, means = sparse_counts(rng, (3, 24, 2, 24), most), rng.normal(size=(3, 24, 2))
    prior = itcb.tabular_mdp(24, 2, 3, reward_prior=itcb.gaussian_rewards(means), by_step=True)
    table = prior.layout.table(prior.layout.transition_scopes, [counts], np)
    belief = prior.replace(transitions=prior.transitions.replace(counts=table))
    policy, values = itcb.opsrl(2, scale=0.0).act(KEY, belief), np.zeros(24)
    for step in 2, 1, 0:
        visits = counts[step].sum(2)
        future = counts[step] @ values / np.maximum(visits, 1)
        q = means[step] + np.where(visits, future, (means.max() + 3) * (2 - step))
        np.testing.assert_array_equal(policy[step], q.argmax(1))
        values = q.max(1)


@pytest.mark.parametrize(("count", "rank"), [(1, 1), (7, 7), (64, 10), (300, 129)])
def test_an_order_statistic_counts_ties(count, rank):
    terms = np.random.default_rng(count).normal(size=(count, 50)).round(1).astype(np.float32)
    ours = jax.jit(nth_largest, static_argnums=1)(terms, rank)
    np.testing.assert_array_equal(ours, np.sort(terms, 0)[-rank])


@pytest.mark.parametrize(("quantile", "samples"), [(0.85, 64), (0.55, 100), (0, 3), (1, 3)])
def test_the_quantile_is_the_least_draw_with_that_share_at_or_below_it(quantile, samples):
    draws = np.arange(1.0, samples + 1, dtype=np.float32)
    upper = jax.jit(itcb.bayes_ucbvi(quantile, samples).upper_value)(draws)
    assert upper == {0.85: 55, 0.55: 55, 0: 1, 1: 3}[quantile]


@pytest.mark.parametrize(
    ("build", "name", "nonsense"),
    [
        *((getattr(itcb, x), "scale", -1) for x in ("k_learning", *list(RIVALS)[2:])),
        (itcb.k_learning, "temperature", 0.5),
        (itcb.opsrl, "samples", 0),
        (itcb.opsrl, "prior_count", 0),
        (itcb.bayes_ucbvi, "samples", 10**6),
        (itcb.bayes_ucbvi, "quantile", 85),
    ],
)
def test_nonsense_is_refused_by_name(build, name, nonsense):
    with pytest.raises(ValueError, match=name):
        build(**{name: nonsense})
