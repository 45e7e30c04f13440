"""Thompson sampling and the paper's UCB on a factored MDP, in the manner of compiled_loops.py.

Dirichlet(2 / size) transitions, Beta(1, 1) rewards that add, and a uniform start.
"""

import numpy as np

from benchmarks.baselines.factored_backup import expect
from benchmarks.baselines.loop_parts import (
    MASS,
    WIDTH,
    categorical,
    choose,
    compiled,
    draw_rows,
    observe,
    reset_rows,
)

FOLLOW, IMPROVE, HOPE = np.arange(3)
"""What backward induction does: evaluate a policy, find the best, or find it optimistically."""


@compiled
def _spread(mdp, transitions, rewards, chances, totals):
    """Copy each row to its contexts, and add up the reward factors, for all the steps to read."""
    contexts, reward_rows = mdp.context_rows, mdp.reward_rows
    for y in range(len(chances)):
        for context in range(len(contexts)):
            chances[y, context] = transitions[contexts[context], y]
    totals[:] = 0
    for factor in range(len(reward_rows)):
        for pair in range(len(totals)):
            totals[pair] += rewards[reward_rows[factor, pair], 0]


@compiled
def _induct(rng, mdp, chances, totals, policy, q, values, spare, work, task):
    states, actions = q.shape
    value, contexts = work[2, :states], mdp.pair_contexts
    value[:] = 0
    for step in range(len(policy) - 1, -1, -1):
        for s in range(states):
            values[s] = value[s]
        future = expect(values, spare, work, chances, mdp.stages, task == HOPE)
        if task == FOLLOW:
            for s in range(states):
                pair = np.uint64(s * actions + policy[step, s])
                value[s] = totals[pair] + future[contexts[pair]]
        else:
            for s in range(states):
                for a in range(actions):
                    pair = np.uint64(s * actions + a)
                    q[s, a] = totals[pair] + future[contexts[pair]]
            choose(rng, q, policy[step], value)
    total = 0.0
    for s in range(states):
        total += value[s]
    return total / states


@compiled
def _draw(rng, mdp, alpha, reward_alpha, transitions, rewards):
    for factor in range(len(mdp.sizes)):
        start, stop = mdp.first_rows[factor], mdp.first_rows[factor + 1]
        draw_rows(rng, alpha, transitions, start, stop, mdp.sizes[factor])
    for row in range(len(rewards)):
        rewards[row, 0] = rng.beta(reward_alpha[row, 0], reward_alpha[row, 1])


@compiled
def factored(rng, mdp, horizon, optimistic, scale, periods, seeds):
    """Regret, [seeds, periods]. UCB computes only a visited row's information again."""
    regret, sizes, rows = np.zeros((seeds, periods)), mdp.sizes, mdp.first_rows[-1]
    # A transition table's last column is half its row's L1 radius.
    shape, reward_shape = (rows, sizes.max() + 1), (mdp.reward_row_count, 2)
    alpha, transitions, assumed = np.zeros(shape), np.zeros(shape), np.zeros(shape)
    reward_alpha, rewards = np.zeros(reward_shape), np.zeros(reward_shape)
    assumed_rewards = np.zeros(reward_shape)
    summary, reward_summary = np.zeros((rows, 4)), np.zeros((len(rewards), 4))
    policy, q = np.zeros((horizon, mdp.states), np.int64), np.zeros((mdp.states, mdp.actions))
    by_context = shape[1], len(mdp.context_rows)
    chances, totals = np.zeros(by_context), np.zeros(q.size)
    assumed_chances, assumed_totals = np.zeros(by_context), np.zeros(q.size)
    values, spare = np.zeros(mdp.largest_stage), np.zeros(mdp.largest_stage)
    work, task = np.zeros((3, mdp.largest_stage)), HOPE if optimistic else IMPROVE
    rate = scale * np.sqrt(24 * np.log(4.0 * (rows + len(rewards)) * horizon * periods))

    def refresh_transition(row):
        for y in range(shape[1] - 1):
            assumed[row, y] = alpha[row, y] / summary[row, MASS]
        assumed[row, -1] = min(1.0, np.sqrt(mdp.largest_size) * rate * summary[row, WIDTH])

    def refresh_reward(row):
        mean = reward_alpha[row, 0] / reward_summary[row, MASS]
        assumed_rewards[row, 0] = min(1.0, mean + rate * reward_summary[row, WIDTH])

    for seed in range(seeds):
        for factor in range(len(sizes)):
            start, stop = mdp.first_rows[factor], mdp.first_rows[factor + 1]
            reset_rows(alpha, summary, start, stop, sizes[factor], horizon)
        reset_rows(reward_alpha, reward_summary, np.int64(0), len(rewards), np.int64(2), horizon)
        for row in range(rows):
            refresh_transition(row)
        for row in range(len(rewards)):
            refresh_reward(row)
        _draw(rng, mdp, alpha, reward_alpha, transitions, rewards)
        _spread(mdp, transitions, rewards, chances, totals)
        best = _induct(rng, mdp, chances, totals, policy, q, values, spare, work, IMPROVE)
        for period in range(periods):
            if not optimistic:
                _draw(rng, mdp, alpha, reward_alpha, assumed, assumed_rewards)
            _spread(mdp, assumed, assumed_rewards, assumed_chances, assumed_totals)
            _induct(rng, mdp, assumed_chances, assumed_totals, policy, q, values, spare, work, task)
            value = _induct(rng, mdp, chances, totals, policy, q, values, spare, work, FOLLOW)
            regret[seed, period] = best - value
            s = int(rng.random() * mdp.states)
            for step in range(horizon):
                pair, s = s * mdp.actions + policy[step, s], 0
                for factor in range(len(mdp.reward_rows)):
                    row = np.int64(mdp.reward_rows[factor, pair])
                    failed = int(rng.random() >= rewards[row, 0])
                    if optimistic:
                        observe(reward_alpha, reward_summary, row, failed, horizon)
                        refresh_reward(row)
                    else:
                        reward_alpha[row, failed] += 1
                for factor in range(len(sizes)):
                    row = np.int64(mdp.transition_rows[factor, pair])
                    y = categorical(rng.random(), transitions, row, sizes[factor])
                    s = s * sizes[factor] + y
                    if optimistic:
                        observe(alpha, summary, row, y, horizon)
                        refresh_transition(row)
                    else:
                        alpha[row, y] += 1
    return regret
