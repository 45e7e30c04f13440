"""Regrets and gains by SciPy's adaptive quadrature, from their definitions, in float64."""

import numpy as np
from scipy import integrate, special, stats


def _joint(parts, means, breaks):
    """P(best), and E[mean of arm; best] as [best, arm].

    ``parts`` gives each arm's mean outcome, density, distribution function and partial mean.
    """
    count = len(means)

    def integrand(z):
        x, density, below, partial = parts(z)
        below = np.maximum(below, 1e-300)
        wins = density * np.exp(np.log(below).sum() - np.log(below))
        given = np.where(np.eye(count), x, partial / below) - means
        return wins[:, None] * np.c_[np.ones(count), given]

    breaks = np.unique(breaks)
    found = integrate.quad_vec(
        integrand, breaks[0], breaks[-1], epsabs=1e-13, epsrel=1e-10, points=breaks[1:-1]
    )[0]
    return found[:, 0], found[:, 1:]


def _regrets_and_variances(means, chances, shifts):
    best = chances @ (means - means.max()) + shifts.trace()
    return best + (means.max() - means), (shifts**2 / np.maximum(chances, 1e-200)[:, None]).sum(0)


def _beta_below(a, b, z):
    """At the logit z. Far out, where the mean outcome underflows, the tail is an exponential."""
    near, far = (a, b) if z < 0 else (b, a)
    tail = special.betainc(near, far, special.expit(-abs(z)))
    if abs(z) > 300:
        tail = np.exp(-near * abs(z) - special.betaln(a, b)) / near
    return tail if z < 0 else 1 - tail


def beta_arms(alpha):
    """Regrets, variances and mutual informations, for parameters [arm, 2]."""
    a, b = np.asarray(alpha, float).T
    means = a / (a + b)

    def parts(z):
        log = a * special.log_expit(z) + b * special.log_expit(-z) - special.betaln(a, b)
        return special.expit(z), np.exp(log), _beta_below(a, b, z), means * _beta_below(a + 1, b, z)

    spread = np.sqrt(special.polygamma(1, a) + special.polygamma(1, b))
    steps = np.array([-35, -8, -3, 0, 3, 8, 35])[:, None]
    breaks = np.r_[(np.log(a / b) + steps * spread).ravel(), -30, -10, 0, 10, 30]
    chances, shifts = _joint(parts, means, breaks)
    moved = np.clip(means + shifts / np.maximum(chances, 1e-200)[:, None], 0, 1)
    divergences = special.kl_div(moved, means) + special.kl_div(1 - moved, 1 - means)
    return *_regrets_and_variances(means, chances, shifts), chances @ divergences


def normal_arms(means, stds):
    """Regrets and variances. A known arm stands as one of deviation 1e-7."""
    means, stds = np.asarray(means, float), np.maximum(stds, 1e-7)

    def parts(x):
        z = (x - means) / stds
        density, below = np.exp(-z * z / 2) / np.sqrt(2 * np.pi) / stds, special.ndtr(z)
        return x, density, below, means * below - stds**2 * density

    breaks = means + np.array([-9, -3, 0, 3, 9])[:, None] * stds
    return _regrets_and_variances(means, *_joint(parts, means, breaks))


def normal_information(means, stds, noise, arm):
    """The mean KL divergence of the best arm's chances, from before an outcome to after it."""
    means, stds = np.array(means, float), np.maximum(stds, 1e-7)
    spread = stds[arm] ** 2 / np.hypot(stds[arm], noise)
    later = np.where(np.arange(len(stds)) == arm, stds * noise / np.hypot(stds, noise), stds)
    nodes, weights = np.polynomial.legendre.leggauss(12)

    def chances(means, stds):
        breaks = np.unique(means + np.arange(-9, 10, 1.5)[:, None] * stds)
        halves = np.diff(breaks)[:, None] / 2
        z = ((breaks[:-1, None] + halves * (nodes + 1)).reshape(-1, 1) - means) / stds
        below = special.log_ndtr(z)
        wins = np.exp(below.sum(1, keepdims=True) - below - z * z / 2) / stds
        return (halves * weights).ravel() @ wins / np.sqrt(2 * np.pi)

    before = np.maximum(chances(means, stds), 1e-300)

    def integrand(u):
        after = chances(means + u * spread * (np.arange(len(stds)) == arm), later)
        return stats.norm.pdf(u) * special.kl_div(after, before).sum()

    crossings = np.unique(np.clip((means - means[arm]) / spread, -7, 7))
    return integrate.quad(integrand, -8, 8, points=crossings, epsabs=1e-13, epsrel=1e-5)[0]
