"""Thompson sampling in worlds that change. Each loop returns regret, [seeds, periods]."""

import numpy as np

from benchmarks.baselines.loop_parts import UNBOUNDED, compiled


@compiled
def drifting_thompson(rng, arms, correlation, periods, seeds):
    """Stationary N(0, 1) arms with unit noise, and Kalman's filter."""
    regret, means = np.zeros((seeds, periods)), np.zeros(arms)
    centres, variances = np.zeros(arms), np.zeros(arms)
    kept = correlation**2
    drift_std = np.sqrt(1 - kept)
    for seed in range(seeds):
        for a in range(arms):
            means[a], centres[a], variances[a] = rng.standard_normal(), 0.0, 1.0
        for period in range(periods):
            chosen, highest, best = 0, -UNBOUNDED, -UNBOUNDED
            for a in range(arms):
                drawn = centres[a] + np.sqrt(variances[a]) * rng.standard_normal()
                best = max(best, means[a])
                if drawn > highest:
                    chosen, highest = a, drawn
            regret[seed, period] = best - means[chosen]
            gain = variances[chosen] / (variances[chosen] + 1)
            centres[chosen] += gain * (means[chosen] + rng.standard_normal() - centres[chosen])
            variances[chosen] = gain
            for a in range(arms):
                centres[a], variances[a] = correlation * centres[a], kept * variances[a] + 1 - kept
            for a in range(arms):
                means[a] = correlation * means[a] + drift_std * rng.standard_normal()
    return regret


@compiled
def switching_thompson(rng, arms, rate, factor, periods, seeds):
    """Uniform Bernoulli arms that are all drawn anew at a rate, and discounted counts."""
    regret, means, counts = np.zeros((seeds, periods)), np.zeros(arms), np.zeros((2, arms))
    for seed in range(seeds):
        counts[:], best, until = 0, 0.0, 0
        for period in range(periods):
            if period == until:
                for a in range(arms):
                    means[a] = rng.random()
                best, until = means.max(), period + rng.geometric(rate)
            chosen, highest = 0, -1.0
            for a in range(arms):
                drawn = rng.beta(1 + counts[0, a], 1 + counts[1, a])
                if drawn > highest:
                    chosen, highest = a, drawn
            regret[seed, period] = best - means[chosen]
            counts *= factor
            counts[0 if rng.random() < means[chosen] else 1, chosen] += 1
    return regret
