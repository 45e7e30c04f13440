"""Gains and agents for MDPs that never end, in NumPy, SciPy and mpmath."""

import mpmath
import numpy as np
from scipy.optimize import linprog


def programmed_gain(moves, rewards):
    """The best average reward of any stationary flow of states and actions."""
    states, actions = rewards.shape
    balance = np.repeat(np.eye(states), actions, 1) - moves.reshape(-1, states).T
    tight = {"primal_feasibility_tolerance": 1e-10, "dual_feasibility_tolerance": 1e-10}
    flows = np.vstack([balance[1:], np.ones(states * actions)])
    return -linprog(-rewards.ravel(), A_eq=flows, b_eq=np.eye(states)[-1], options=tight).fun


@mpmath.workdps(70)
def exact_gains(moves, rewards):
    """From each state, by policy iteration in 70 digits on a chain that ends at the rate 1e-18."""
    states = len(rewards)
    moves, rewards = (np.vectorize(mpmath.mpf)(np.asarray(x, float)) for x in (moves, rewards))
    ending, every, rule = mpmath.mpf("1e-18"), np.arange(states), np.zeros(states, int)
    while True:
        chain = moves[every, rule]
        system = mpmath.matrix((np.diag(chain.sum(1) + ending) - chain).tolist())
        values = np.array(list(mpmath.lu_solve(system, rewards[every, rule].tolist())))
        rises = (moves * (values[None] - values[:, None])[:, None]).sum(2)
        advantages = (rewards + rises - (values * ending)[:, None]).astype(float)
        if advantages.max() < 1e-25:
            return (values * ending).astype(float)
        rule = np.where(advantages.max(1) > 1e-25, advantages.argmax(1), rule)


def best_rules(moves, rewards):
    """For a batch of MDPs in which every transition is possible, by policy iteration."""
    count, states, _ = rewards.shape
    pick, rules = (np.arange(count)[:, None], np.arange(states)[None]), rewards.argmax(2)
    for _ in range(12):
        system = np.eye(states) * (1 + 1e-9) - moves[*pick, rules]
        values = np.linalg.solve(system, rewards[*pick, rules][..., None])
        rules = (rewards + (moves @ values[:, None])[..., 0]).argmax(2)
    return rules


def tsde_regret(moves, rewards, periods, seeds, growth=1):
    """Under the default prior. Each episode may be ``growth`` steps longer than the last."""
    rng, (states, actions), seed = np.random.default_rng(0), rewards.shape, np.arange(seeds)
    counts, paid = np.zeros((seeds, *moves.shape)), np.zeros((seeds, states, actions, 2))
    state, began, last = np.zeros((3, seeds), int)
    rules, before = np.zeros((seeds, states), int), np.zeros(paid.shape[:3])
    regret = np.full(seeds, periods * programmed_gain(moves, rewards))
    for now in range(1, periods + 1):
        visits = counts.sum(3)
        if (
            new := (now >= began + last + growth) | (visits > 2 * before).any((1, 2)) | (now == 1)
        ).any():
            weights = rng.gamma(counts[new] + 2 / states)
            means = rng.beta(paid[new, ..., 1] + 1, paid[new, ..., 0] + 1)
            rules[new] = best_rules(weights / weights.sum(3, keepdims=True), means)
            last[new], began[new], before[new] = now - began[new], now, visits[new]
        action = rules[seed, state]
        regret -= rewards[state, action]
        paid[seed, state, action, 1 * (rng.random(seeds) < rewards[state, action])] += 1
        reached = (moves[state, action].cumsum(1) < rng.random((seeds, 1))).sum(1)
        counts[seed, state, action, reached] += 1
        state = reached
    return regret


def optimistic_q(counts, sums, delta, scale):
    """Figures 1 and 2 of Jaksch, Ortner and Auer, for rewards in [0, 1]."""
    (states, actions, _), now = counts.shape, 1 + counts.sum()
    visits = np.maximum(counts.sum(2), 1)
    bonus = scale * np.sqrt(7 * np.log(2 * states * actions * now / delta) / (2 * visits))
    radii = scale * np.sqrt(14 * states * np.log(2 * actions * now / delta) / visits)
    rewards = np.where(counts.any(2), np.minimum(sums / visits + bonus, 1), 1)
    values, q = np.zeros(states), np.zeros((states, actions))
    while True:
        order = np.argsort(values)
        for pair in np.ndindex(states, actions):
            chances = counts[pair] / visits[pair]
            best = chances[order[-1]] + radii[pair] / 2
            chances[order[-1]] = min(1, best) if counts[pair].any() else 1
            for worst in order[:-1]:
                chances[worst] = max(0, chances[worst] - max(chances.sum() - 1, 0))
            q[pair] = rewards[pair] + chances @ values
        if np.ptp(q.max(1) - values) < now**-0.5:
            return q
        values = q.max(1)
