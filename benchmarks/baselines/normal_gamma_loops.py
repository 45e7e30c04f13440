"""Thompson sampling under the default normal-gamma prior. Each returns regret, [seeds, periods]."""

import numpy as np

from benchmarks.baselines.compiled_loops import _evaluate, _plan
from benchmarks.baselines.loop_parts import UNBOUNDED, categorical, compiled, draw_rows

MEAN, COUNT, SHAPE, RATE, SPREAD = range(5)
"""A row's posterior, and sqrt(2 rate / count), which is kept since every draw needs it."""


@compiled
def _reset(rng, rows, means, noise):
    """The prior, and a world from it."""
    for row in range(len(rows)):
        rows[row, MEAN], rows[row, COUNT], rows[row, SHAPE] = 0.0, 1.0, 3.0
        rows[row, RATE], rows[row, SPREAD] = 2.0, 2.0
        noise[row] = np.sqrt(2.0 / rng.standard_gamma(3.0))
        means[row] = noise[row] * rng.standard_normal()


@compiled
def _observe(rows, row, reward):
    count, surprise = rows[row, COUNT], reward - rows[row, MEAN]
    move = surprise / (count + 1)
    rows[row, MEAN] += move
    rows[row, COUNT] += 1
    rows[row, SHAPE] += 0.5
    rows[row, RATE] += count * move * surprise / 2
    rows[row, SPREAD] = np.sqrt(2 * rows[row, RATE] / (count + 1))


@compiled
def _draw_means(rng, rows, out):
    """By Bailey's polar method, which beats a normal over a Gamma's root."""
    for row in range(len(rows)):
        x, square = 0.0, 1.0
        while square >= 1:
            x, y = 2 * rng.random() - 1, 2 * rng.random() - 1
            square = x * x + y * y
        student = x * np.sqrt((np.exp(-np.log(square) / rows[row, SHAPE]) - 1) / square)
        out[row] = rows[row, MEAN] + rows[row, SPREAD] * student


@compiled
def bandit_thompson(rng, arms, periods, seeds):
    regret, rows = np.zeros((seeds, periods)), np.zeros((arms, 5))
    means, noise, drawn = np.zeros(arms), np.zeros(arms), np.zeros(arms)
    for seed in range(seeds):
        _reset(rng, rows, means, noise)
        best = means.max()
        for period in range(periods):
            _draw_means(rng, rows, drawn)
            chosen, highest = 0, -UNBOUNDED
            for a in range(arms):
                if drawn[a] > highest:
                    chosen, highest = a, drawn[a]
            regret[seed, period] = best - means[chosen]
            _observe(rows, chosen, means[chosen] + noise[chosen] * rng.standard_normal())
    return regret


@compiled
def _plan_above_zero(transitions, rewards, policy):
    """The shared planner takes no negative rewards, and a shift changes no regret."""
    least = rewards.min()
    rewards -= least
    return _plan(transitions, rewards, policy), least


@compiled
def tabular_thompson(rng, states, actions, horizon, periods, seeds):
    """Dirichlet(2 / states) transitions and a uniform start."""
    regret, pairs = np.zeros((seeds, periods)), states * actions
    policy, rows, noise = (
        np.zeros((horizon, states), np.int64),
        np.zeros((pairs, 5)),
        np.zeros(pairs),
    )
    alpha = np.zeros((pairs, states))
    chances, drawn_chances = alpha.copy(), alpha.copy()
    means, drawn_means = np.zeros(pairs), np.zeros(pairs)
    true = chances.reshape((states, actions, states)), means.reshape((states, actions))
    drawn = drawn_chances.reshape(true[0].shape), drawn_means.reshape(true[1].shape)
    for seed in range(seeds):
        alpha[:] = 2 / states
        draw_rows(rng, alpha, chances, 0, pairs, states)
        _reset(rng, rows, means, noise)
        best, least = _plan_above_zero(true[0], true[1], policy)
        for period in range(periods):
            draw_rows(rng, alpha, drawn_chances, 0, pairs, states)
            _draw_means(rng, rows, drawn_means)
            _plan_above_zero(drawn[0], drawn[1], policy)
            regret[seed, period] = best - _evaluate(true[0], true[1], policy)
            s = int(rng.random() * states)
            for step in range(horizon):
                row = s * actions + policy[step, s]
                _observe(rows, row, least + means[row] + noise[row] * rng.standard_normal())
                s = categorical(rng.random(), chances, row, states)
                alpha[row, s] += 1
    return regret
