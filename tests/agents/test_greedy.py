import numpy as np
import pytest
from agents.driving import KEY, after, choices, episodes, is_greedy, share_errors, tallies

import itcb_jax as itcb

S, A, H = 3, 4, 3
LOG = episodes(12, S, A, H)


def planned(transitions, rewards):
    q = np.zeros((len(rewards) + 1, *rewards.shape[1:]))
    for step in reversed(range(len(rewards))):
        q[step] = rewards[step] + transitions[step] @ q[step + 1].max(1)
    return q[:-1]


def test_on_a_bandit_the_two_estimates_differ_as_they_should():
    # The empirical means are 1, 3/4, 0 and 0. The posterior means are 2/3, 2/3, 1/3 and 1/2.
    prior, history = itcb.bernoulli_bandit(4), ([0, 1, 1, 1, 1, 2], [1, 1, 1, 0, 1, 0])
    for estimate, best in ("empirical", [1, 0, 0, 0]), ("posterior", [0.5, 0.5, 0, 0]):
        agent = itcb.epsilon_greedy(0.2, estimate)
        chosen = choices(agent, after(agent, prior, *history))
        assert share_errors(chosen, 0.05 + 0.8 * np.array(best)) < 4 < share_errors(chosen, best)


def test_an_untried_action_is_worth_exactly_zero_whatever_the_prior():
    agent, prior = itcb.greedy("empirical"), itcb.linear_bandit(np.eye(4), [0.3, 9.0, 0.0, -9.0])
    chosen = choices(agent, after(agent, prior, [0, 0, 0, 1], [0.0, 0.0, 0.0, -0.1]))
    assert share_errors(chosen, [1 / 3, 0, 1 / 3, 1 / 3]) < 4


def test_greedy_plans_in_the_posterior_mean():
    counts, sums = tallies(LOG, S, A)
    visits = counts.sum(-1)
    q = planned((counts + 2 / S) / (visits[..., None] + 2), (sums + 1) / (visits + 2))
    state = after(itcb.greedy(), itcb.tabular_mdp(S, A, H), None, LOG)
    assert is_greedy(choices(itcb.greedy(), state), q)


@pytest.mark.parametrize("by_step", [False, True])
def test_greedy_plans_in_the_empirical_mdp(by_step):
    log = episodes(12, S, A, H, gaussian=True)
    log = log._replace(rewards=log.rewards - 0.7)  # so that an unvisited pair is sometimes best
    counts, sums = tallies(log, S, A, by_step)
    visits = np.maximum(counts.sum(-1), 1)
    prior = itcb.tabular_mdp(S, A, H, reward_prior=itcb.gaussian_rewards(5.0), by_step=by_step)
    agent = itcb.greedy("empirical")
    policies = choices(agent, after(agent, prior, None, log))
    assert is_greedy(policies, planned(counts / visits[..., None], sums / visits))


def test_empirical_means_stay_factored():
    prior = itcb.factored_mdp([2, 2], [2], [[0, 2], [0, 1]], [[0], [1, 2]], H)
    visited, taken, _ = episodes(10, 4, 2, H)
    paid = np.random.default_rng(0).integers(2, size=(10, H, 2))
    first, second = np.divmod(visited, 2)
    transitions, rewards = np.zeros((4, 2, 4)), np.zeros((4, 2))
    for state, action in np.ndindex(4, 2):
        x, y, a = first[:, :-1] == state // 2, second[:, :-1] == state % 2, taken == action
        ones = first[:, 1:][x & a], second[:, 1:][x & y]
        chances = [np.bincount(seen, minlength=2) / max(len(seen), 1) for seen in ones]
        transitions[state, action] = np.outer(*chances).ravel()
        rewards[state, action] = sum(r.sum() / max(len(r), 1) for r in (paid[x, 0], paid[y & a, 1]))
    agent = itcb.greedy("empirical")
    state = agent.update_from_log(agent.init(KEY, prior, 10), None, (visited, taken, paid))
    q = planned([transitions] * H, np.array([rewards] * H))
    assert is_greedy(choices(agent, state), q)


def test_epsilon_applies_to_each_step_independently():
    rewards = np.where(np.arange(A)[:, None] == 0, [9.0, 1.0], [1.0, 9.0])
    strays = choices(itcb.epsilon_greedy(0.4), itcb.tabular_mdp(S, A, H, reward_prior=rewards)) != 0
    assert share_errors(strays, [0.7, 0.3]) < 4
    assert share_errors(2 * strays[:, 0, 0] + strays[:, 1, 0], [0.49, 0.21, 0.21, 0.09]) < 4
