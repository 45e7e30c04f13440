"""horizon_ucb against loops written from the manual, and its bonus against posterior draws."""

import itertools

import jax
import numpy as np
import pytest
from agents.driving import KEY, after, choices, episodes, is_greedy, tallies
from scipy import stats

import itcb_jax as itcb
from itcb_jax import planning
from itcb_jax.planning.bonuses import BonusWeights, mean_and_squared_bonus
from support import errors_from, final

SCHEDULES = "horizon", "frequency"


def levels(schedule, visits, mass, share):
    if schedule == "frequency":
        return 0, np.log1p(visits / mass)
    information = np.log1p(visits / max(mass, 1)) / 2
    return max(2 * share * information, 4 * information - 8), max(information - 4, 0)


def dirichlet_bonus(alpha, values, schedule, visits, share):
    mass = alpha.sum()
    squared_z, level = levels(schedule, visits, mass, share)
    offsets = values - alpha @ values / mass
    second, third = (alpha @ offsets**power / mass for power in (2, 3))
    if second < 1e-20:
        return 0
    std, z = np.sqrt(second / (mass + 1)), np.linspace(0, np.sqrt(squared_z), 10_001)
    quantile = min(max(z * std + z**2 * third / second / 3 / (mass + 2)), std * visits**0.5 / 2)
    quantile /= (1 + (quantile / offsets.max()) ** 4) ** 0.25
    return max(quantile, np.sqrt(2 * level * second / mass) + level * offsets.max() / mass)


@pytest.mark.parametrize("schedule", SCHEDULES)
@pytest.mark.parametrize("periods", [4, 300, 10**6])
def test_a_bernoulli_bandits_indices(schedule, periods):
    prior = np.array([[1, 1], [0.1, 0.2], [30, 2], [2, 50], [0, 3], [1e-9, 1]])
    agent = itcb.horizon_ucb(schedule)
    state = after(
        agent, itcb.bernoulli_bandit(6, reward_prior=prior), [0, 2, 0], [1, 0, 1], periods
    )
    alpha = prior + np.array([[2, 0], [0, 0], [0, 1], [0, 0], [0, 0], [0, 0]])
    visits = periods - 4 if schedule == "horizon" else 3 + 2 * 6
    expected = [
        x[0] / x.sum() + dirichlet_bonus(x, np.array([1, 0]), schedule, visits, 0.8) for x in alpha
    ]
    np.testing.assert_allclose(agent.scores(state), expected, rtol=2e-5)


def test_a_gaussian_index_is_the_root_of_the_information_to_come():
    actions = np.array([[1, 0], [0.6, 0.8], [0, 0], [0, -1]])
    agent = itcb.horizon_ucb()
    state = after(agent, itcb.linear_bandit(actions, noise_std=2), [1], [3], periods=502)
    cov = np.linalg.inv(np.eye(2) + np.outer(actions[1], actions[1]) / 4)
    variances = np.einsum("ai,ij,aj->a", actions, cov, actions)
    information = np.log1p(500 * variances / 4) / 2
    expected = actions @ cov @ actions[1] * 3 / 4 + np.sqrt(2 * variances * information)
    np.testing.assert_allclose(agent.scores(state), expected, rtol=1e-5)
    for late in state.replace(updates=np.int32(501)), state.replace(updates=np.int32(900)):
        np.testing.assert_array_equal(agent.scores(late), state.belief.action_means())


def looped_q(log, schedule, periods, by_step, is_gaussian, states=3, actions=2, horizon=4):
    counts, sums = tallies(log, states, actions, by_step)
    steps, seen = (1 if by_step else horizon), len(log.actions)
    later = (periods - seen - 1) * steps / states
    visits = later if schedule == "horizon" else seen * steps + 2 * states * actions
    q, values = np.zeros((horizon, states, actions)), np.zeros(states)
    for step in reversed(range(horizon)):
        for pair in np.ndindex(states, actions):
            alpha, paid = counts[step][pair] + 2 / states, sums[step][pair]
            met = counts[step][pair].sum()
            if is_gaussian:
                mass = 0.25 + met
                squared_z, level = levels(schedule, visits, mass, 0.6)
                mean, own = paid / mass, np.sqrt(0.25 / mass * max(squared_z, 2 * level))
            else:
                beta = np.array([1 + paid, 1 + met - paid])
                mean = beta[0] / beta.sum()
                own = dirichlet_bonus(beta, np.array([1, 0]), schedule, visits, 0.6)
            moved = dirichlet_bonus(alpha, values, schedule, visits, 0.6)
            q[step][pair] = mean + alpha @ values / alpha.sum() + np.hypot(own, moved)
        q[step] = np.minimum(q[step], np.inf if is_gaussian else 1 + values.max())
        values = q[step].max(1)
    return q


@pytest.mark.parametrize("schedule", SCHEDULES)
@pytest.mark.parametrize(("by_step", "is_gaussian"), [(False, False), (True, True)])
def test_a_tabular_plan(schedule, by_step, is_gaussian):
    rewards = itcb.gaussian_rewards(0, 1, 0.5) if is_gaussian else (1, 1)
    prior = itcb.tabular_mdp(3, 2, 4, by_step=by_step, reward_prior=rewards)
    agent, log = itcb.horizon_ucb(schedule), episodes(30, 3, 2, 4, is_gaussian)
    planned = jax.jit(lambda state: planning.action_values(prior, agent.backup(state)))
    for periods in 31, 200, 10**6:
        state = agent.update_from_log(agent.init(KEY, prior, periods), None, log)
        expected = looped_q(log, schedule, periods, by_step, is_gaussian)
        np.testing.assert_allclose(planned(state), expected, rtol=2e-5, atol=1e-5)
    if schedule == "horizon":
        assert is_greedy(choices(agent, state, 4), expected)


def test_each_factor_of_an_mdp_is_as_uncertain_as_its_own_rows():
    """The first factor's rows tell 2 states apart, and the second's 6. Rewards know 3 and 1."""
    rng = np.random.default_rng(0)
    alphas = [rng.uniform(1, 9, shape) for shape in [(2, 2, 2), (2, 3, 3)]]
    gaussian = itcb.gaussian_rewards([np.array([0, 1, 3.0]), np.array([0, 0.5])], 1, 2)
    prior = itcb.factored_mdp(
        [2, 3], [2], [[0, 2], [0, 1]], [[1], [2]], 3, transition_prior=alphas, reward_prior=gaussian
    )
    agent, values = itcb.horizon_ucb(), np.add.outer([0, 2.0], [1, -1, 4])
    q = jax.jit(lambda state: agent.backup(state)(0, np.float32(values.ravel())))(
        agent.init(KEY, prior, 41)
    )
    for x, y, action in itertools.product(range(2), range(3), range(2)):
        squares = sum(levels("horizon", 120 / states, 4, 0.6)[0] for states in (3, 1))
        mean = [0, 1, 3][y] + [0, 0.5][action]
        parts = (alphas[0][x, action], np.array([0, 2]), 2), (alphas[1][x, y], values[0], 6)
        for alpha, part, states in parts:
            squared_z = levels("horizon", 120 / states, alpha.sum(), 0.6)[0]
            squares += squared_z * part @ stats.dirichlet(alpha).cov() @ part
            mean += part @ alpha / alpha.sum()
        assert q[3 * x + y, action] == pytest.approx(mean + np.sqrt(squares), rel=1e-5)


def test_the_carried_variance_is_at_least_the_posteriors_where_values_interact():
    prior = itcb.factored_mdp([2, 3, 2], [2], [[0, 3], [0, 1], [1, 2, 3]], [[0]], 9)
    values = np.random.default_rng(1).normal(size=12).astype(np.float32)
    weights = BonusWeights.at_levels(prior.transitions.alpha.sum(0), 1.0, 0.0, 1.0)
    means, squares = jax.jit(mean_and_squared_bonus)(
        prior.mean_environment().dynamics, weights, values, 0
    )
    draw = jax.jit(jax.vmap(lambda key: prior.sample(key).dynamics.expect(values)))
    drawn = np.asarray(draw(jax.random.split(KEY, 4000)), float)
    assert errors_from(drawn, means) < 4
    assert np.all((drawn.var(0) < 1.1 * squares) & (squares < 3 * drawn.var(0)))


def test_bernstein_bonuses_that_add_in_squares_bound_the_expected_excess():
    """The proof's key step, on a reward and a transition that are both as skewed as may be."""
    rng, level, values = np.random.default_rng(0), 3.0, np.array([0, 0.1, 2])
    beta, alpha = np.array([1.0, 29]), np.array([20, 9.8, 0.2])
    draws = rng.beta(*beta, 10**6) + rng.dirichlet(alpha, 10**6) @ values
    offsets = values - alpha @ values / 30
    squares = np.array([beta.prod() / 900, alpha @ offsets**2 / 30])
    reaches = np.array([29 / 30, offsets.max()])
    bonus = np.hypot(*BonusWeights.at_levels(30.0, 0.0, level, 0.0).bonus(squares, 0, reaches))
    allowed = np.exp(-level) * (1.26 * np.sqrt(squares.sum() / 30) + reaches.max() / 30)
    assert np.maximum(draws - draws.mean() - bonus, 0).mean() < allowed
    assert np.maximum(draws - draws.mean() - bonus / 8, 0).mean() > allowed


@pytest.mark.optimised
def test_it_beats_thompson_sampling_only_if_it_knows_the_number_of_periods():
    class Misled(type(itcb.horizon_ucb())):
        def init(self, key, prior, periods):
            return super().init(key, prior, 1)

    agents = {"ts": itcb.thompson(), "ours": itcb.horizon_ucb(), "misled": Misled("horizon")}
    results = itcb.sweep(itcb.bernoulli_bandit(8), agents, 1000, 2048, record="regret", at=[1000])
    ts, ours, misled = (final(results, agent=name) for name in agents)
    assert ours.mean() < 0.65 * ts.mean() and errors_from(ours - 0.65 * ts, 0) > 4
    assert misled.mean() > ts.mean()


def test_only_the_frequency_schedule_warns_and_only_outside_its_theorem():
    covered = itcb.bernoulli_bandit(3), itcb.tabular_mdp(6, 2, 2, by_step=True)
    others = [
        itcb.bernoulli_bandit(3, reward_prior=(2, 2)),
        itcb.contextual_linear_bandit(itcb.sphere_actions(3, 2)),
        itcb.linear_bandit(np.eye(2), noise_std=2**0.5),
        itcb.tabular_mdp(3, 2, 2, transition_prior=1),
        itcb.tabular_mdp(3, 2, 2, reward_prior=itcb.gaussian_rewards()),
        itcb.factored_mdp([2, 2], [2], [[0, 2], [1]], [[0]], 2),
    ]
    frequency = itcb.horizon_ucb("frequency")
    assert not any(map(frequency.caveats, covered)) and all(map(frequency.caveats, others))
    assert not any(map(itcb.horizon_ucb().caveats, others))
    with pytest.raises(ValueError, match="schedule must be 'horizon' or 'frequency'"):
        itcb.horizon_ucb("often")
