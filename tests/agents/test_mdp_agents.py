"""UCBVI, UCRL2 and RLSVI against loops over states and actions in NumPy."""

import itertools

import jax
import numpy as np
import pytest
from agents.driving import KEY, choices, episodes, is_greedy, share_errors, tallies
from planning.references import ball_maximum

import itcb_jax as itcb
from itcb_jax.planning import action_values
from support import errors_from, keys

S, A, H, EPISODES, PERIODS, DELTA = 3, 4, 3, 25, 100, 0.1
CELLS = list(itertools.product(reversed(range(H)), range(S), range(A)))


class Problem:
    """Rewards of 0 or 2 that do not depend on the step, or Gaussian ones that do."""

    def __init__(self, gaussian):
        self.by_step, self.blocks = gaussian, H if gaussian else 1
        self.high, self.span, self.noise = (3.5, 6.0, 0.3) if gaussian else (2.0, 2.0, 1.0)
        gaussian_prior = {"reward_prior": itcb.gaussian_rewards(0.5, 1.0, 0.3), "by_step": True}
        self.prior = itcb.tabular_mdp(
            S, A, H, **gaussian_prior if gaussian else {"reward_scale": 2}
        )
        log = episodes(EPISODES, S, A, H, gaussian)
        self.log = log._replace(rewards=log.rewards * (1 if gaussian else 2))

    def state(self, agent):
        return agent.update_from_log(agent.init(KEY, self.prior, PERIODS), None, self.log)

    def tallies(self, count=EPISODES):
        return tallies(itcb.Trajectory(*(part[:count] for part in self.log)), S, A, self.by_step)


@pytest.fixture(scope="module", params=["beta", "gaussian by step"])
def problem(request):
    return Problem(request.param != "beta")


def ucbvi_values(problem, bonus, scale, monotone):
    log_term = np.log(5 * S * A * problem.blocks * PERIODS * H / DELTA)
    most = np.arange(H, -1, -1)[:, None, None] * np.full((S, A), problem.high)
    q = most.copy()
    for seen in range(1, EPISODES + 1):
        (counts, sums), cap = problem.tallies(seen), (q if monotone else most).copy()
        for step, state, action in CELLS:
            if not (n := counts[step, state, action].sum()):
                continue
            p, values = counts[step, state, action] / n, q[step + 1].max(1)
            b = 7 * problem.span * H * log_term / np.sqrt(n)
            if bonus == "bernstein":
                arrivals = np.bincount(problem.log.states[:seen, step + 1], minlength=S)
                error = 100**2 * H**3 * S**2 * A * problem.blocks * log_term**2 / (arrivals + 1e-30)
                b = np.sqrt(8 * log_term * (p @ (values - p @ values) ** 2) / n)
                b += problem.span * 14 * H * log_term / (3 * n)
                b += problem.span * np.sqrt(8 * (p @ np.minimum(error, H**2)) / n)
            b += problem.noise * np.sqrt(2 * log_term / n)
            upper = sums[step, state, action] / n + p @ values + scale * b
            q[step, state, action] = min(cap[step, state, action], upper)
    return q[:H]


def test_ucbvi(problem):
    for bonus in "hoeffding", "bernstein":
        monotone = problem.by_step == (bonus == "hoeffding")
        agent = itcb.ucbvi(bonus, DELTA, 0.002, monotone)
        state, expected = problem.state(agent), ucbvi_values(problem, bonus, 0.002, monotone)
        np.testing.assert_allclose(state.q.swapaxes(1, 2), expected, rtol=1e-4, atol=1e-4)
        assert is_greedy(agent.act(KEY, state), expected)
        # The last pair is never visited, and most others are not saturated.
        np.testing.assert_allclose(
            np.asarray(state.q)[:, -1, -1], problem.high * np.arange(H, 0, -1)
        )
        assert np.mean(expected < expected[:, -1:, -1:]) > 0.5


def test_ucbvi_s_correction_shrinks_once_a_state_is_common():
    agent, prior = itcb.ucbvi(delta=1.0, monotone=False), itcb.tabular_mdp(1, 1, 1)
    state, n = agent.init(KEY, prior, 1), 10**6
    rewards = state.history.rewards.replace(counts=np.int32([n - 1]))
    history = state.history.replace(rewards=rewards)
    state = state.replace(history=history, arrivals=np.int32([[n - 1]]))
    log_term = np.log(5)
    expected = (14 / 3 + np.sqrt(8) * 100) * log_term / n + np.sqrt(log_term / (2 * n))
    assert agent.update(state, None, ([0, 0], [0], [0])).q.item() == pytest.approx(expected, 1e-5)


def test_ucrl2(problem):
    (counts, sums), time, scale = problem.tallies(), EPISODES * H + 1, 0.03
    q, actions = np.zeros((H + 1, S, A)), A * problem.blocks
    for step, state, action in CELLS:
        n, values = counts[step, state, action].sum(), q[step + 1].max(1)
        reward, future = problem.high, values.max()
        if n:
            width = (
                2 * problem.noise * np.sqrt(7 * np.log(2 * S * actions * time / DELTA) / (2 * n))
            )
            radius = np.sqrt(14 * S * np.log(2 * actions * time / DELTA) / n)
            reward = min(reward, sums[step, state, action] / n + scale * width)
            future = ball_maximum(values, counts[step, state, action] / n, scale * radius)
        q[step, state, action] = reward + future
    agent = itcb.ucrl2(DELTA, scale)
    state = problem.state(agent)
    found = jax.jit(lambda state: action_values(problem.prior, agent.backup(state)))(state)
    np.testing.assert_allclose(found, q[:H], rtol=1e-4, atol=1e-4)
    assert is_greedy(agent.act(KEY, state), q[:H])


def perturbed_least_squares(problem, std, prior_mean, prior_count, draws):
    """Q, [draw, step, state, action], with noise added to each datum and to the prior."""
    rng, q = np.random.default_rng(0), np.zeros((draws, H + 1, S, A))
    visited, taken, paid = problem.log
    for step, state, action in CELLS:
        rows = (visited[:, :-1] == state) & (taken == action)
        rows &= (np.arange(H) == step) | (not problem.by_step)
        targets = paid[rows] + q[:, step + 1].max(2)[:, visited[:, 1:][rows]]
        anchor = rng.normal(prior_mean, std / np.sqrt(prior_count), draws)
        total = rng.normal(targets, std).sum(1) + prior_count * anchor
        q[:, step, state, action] = total / (rows.sum() + prior_count)
    return q[:, :H]


def test_rlsvi(problem):
    paper = problem.span * np.sqrt(S * H**3 * np.log(2 * H * S * A * (EPISODES + 1)) / 2)
    settings = (paper, 0.0, 1.0) if problem.by_step else (0.8, 1.5, 0.5)
    agent = itcb.rlsvi() if problem.by_step else itcb.rlsvi(*settings)
    state = problem.state(agent)
    values = jax.vmap(lambda key: action_values(problem.prior, agent.backup(key, state)))
    found = np.asarray(jax.jit(values)(keys(4000)))
    expected = perturbed_least_squares(problem, *settings, 100_000)
    squares = (found - expected.mean(0)) ** 2
    assert errors_from(found, expected.mean(0)) < 4.5
    assert errors_from(squares, expected.var(0)) < 4.5 < errors_from(squares, 1.1 * expected.var(0))
    best = np.bincount(expected[:, 0, 0].argmax(1), minlength=A) / len(expected)
    assert share_errors(choices(agent, state)[:, 0, 0], best) < 4.5
