"""What the Numba loops share: random ties, and Dirichlet rows that track their information."""

import numba
import numpy as np

compiled = numba.njit(fastmath=True, error_model="numpy")

UNBOUNDED = 1e30
"""A cold row's bonus. Fast-math code may not hold infinities."""
MASS, GAPS, LARGEST, WIDTH = range(4)
"""A row's summary: its total, its sum of f(alpha), its largest entry, and sqrt(I^min)."""


@compiled
def choose(rng, scores, chosen, values):
    """Each row's maximum and where it is. A random number is drawn only for a tie."""
    for row in range(len(scores)):
        first, best, ties = 0, scores[row, 0], 1
        for column in range(1, scores.shape[1]):
            if scores[row, column] > best:
                first, best, ties = column, scores[row, column], 1
            elif scores[row, column] == best:
                ties += 1
        if ties > 1:
            passed = int(rng.random() * ties)
            while passed:
                first += 1
                passed -= scores[row, first] == best
        chosen[row], values[row] = first, best


@compiled
def _gap(x):
    """f(x) = x (digamma(x + 1) - log x), by recurrence and then the asymptotic series."""
    shifted, correction = x, 0.0
    while shifted < 8:
        shifted += 1
        correction -= 1 / shifted
    if x < 8:
        correction += np.log(shifted / x)
    u = 1 / shifted
    return x * (correction + u * (1 / 2 - u * (1 / 12 - u * u * (1 / 120 - u * u / 252))))


@compiled
def _width(mass, gaps, largest, horizon):
    added = horizon - 1
    if mass < added - 1e-9:
        return UNBOUNDED
    gaps += _gap(largest + added) - _gap(largest) - _gap(mass + added)
    return np.sqrt(gaps / (mass + added))


@compiled
def reset_rows(alpha, summary, start, stop, size, horizon):
    """Give some rows the prior Dirichlet(2 / size)."""
    prior = 2 / size
    gaps = size * _gap(prior)
    width = _width(2.0, gaps, prior, horizon)
    for row in range(start, stop):
        summary[row, MASS], summary[row, GAPS] = 2.0, gaps
        summary[row, LARGEST], summary[row, WIDTH] = prior, width
        for category in range(size):
            alpha[row, category] = prior


@compiled
def observe(alpha, summary, row, category, horizon):
    """Count one observation and refresh its row's summary, in constant time."""
    before = alpha[row, category]
    mass, largest = summary[row, MASS] + 1, max(summary[row, LARGEST], before + 1)
    gaps = summary[row, GAPS] + _gap(before + 1) - _gap(before)
    alpha[row, category], summary[row, MASS], summary[row, GAPS] = before + 1, mass, gaps
    summary[row, LARGEST], summary[row, WIDTH] = largest, _width(mass, gaps, largest, horizon)


@compiled
def draw_rows(rng, alpha, out, start, stop, size):
    """A Dirichlet draw for each of some rows."""
    for row in range(start, stop):
        total = 0.0
        for category in range(size):
            out[row, category] = rng.standard_gamma(alpha[row, category])
            total += out[row, category]
        for category in range(size):
            out[row, category] /= total


@compiled
def categorical(uniform, probabilities, row, size):
    category, left = 0, uniform - probabilities[row, 0]
    while left > 0 and category < size - 1:
        category += 1
        left -= probabilities[row, category]
    return category


@compiled
def combine(weights, rows, out):
    out[:] = 0
    for i in range(len(rows)):
        weight = weights[i]
        for j in range(len(out)):
            out[j] += weight * rows[i, j]
