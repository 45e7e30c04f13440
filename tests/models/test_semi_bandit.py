"""A semi-bandit's posterior, information, sets and bound, and the agents on it."""

import itertools

import jax
import numpy as np
import pytest
from scipy import integrate, stats

import itcb_jax as itcb
from support import errors_between, errors_from, final, keys

KEY = jax.random.key(0)
# Three paths, of one, two and three edges.
EDGES = [("s", "t"), ("s", "a"), ("a", "t"), ("a", "b"), ("b", "t")]
PATHS = np.array([[1, 0, 0, 0, 0], [0, 1, 1, 0, 0], [0, 1, 0, 1, 1]], bool)
MEANS, STDS = np.array([0.0, 1, -1, 0.5, -2]), np.array([1, 2, 0.5, 1, 0])
REWARDS = {
    "beta": lambda: [[1, 1], [2, 1], [1, 3], [1, 1], [5, 2]],
    "gaussian": lambda: itcb.gaussian_rewards(MEANS, STDS, 0.7),
    "normal_gamma": lambda: itcb.normal_gamma_rewards(MEANS),
}


def on_graph(name):
    return itcb.semi_bandit(edges=EDGES, reward_prior=REWARDS[name]())


def ordinary(name):
    if name == "beta":
        return itcb.bernoulli_bandit(5, reward_prior=REWARDS[name]())
    if name == "gaussian":
        return itcb.gaussian_bandit(5, mean=MEANS, variance=STDS**2, noise_std=0.7)
    return itcb.normal_gamma_bandit(5, mean=MEANS)


@pytest.mark.parametrize("name", REWARDS)
def test_a_log_teaches_what_its_pulls_would_teach_an_ordinary_bandit(name):
    rng = np.random.default_rng(0)
    actions = PATHS[rng.integers(3, size=12)]
    paid = rng.integers(2, size=actions.shape) if name == "beta" else rng.normal(size=actions.shape)
    ours = on_graph(name).update_from_log(actions, np.where(actions, paid, np.nan))
    theirs = ordinary(name).update_from_log(actions.nonzero()[1], paid[actions])

    @jax.jit
    def summary(belief):
        widths = [belief.confidence_set(0.1, x).width for x in ("information", "tight")]
        return belief.action_means(), belief.action_variances(), belief.divergence(), *widths

    for pair in zip(summary(ours), summary(theirs), strict=True):
        assert np.allclose(*pair, rtol=1e-4, atol=1e-6)


def test_a_paths_information_is_that_of_its_joint_outcome():
    """For Beta items: the joint outcome's entropy, less its mean entropy given the chances."""
    alpha = np.array(REWARDS["beta"](), float)[PATHS[2]]
    chances = alpha / alpha.sum(1, keepdims=True)
    entropy = stats.entropy([np.prod(x) for x in itertools.product(*chances)])
    noise = sum(
        integrate.quad(
            lambda p, row=row: stats.beta.pdf(p, *row) * stats.entropy([p, 1 - p]), 0, 1
        )[0]
        for row in alpha
    )
    assert on_graph("beta").information(PATHS[2]) == pytest.approx(entropy - noise, rel=1e-5)
    joint = itcb.gaussian_information_after(np.diag(STDS**2), np.eye(5)[PATHS[2]], 0.7)
    assert on_graph("gaussian").information(PATHS[2]) == pytest.approx(float(joint), rel=1e-5)


def test_regret_is_exact_and_unchosen_items_stay_hidden():
    prior = on_graph("gaussian")
    trace = itcb.replay(prior, itcb.thompson(), 40, 0, record=("regret", "reward"))
    actions, means = trace["action"], trace["environment"].means
    assert (actions[:, None] == PATHS).all(2).any(1).all() and len(np.unique(actions, axis=0)) > 1
    assert np.allclose(trace["regret"], (PATHS @ means).max() - actions @ means, atol=1e-6)
    assert ((trace["outcome"] != 0) == actions).all()
    assert np.allclose(trace["reward"], trace["outcome"].sum(1), atol=1e-6)


def test_thompson_matches_a_loop_over_all_subsets_and_meets_its_bound():
    seeds, periods, rng = 4096, 30, np.random.default_rng(0)
    subsets = np.array([np.isin(range(5), x) for x in itertools.combinations(range(5), 2)])

    def by_enumeration(step):
        means, alpha, regret = rng.random((seeds, 5)), np.ones((2, seeds, 5)), 0
        for _ in range(periods):
            chosen = subsets[(rng.beta(*alpha) @ subsets.T).argmax(1)]
            regret += (means @ subsets.T).max(1) - (means * chosen).sum(1)
            paid = rng.random(means.shape) < means
            alpha += step * np.stack([paid, ~paid]) * chosen
        return regret

    prior, record = itcb.semi_bandit(5, 2), ("regret", "information", "divergence")
    results = itcb.sweep(prior, itcb.thompson(), periods, seeds, record=record, at=periods)
    regret, information, divergence = (final(results, name) for name in record)
    assert errors_between(regret, by_enumeration(1)) < 4 < errors_between(regret, by_enumeration(2))
    assert (
        errors_from(information - divergence, 0)
        < 4
        < errors_from(information - 1.1 * divergence, 0)
    )
    assert information.mean() < itcb.theory.information_ceiling(prior, periods).value
    bound = itcb.theory.regret_bound(prior, periods, information.mean(), agent=itcb.thompson())
    assert bound.guaranteed and regret.mean() < bound.value


@pytest.mark.parametrize("name", REWARDS)
def test_one_of_n_has_the_ordinary_bandits_bound(name):
    priors = itcb.semi_bandit(5, 1, reward_prior=REWARDS[name]()), ordinary(name)
    ours, theirs = (itcb.theory.regret_bound(prior, 100).value for prior in priors)
    assert ours == pytest.approx(theirs, rel=1e-5)


def test_the_bound_for_gaussian_paths_is_the_manuals():
    # Three edges at most, five in all, and a largest variance of 4.
    gamma = 4 * np.sqrt(4 / np.log1p(4 / 0.7**2) * np.log(4 * 5 * 100))
    expected = np.sqrt(3) * gamma / 2 * np.sqrt(100 * 7.0) + 0.1 * 2
    assert itcb.theory.regret_bound(on_graph("gaussian"), 100, 7.0).value == pytest.approx(expected)


@pytest.mark.parametrize("name", ["beta", "gaussian"])
def test_the_sets_cover(name):
    prior, delta = on_graph(name), 0.4

    def covered(key):
        world = prior.sample(key)
        belief = prior.update(PATHS[2], world.step(jax.random.fold_in(key, 1), PATHS[2]))
        settings = ("information", 1.0), ("tight", 1.0), ("tight", 0.5)
        return [belief.confidence_set(delta, *x).contains(world) for x in settings]

    paper, tight, halved = np.array(jax.jit(jax.vmap(covered))(keys(4000)), float)
    # Each uncertain item misses with a known chance: on one side if Beta, and else on two.
    exact = (1 - delta / 20) ** 5 if name == "beta" else (1 - delta / 10) ** 4
    assert paper.mean() > 1 - delta / 2
    assert errors_from(tight, exact) < 4 < errors_from(halved, exact)


def kl_bound(mean, level):
    grid = np.linspace(mean, 1, 100_000)[:-1]
    return grid[stats.entropy([[mean], [1 - mean]], [grid, 1 - grid]) <= level].max()


@pytest.mark.parametrize("name", ["bayes_ucb", "tight_ucb", "kl_ucb", "ucb1"])
@pytest.mark.parametrize(("successes", "best"), [([16, 8, 4, 8, 8], 2), ([29, 0, 0, 0, 0], 0)])
def test_index_agents_add_their_true_indices_over_paths_of_unequal_lengths(name, successes, best):
    """Bounds that are kept as shortfalls from 1 would always favour the shortest path."""
    actions = np.repeat(PATHS, 30, 0)
    pulls, successes = actions.sum(0), np.array(successes)
    agent = getattr(itcb, name)(**{"scale": 0.5} if name == "ucb1" else {})
    state = agent.init(KEY, itcb.semi_bandit(edges=EDGES), 100)
    state = agent.update_from_log(state, actions, actions.cumsum(0) <= successes)
    posterior, means = stats.beta(1 + successes, 1 + pulls - successes), successes / pulls
    indices = {
        "bayes_ucb": lambda: posterior.isf(1 / 91),
        "tight_ucb": lambda: posterior.isf(0.01 / 20),
        "kl_ucb": lambda: list(map(kl_bound, means, np.log(90) / pulls)),
        "ucb1": lambda: means + 0.5 * np.sqrt(2 * np.log(90) / pulls),
    }[name]()
    assert (PATHS @ indices).argmax() == best
    assert (agent.act(KEY, state) == PATHS[best]).all()


@pytest.mark.parametrize("name", REWARDS)
def test_the_agents_that_suit_it_conform(name):
    prior = on_graph(name)
    suited = itcb.suitable_agents(prior)
    expected = """bayes_ucb epsilon_greedy gp_ucb greedy horizon_ucb information_ucb thompson
        tight_ucb uniform_random"""
    with_noise = [] if name == "normal_gamma" else ["kl_ucb", "moss", "ucb1", "ucb_tuned"]
    assert set(suited) == {*expected.split(), *with_noise}
    if name == "gaussian":
        wrapped = itcb.delayed(itcb.batched(itcb.epsilon_greedy(estimate="empirical"), 2), 2)
        for agent in *suited.values(), wrapped:
            itcb.conformance.check_agent(agent, prior, run=False)


def test_the_model_conforms_on_both_engines():
    itcb.conformance.check_model(on_graph("gaussian"))


@pytest.mark.parametrize(
    ("actions", "outcomes", "message"),
    [
        ([[1, 2]], [[0, 1]], r"prior.action\(items\)"),
        ([[0, 1, 2, 3, 4]], np.zeros((1, 5)), "true or false"),
        ([PATHS[0], [0, 1, 0, 1, 0]], np.zeros((2, 5)), r"action\[1\] marks the edges \[1 3\]"),
        (PATHS, np.zeros(3), "outcome must have the action's shape"),
        (PATHS, np.full((3, 5), 0.5), "0 or 1"),
        (PATHS, np.full((3, 5), np.nan), "outcome must be finite"),
    ],
)
def test_bad_logs_are_refused(actions, outcomes, message):
    with pytest.raises(ValueError, match=message):
        on_graph("beta").update_from_log(actions, outcomes)


@pytest.mark.parametrize(
    ("world", "message"),
    [
        (lambda: itcb.bernoulli_bandit(5), "must be a semi-bandit"),
        (lambda: itcb.semi_bandit(5, 2), "2 of 5 items"),
        (lambda: itcb.semi_bandit(edges=EDGES[::-1]), "same order"),
        (lambda: on_graph("gaussian").environment(MEANS), "outcomes of 0 or 1"),
    ],
)
def test_a_mismatched_world_is_refused(world, message):
    with pytest.raises(ValueError, match=message):
        itcb.sweep(on_graph("beta"), itcb.thompson(), 2, 2, world=world())
