"""The standard bandit agents in plain NumPy and SciPy, which share no code with itcb_jax."""

import itertools

import numpy as np
from scipy import signal, special, stats


def kl_bound(means, levels):
    """By bisection."""
    low, high = np.array(means, float), np.ones(np.shape(means))
    for _ in range(45):
        q = (low + high) / 2
        fits = special.rel_entr(means, q) + special.rel_entr(1 - means, 1 - q) <= levels
        low, high = np.where(fits, q, low), np.where(fits, high, q)
    return low


def sample_indices(name, means, pulls, so_far, periods, noise=None):
    """``noise`` is None for rewards of 0 or 1."""
    level, span = np.log(max(so_far, 1)) / pulls, 1 if noise is None else 2 * noise
    if name == "ucb1":
        return means + span * np.sqrt(2 * level)
    if name == "moss":
        return means + span * np.sqrt(
            np.log(np.maximum(periods / means.shape[-1] / pulls, 1)) / pulls
        )
    if noise is not None:
        return means + noise * np.sqrt(level * {"ucb_tuned": 1, "kl_ucb": 2}[name])
    if name == "kl_ucb":
        return kl_bound(means, level)
    return means + np.sqrt(level * np.minimum(1 / 4, means * (1 - means) + np.sqrt(2 * level)))


def beta_gittins(a, b, periods):
    """Exact, for arrays of arms: raise the wage to what the best stopping rule earns, until it stays."""
    a, b = (np.asarray(x, float)[..., None] for x in (a, b))
    wage = a / (a + b)
    while True:
        worth = np.zeros((2, *a.shape[:-1], periods + 1))  # The profit, and the pulls.
        for pulls in reversed(range(periods)):
            chance = (a + np.arange(pulls + 1)) / (a + b + pulls)
            worth = chance * worth[..., 1:] + (1 - chance) * worth[..., :-1]
            worth += np.stack([chance - wage, np.ones_like(chance)])
            worth *= (worth[0] > 0) | (pulls == 0)
        wage = wage + (step := worth[0] / worth[1])
        if step.max() < 1e-11:
            return wage[..., 0]


def normal_gittins(mass, periods):
    """For a N(0, 1 / mass) arm with unit noise, on a grid of its mean's excess over the wage."""
    spacing = min(mass**-0.5 / 400, 0.5 / (mass + periods))
    gaps = spacing * np.arange(-(reach := int(9 * mass**-0.5 / spacing)), reach + 1)
    worth = gaps
    for pulls in reversed(range(periods - 1)):
        step = ((mass + pulls) * (mass + pulls + 1)) ** -0.5
        half = int(8 * step / spacing) + 1
        kernel = stats.norm.pdf(np.arange(-half, half + 1) * spacing / step)
        padded = np.pad(np.maximum(worth, 0), half, "reflect", reflect_type="odd")
        worth = gaps + signal.fftconvolve(padded, kernel / kernel.sum(), "valid")
    return -np.interp(0, worth, gaps)


def gittins_table(periods):
    """[later periods, successes, failures] for Beta(1, 1) arms."""
    table = np.zeros((periods,) * 3)
    for later in range(periods):
        pairs = [x for x in itertools.product(range(periods), repeat=2) if sum(x) < periods - later]
        wins, losses = np.transpose(pairs)
        table[later, wins, losses] = beta_gittins(wins + 1, losses + 1, later + 1)
    return table


def best_of(rng, scores):
    is_best = scores >= scores.max(-1, keepdims=True) - 1e-9
    return (is_best * rng.random(scores.shape)).argmax(-1)


def bernoulli_regrets(choose, arms, periods, seeds):
    """``choose(rng, successes, failures, period)`` gives each seed's arm, under uniform priors."""
    rng, rows = np.random.default_rng(0), np.arange(seeds)
    means, counts, regrets = rng.random((seeds, arms)), np.zeros((2, seeds, arms), int), 0
    for period in range(periods):
        chosen = choose(rng, *counts, period)
        counts[(rng.random(seeds) > means[rows, chosen]).astype(int), rows, chosen] += 1
        regrets += means.max(1) - means[rows, chosen]
    return regrets


def chances_of_being_best(a, b, points=96):
    """For Beta arms [..., arm], by quadrature. Whole parameters make every integrand a polynomial."""
    x, weights = special.roots_sh_legendre(points)
    a, b = np.asarray(a)[..., None], np.asarray(b)[..., None]
    below = np.maximum(special.betainc(a, b, x), 1e-300)
    density = np.exp((a - 1) * np.log(x) + (b - 1) * np.log1p(-x) - special.betaln(a, b))
    return (density / below * below.prod(-2, keepdims=True)) @ weights


def top_two_chances(best, beta=0.5):
    """Each arm's chance of being played, with no loop to wait for."""
    is_other = ~np.eye(best.shape[-1], dtype=bool)
    odds = best / (best @ is_other)
    return best * (beta + (1 - beta) * (odds @ is_other))
