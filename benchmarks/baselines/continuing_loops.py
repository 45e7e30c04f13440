"""TSDE on an MDP that never ends, in the manner of compiled_loops.py and with its prior."""

import numpy as np

from benchmarks.baselines.loop_parts import categorical, choose, compiled, draw_rows

PLAN_TOLERANCE, GAIN_TOLERANCE = 1e-4, 1e-7


@compiled
def _draw(rng, alpha, reward_alpha, chances, rewards):
    draw_rows(rng, alpha, chances, np.int64(0), len(alpha), alpha.shape[1])
    for row in range(len(rewards)):
        rewards[row] = rng.beta(reward_alpha[row, 0], reward_alpha[row, 1])


@compiled
def _gain(chances, rewards, tolerance, q, values, rise):
    """Relative value iteration, which leaves the last backup in ``q``."""
    states, actions = q.shape
    values[:] = 0
    slack, least, most = tolerance * (rewards.max() - rewards.min()), 0.0, 0.0
    for _ in range(100_000):
        least, most = 1e30, -1e30
        for s in range(states):
            best = -1e30
            for a in range(actions):
                row = np.uint64(s * actions + a)
                total = rewards[row]
                for j in range(states):
                    total += chances[row, j] * values[j]
                q[s, a], best = total, max(best, total)
            rise[s] = best - values[s]
            least, most = min(least, rise[s]), max(most, rise[s])
        if most - least <= slack:
            break
        for s in range(states):
            values[s] += 0.9 * (rise[s] - rise[0])
    return (least + most) / 2


@compiled
def tsde(rng, states, actions, periods, seeds):
    """Regret, [seeds, periods]."""
    regret, pairs = np.zeros((seeds, periods)), states * actions
    chances, rewards = np.zeros((pairs, states)), np.zeros(pairs)
    drawn_chances, drawn_rewards = chances.copy(), rewards.copy()
    q, values, rise = np.zeros((states, actions)), np.zeros(states), np.zeros(states)
    rule, left = np.zeros(states, np.int64), np.zeros(pairs, np.int64)
    for seed in range(seeds):
        alpha, reward_alpha = np.full((pairs, states), 2 / states), np.ones((pairs, 2))
        visits = np.zeros(pairs, np.int64)
        _draw(rng, alpha, reward_alpha, chances, rewards)
        gain = _gain(chances, rewards, GAIN_TOLERANCE, q, values, rise)
        s, length, last_length, is_over = 0, 1, 0, True
        for period in range(periods):
            if is_over:
                _draw(rng, alpha, reward_alpha, drawn_chances, drawn_rewards)
                _gain(drawn_chances, drawn_rewards, PLAN_TOLERANCE, q, values, rise)
                choose(rng, q, rule, values)
                for row in range(pairs):
                    left[row] = visits[row] + 1
                length, last_length = 0, length
            row = s * actions + rule[s]
            regret[seed, period] = gain - rewards[row]
            reward_alpha[row, int(rng.random() >= rewards[row])] += 1
            s = categorical(rng.random(), chances, row, states)
            alpha[row, s] += 1
            visits[row] += 1
            left[row] -= 1
            length += 1
            is_over = left[row] == 0 or length > last_length
    return regret
