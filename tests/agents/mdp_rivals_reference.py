"""K-learning, OPSRL, Bayes-UCBVI and regularised IDS in plain NumPy, from their formulas.

Arrays are [seed, state, action, ...]. ``moves`` holds counts of next states, and ``paid`` holds Beta
parameters. Each agent returns the chances [seed, step, state, action].
"""

import numpy as np
from scipy.special import digamma


def expect(chances, values):
    return np.einsum("nsat,nt->nsa", chances, values)


def shares(alpha):
    return alpha / alpha.sum(-1, keepdims=True)


def greedy(backup, shape, horizon):
    values, rules = np.zeros(shape), []
    for later in range(horizon):
        q = backup(values, later)
        values = q.max(2)
        rules.append(q >= values[..., None] - 1e-9)
    return shares(np.stack(rules[::-1], 1))


def k_values(moves, paid, horizon, tau):
    """The start's K-value, and the policy, at a temperature for each seed."""
    alpha, tau = moves + 2 / moves.shape[1], tau[:, None, None]
    values, rules = np.zeros(moves.shape[:2]), []
    for later in range(horizon):
        variance = 1 / (4 * (paid.sum(3) + 1)) + later**2 / alpha.sum(3)
        k = shares(paid)[..., 0] + variance / (2 * tau) + expect(shares(alpha), values)
        values = tau[..., 0] * np.logaddexp.reduce(k / tau, 2)
        rules.append(np.exp((k - values[..., None]) / tau))
    return values.mean(1), np.stack(rules[::-1], 1)


def scheduled_k_learning(rng, moves, paid, horizon, period, periods):
    seeds, states, actions, _ = moves.shape
    top = (1 / 4 + horizon**2) * states * actions * (1 + np.log(period))
    tau = np.sqrt(top / (4 * horizon * period * np.log(actions)))
    return k_values(moves, paid, horizon, np.full(seeds, tau))[1]


def optimised_k_learning(rng, moves, paid, horizon, period, periods):
    """It bisects on the sign of a finite difference."""
    low, high = np.full(len(moves), -6.0), np.full(len(moves), 3.0)
    for _ in range(11):
        middle = (low + high) / 2
        left, right = (k_values(moves, paid, horizon, np.exp(middle + x)) for x in (0, 1e-5))
        rises = right[0] > left[0]
        low, high = np.where(rises, low, middle), np.where(rises, middle, high)
    return left[1]


def information(alpha):
    """The entropy of the mean, less the mean entropy."""
    means, mass = shares(alpha), alpha.sum(-1, keepdims=True)
    return (means * (digamma(alpha + 1) - digamma(mass + 1) - np.log(means))).sum(-1)


def regularised_ids(rng, moves, paid, horizon, period, periods):
    _, states, actions, _ = moves.shape
    ratio = 2 * states * actions * horizon**3
    total = 2 * states**2 * actions * horizon * np.log(states * periods * horizon)
    alpha = moves + 2 / states
    gains = information(alpha) + information(paid)
    rewards = shares(paid)[..., 0] + np.sqrt(periods * ratio / total) * gains
    return greedy(lambda v, _: rewards + expect(shares(alpha), v), moves.shape[:2], horizon)


def sampling(samples, summary):
    def agent(rng, moves, paid, horizon, period, periods):
        alpha = np.concatenate([moves, np.ones_like(moves[..., :1])], 3)
        rows = shares(rng.gamma(alpha, size=(samples, *alpha.shape)))
        rewards = rng.beta(paid[..., 0], paid[..., 1], rows.shape[:-1])

        def backup(values, later):
            values = np.concatenate([values, np.full((len(values), 1), later)], 1)
            return summary(rewards + np.einsum("jnsat,nt->jnsa", rows, values))

        return greedy(backup, moves.shape[:2], horizon)

    return agent


opsrl = sampling(8, lambda draws: draws.max(0))
bayes_ucbvi = sampling(64, lambda draws: np.quantile(draws, 0.85, 0, method="inverted_cdf"))


def regrets(agent, states, actions, horizon, periods, seeds):
    """Each seed's total, under the default prior."""
    rng, seed = np.random.default_rng(0), np.arange(seeds)
    truth = rng.dirichlet(np.full(states, 2 / states), (seeds, states, actions))
    means = rng.uniform(size=(seeds, states, actions))
    moves, paid, total = np.zeros_like(truth), np.ones((*means.shape, 2)), np.zeros(seeds)

    def draw(chances):
        return (chances.cumsum(1)[:, :-1] < rng.uniform(size=(seeds, 1))).sum(1)

    for period in range(1, periods + 1):
        policy = agent(rng, moves, paid, horizon, period, periods)
        best = own = np.zeros((seeds, states))
        for step in reversed(range(horizon)):
            best = (means + expect(truth, best)).max(2)
            own = (policy[:, step] * (means + expect(truth, own))).sum(2)
        total += (best - own).mean(1)
        state = rng.integers(states, size=seeds)
        for step in range(horizon):
            pair = seed, state, draw(policy[seed, step, state])
            state = draw(truth[pair])
            moves[(*pair, state)] += 1
            paid[(*pair, (rng.uniform(size=seeds) >= means[pair]).astype(int))] += 1
    return total
