"""More bandit loops in the manner of compiled_loops.py. Each returns regret, [seeds, periods]."""

import numpy as np

from benchmarks.baselines.loop_parts import UNBOUNDED, choose, combine, compiled


@compiled
def bernoulli_thompson(rng, arms, periods, seeds):
    """Beta(1, 1) priors."""
    regret, means, alpha = np.zeros((seeds, periods)), np.zeros(arms), np.zeros((arms, 2))
    for seed in range(seeds):
        best = 0.0
        for a in range(arms):
            means[a], alpha[a, 0], alpha[a, 1] = rng.random(), 1.0, 1.0
            best = max(best, means[a])
        for period in range(periods):
            chosen, highest = 0, -1.0
            for a in range(arms):
                drawn = rng.beta(alpha[a, 0], alpha[a, 1])
                if drawn > highest:
                    chosen, highest = a, drawn
            regret[seed, period] = best - means[chosen]
            alpha[chosen, 0 if rng.random() < means[chosen] else 1] += 1
    return regret


@compiled
def gaussian_thompson(rng, arms, periods, seeds):
    """N(0, 1) priors and unit noise. Only the chosen arm's mean and deviation are computed anew."""
    regret, means = np.zeros((seeds, periods)), np.zeros(arms)
    centres, stds, precisions = np.zeros(arms), np.zeros(arms), np.zeros(arms)
    for seed in range(seeds):
        for a in range(arms):
            means[a], centres[a], stds[a], precisions[a] = rng.standard_normal(), 0.0, 1.0, 1.0
        best = means.max()
        for period in range(periods):
            chosen, highest = 0, -UNBOUNDED
            for a in range(arms):
                drawn = centres[a] + stds[a] * rng.standard_normal()
                if drawn > highest:
                    chosen, highest = a, drawn
            regret[seed, period] = best - means[chosen]
            precisions[chosen] += 1
            variance = 1 / precisions[chosen]
            centres[chosen] += (means[chosen] + rng.standard_normal() - centres[chosen]) * variance
            stds[chosen] = np.sqrt(variance)
    return regret


@compiled
def linear_ucb(rng, actions, columns, scale, periods, seeds):
    """The paper's UCB with a N(0, I) prior and unit noise. `columns` is `actions` transposed.

    Each action's mean and variance follow the covariance's rank-one update.
    """
    count, dim = actions.shape
    regret, cov, gain = np.zeros((seeds, periods)), np.zeros((dim, dim)), np.zeros(dim)
    means, centres, variances = np.zeros(count), np.zeros(count), np.zeros(count)
    covariances, scores = np.zeros(count), np.zeros((1, count))
    chosen, log_term = np.zeros(1, np.int64), np.log(4.0 * count * periods)
    for seed in range(seeds):
        cov[:] = 0
        for i in range(dim):
            gain[i], cov[i, i] = rng.standard_normal(), 1.0
        combine(gain, columns, means)
        best, largest = means[0], 0.0
        for a in range(count):
            centres[a] = variances[a] = 0.0
            for i in range(dim):
                variances[a] += actions[a, i] ** 2
            best, largest = max(best, means[a]), max(largest, variances[a])
        for period in range(periods):
            # (Gamma / 2) sqrt(I), with I = log(1 + variance) / 2. log is cheaper than log1p.
            squared_rate = 2 * scale**2 * largest / np.log1p(largest) * log_term
            for a in range(count):
                scores[0, a] = centres[a] + np.sqrt(squared_rate * np.log(1 + variances[a]))
            choose(rng, scores, chosen, covariances)
            a = chosen[0]
            regret[seed, period] = best - means[a]

            shrink = 1 / (1 + variances[a])
            step = (means[a] + rng.standard_normal() - centres[a]) * shrink
            combine(actions[a], cov, gain)
            combine(gain, columns, covariances)
            for i in range(dim):
                weight = shrink * gain[i]
                for j in range(dim):
                    cov[i, j] -= weight * gain[j]
            largest = 0.0
            for a in range(count):
                centres[a] += covariances[a] * step
                variances[a] -= covariances[a] ** 2 * shrink
                largest = max(largest, variances[a])
    return regret
