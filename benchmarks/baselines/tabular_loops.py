"""The paper's UCB on a tabular MDP, in the manner of compiled_loops.py and with its prior."""

import numba
import numpy as np

from benchmarks.baselines.compiled_loops import _draw_mdp, _evaluate, _plan
from benchmarks.baselines.loop_parts import (
    MASS,
    WIDTH,
    categorical,
    choose,
    compiled,
    observe,
    reset_rows,
)


@compiled
def _plan_optimistically(rng, alpha, inverse_mass, bonus, upper_rewards, q, value, policy):
    states, actions = q.shape
    value[:] = 0
    for step in range(len(policy) - 1, -1, -1):
        top = 0.0
        for s in range(states):
            top = max(top, value[s])
        for s in range(states):
            for a in range(actions):
                row, total = numba.uint64(s * actions + a), 0.0
                for j in range(states):
                    total += alpha[row, j] * value[j]
                q[s, a] = upper_rewards[row] + min(top, total * inverse_mass[row] + bonus[row])
        choose(rng, q, policy[step], value)


@compiled
def tabular_ucb(rng, states, actions, horizon, scale, periods, seeds):
    """Regret, [seeds, periods]. Only a visited row's information is computed again."""
    regret, pairs = np.zeros((seeds, periods)), states * actions
    rate = scale * np.sqrt(24 * np.log(8.0 * pairs * horizon * periods))
    policy, q = np.zeros((horizon, states), np.int64), np.zeros((states, actions))
    transitions, rewards = np.zeros((states, actions, states)), np.zeros((states, actions))
    alpha, summary = np.zeros((pairs, states)), np.zeros((pairs, 4))
    reward_alpha, reward_summary = np.zeros((pairs, 2)), np.zeros((pairs, 4))
    inverse_mass, bonus, upper_rewards = np.zeros(pairs), np.zeros(pairs), np.zeros(pairs)
    value, chances = np.zeros(states), transitions.reshape(alpha.shape)

    def refresh(row):
        inverse_mass[row] = 1 / summary[row, MASS]
        bonus[row] = horizon * rate * summary[row, WIDTH]
        mean = reward_alpha[row, 0] / reward_summary[row, MASS]
        upper_rewards[row] = min(1.0, mean + rate * reward_summary[row, WIDTH])

    for seed in range(seeds):
        for table, totals in (alpha, summary), (reward_alpha, reward_summary):
            reset_rows(table, totals, np.int64(0), pairs, table.shape[1], horizon)
        for row in range(pairs):
            refresh(row)
        priors = alpha.reshape(transitions.shape), reward_alpha.reshape((states, actions, 2))
        _draw_mdp(rng, priors[0], priors[1], transitions, rewards)
        best = _plan(transitions, rewards, policy)
        for period in range(periods):
            _plan_optimistically(rng, alpha, inverse_mass, bonus, upper_rewards, q, value, policy)
            regret[seed, period] = best - _evaluate(transitions, rewards, policy)
            s = int(rng.random() * states)
            for step in range(horizon):
                a = policy[step, s]
                row, failed = s * actions + a, int(rng.random() >= rewards[s, a])
                s = categorical(rng.random(), chances, row, states)
                observe(reward_alpha, reward_summary, row, failed, horizon)
                observe(alpha, summary, row, s, horizon)
                refresh(row)
    return regret
