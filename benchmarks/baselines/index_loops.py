"""Every index agent on Bernoulli arms, in one loop. It returns regret, [seeds, periods].

What depends on one arm's outcomes alone is computed only when that arm is pulled. What depends on
the period too is a loop over the arms, which vectorises but for the library's log and exp. KL-UCB
and the Gittins index call those, and ours take them as vectorised polynomials.
"""

import numpy as np

from benchmarks.baselines.loop_parts import UNBOUNDED, compiled

AGENTS = "ucb1", "ucb_tuned", "moss", "kl_ucb", "knowledge_gradient", "gittins"
UCB1, UCB_TUNED, MOSS, KL_UCB, KNOWLEDGE_GRADIENT, GITTINS = range(len(AGENTS))


@compiled
def _kl_bound(mean, level):
    """Two of Halley's steps in log((1 - mean) / (1 - q)), as ours takes."""
    if mean == 0 or mean == 1:
        return 1 - (1 - mean) * np.exp(-level)
    rest = 1 - mean
    w = np.sqrt(2 * mean * level / rest) + level / rest * (2 - mean) / 3
    for _ in range(2):
        q = 1 - rest * np.exp(-w)
        gap, excess = q - mean, rest * w - mean * np.log(q / mean) - level
        w -= excess * q * gap / (gap * gap - excess * mean * (1 - q) / 2)
    return 1 - rest * np.exp(-w)


@compiled
def _gittins(layers, wins, pulls, means, later, scale, units, scores):
    """Our fitted network, a unit at a time. `units` has a row for each input and unit."""
    first, second, last = layers
    arms, log_later = len(scores), np.log(later)
    for a in range(arms):
        units[0, a] = np.log(1 + wins[a] + 0.01 / later)
        units[1, a] = np.log(1 + pulls[a] - wins[a] + 0.01 / later)
        units[3, a] = log_later
    start, row = 0, 4
    for layer in first, second:
        for weights in layer:
            for a in range(arms):
                scores[a] = weights[0]
            for i in range(1, len(weights)):
                weight = weights[i]
                for a in range(arms):
                    scores[a] += weight * units[start + i - 1, a]
            for a in range(arms):
                units[row, a] = np.sqrt(1 + scores[a] * scores[a])
            row += 1
        start += layer.shape[1] - 1
    for a in range(arms):
        scores[a] = last[0, 0]
    for i in range(row):
        weight = last[0, i + 1]
        for a in range(arms):
            scores[a] += weight * units[i, a]
    for a in range(arms):
        gain = means[a] * later * np.exp(min(scores[a], 0))
        scores[a] = means[a] + scale * (1 - means[a]) * gain / (1 + gain)


@compiled
def bernoulli_index(rng, agent, arms, scale, layers, periods, seeds):
    """The Bayesian agents have Beta(1, 1) priors. An untried arm's sample mean is UNBOUNDED."""
    regret, chances, scores = np.zeros((seeds, periods)), np.zeros(arms), np.zeros(arms)
    wins, pulls, means, widths = np.zeros(arms), np.zeros(arms), np.zeros(arms), np.zeros(arms)
    units, is_bayesian = np.zeros((layers[2].shape[1], arms)), agent >= KNOWLEDGE_GRADIENT
    roots = np.sqrt(np.log(np.maximum(np.arange(periods), 1)))
    for seed in range(seeds):
        best = 0.0
        for a in range(arms):
            chances[a], wins[a], pulls[a] = rng.random(), 0.0, 0.0
            means[a], widths[a] = (0.5, 1 / 3) if is_bayesian else (UNBOUNDED, 0.0)
            scores[a], best = means[a], max(best, chances[a])
            units[2, a] = np.log(3)
        for period in range(periods):
            root, later = roots[period], periods - period - 1.0
            if agent == UCB1:
                for a in range(arms):
                    scores[a] = means[a] + scale * np.sqrt(2) * root * widths[a]
            elif agent == UCB_TUNED:
                for a in range(arms):
                    width, mean = root * widths[a], min(means[a], 1)
                    variance = min(0.25, mean * (1 - mean) + np.sqrt(2) * width)
                    scores[a] = means[a] + scale * width * np.sqrt(variance)
            elif agent == KL_UCB and period >= arms:
                for a in range(arms):
                    scores[a] = _kl_bound(means[a], (scale * root * widths[a]) ** 2)
            elif agent == KNOWLEDGE_GRADIENT:
                top = second = -UNBOUNDED
                for a in range(arms):
                    top, second = max(top, means[a]), max(second, min(top, means[a]))
                for a in range(arms):
                    lead = means[a] - (second if means[a] == top else top)
                    chance = 1 - means[a] if lead > 0 else means[a]
                    rise = chance * max((1 - chance) * widths[a] - abs(lead), 0)
                    scores[a] = means[a] + scale * later * rise
            elif agent == GITTINS:
                _gittins(
                    layers, wins, pulls, means, max(later, 1), scale * (later > 0), units, scores
                )

            chosen, highest, ties = 0, scores[0], 1
            for a in range(1, arms):
                if scores[a] > highest:
                    chosen, highest, ties = a, scores[a], 1
                elif scores[a] == highest:
                    ties += 1
            passed = int(rng.random() * ties) if ties > 1 else 0
            while passed:
                chosen += 1
                passed -= scores[chosen] == highest

            regret[seed, period] = best - chances[chosen]
            wins[chosen] += rng.random() < chances[chosen]
            pulls[chosen] += 1
            won, count = wins[chosen], pulls[chosen]
            if agent == GITTINS:
                units[2, chosen] = np.log(3 + count)
            if is_bayesian:
                means[chosen], widths[chosen] = (won + 1) / (count + 2), 1 / (count + 3)
            elif agent == MOSS:
                level = max(np.log(periods / (arms * count)), 0)
                scores[chosen] = won / count + scale * np.sqrt(level / count)
            else:
                means[chosen], widths[chosen] = won / count, 1 / np.sqrt(count)
                scores[chosen] = 0.0  # KL-UCB scores nothing until every arm has been tried.
    return regret
