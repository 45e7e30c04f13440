"""The information formulas and their inequalities: Lemmas 14 to 17, and 21."""

# ruff: noqa: RUF001

from collections.abc import Iterator

import numpy as np
from scipy import special, stats

from itcb_jax.conjugate.dirichlet_information import dirichlet_information
from itcb_jax.conjugate.gaussian_information import gaussian_information
from itcb_jax.numerics.special import digamma_gap
from itcb_jax.reproduce.claims import Claim, Measured, mean_of
from itcb_jax.reproduce.section import Section, Sizes

_CASES, _CATEGORIES = 200, 12


def _priors(rng: np.random.Generator) -> np.ndarray:
    """Rows that meet Assumption 2, of 2 categories or more, padded with zeros."""
    counts = rng.integers(2, _CATEGORIES + 1, (_CASES, 1))
    shape = _CASES, _CATEGORIES
    extra = 10 ** rng.uniform(-2, 4, shape) * (rng.random(shape) < 0.3)
    return np.where(np.arange(_CATEGORIES) < counts, 2 / counts + extra, 0)


def _gaussian(rng: np.random.Generator, draws: int) -> Iterator[Claim]:
    root, actions, noise_std = rng.normal(size=(3, 3)), rng.normal(size=(4, 3)), 0.7
    means = rng.normal(size=(draws, 3)) @ root.T @ actions.T
    outcomes = rng.normal(means, noise_std)
    marginal_std = np.hypot(np.linalg.norm(actions @ root, axis=1), noise_std)
    ratios = stats.norm.logpdf(outcomes, means, noise_std) - stats.norm.logpdf(
        outcomes, 0, marginal_std
    )
    formula = np.asarray(gaussian_information(root @ root.T, actions, noise_std))
    yield Claim(
        "Lemma 14", "E log p(Y | θ) / p(Y) is ½ log(1 + aᵀΣa / σ²)", mean_of(ratios), "=", formula
    )


def _dirichlet(rng: np.random.Generator, draws: int) -> Iterator[Claim]:
    priors = _priors(rng)
    # One array, so that the formula compiles once: a lone category, and a broken Assumption 2.
    exceptions = np.pad([[2, 0], [0.01, 10]], ((0, 0), (0, _CATEGORIES - 2)))
    rows = np.concatenate([priors, exceptions])
    information = np.asarray(dirichlet_information(rows), float)
    divergences = [
        special.rel_entr(rng.dirichlet(alpha, draws), alpha / alpha.sum()).sum(1)
        for alpha in (row[row > 0] for row in priors[:8])
    ]
    statement = "E KL(p ‖ its mean) equals the digamma formula"
    yield Claim("Lemma 15", statement, mean_of(np.transpose(divergences)), "=", information[:8])
    *usual, lone, broken = information * rows.sum(1)
    scaled, sharp = Measured(np.array(usual), rounding=1e-5), "Lemma 15, sharpened"
    yield Claim(
        "Lemma 15", "Under Assumption 2, with N ≥ 2, ᾱ I is at least 1/6", scaled, "≥", 1 / 6
    )
    yield Claim(sharp, "It is at least 2 log 2 − 1", scaled, "≥", 2 * np.log(2) - 1)
    yield Claim(
        sharp, "It is at most (N − 1) / 2", scaled, "≤", (np.count_nonzero(priors, 1) - 1) / 2
    )
    for source, case, value in (
        ("Lemma 15, as printed", "N = 1", lone),
        ("Control", "α = (0.01, 10)", broken),
    ):
        yield Claim(
            source, f"It is at least 1/6 for {case}", Measured(value), "≥", 1 / 6, should_hold=False
        )


def _digamma(rng: np.random.Generator, draws: int) -> Iterator[Claim]:
    x = np.geomspace(1e-4, 1e4, _CASES)
    gap = digamma_gap(x, np)
    statement = "ψ(x + 1) − log x, over log(1 + 1/2x), is at least 1"
    yield Claim("Lemma 16", statement, Measured(gap / np.log1p(0.5 / x)), "≥", 1)
    yield Claim(
        "Lemma 16", "ψ(x + 1) − log x, over 1/2x, is at most 1", Measured(2 * x * gap), "≤", 1
    )


def _dominance(rng: np.random.Generator, draws: int) -> Iterator[Claim]:
    """Hinges generate the increasing convex functions, so they are the ones to check."""
    z, hinges = np.linspace(-1, 2, 7), []
    for row in [np.ones(2), *_priors(rng)[:8]]:
        alpha = row[row > 0]
        values = rng.permutation(len(alpha)) / (len(alpha) - 1)
        deviations = (rng.dirichlet(alpha, draws) - alpha / alpha.sum()) @ values
        hinges.append(np.maximum(deviations[:, None] * np.sqrt(alpha.sum()) - z, 0))
    normal = stats.norm.pdf(z) - z * stats.norm.sf(z)
    statement = "E (√ᾱ (p − p̄)ᵀv − c)₊ is at most a standard normal's, for each c and v in [0, 1]"
    yield Claim("Lemma 17", statement, mean_of(np.stack(hinges, 1)), "≤", normal)


def _entropy(rng: np.random.Generator, draws: int) -> Iterator[Claim]:
    falls, ceilings = [], []
    for row in _priors(rng):
        alpha, n = row[row > 0], int(10 ** rng.uniform(0, 5))
        counts = rng.multinomial(n, rng.dirichlet(np.full(len(alpha), 0.1)))
        falls.append(stats.dirichlet.entropy(alpha) - stats.dirichlet.entropy(alpha + counts))
        ceilings.append(len(alpha) * np.log([alpha.sum() + n, 1 + n]))
    for ceiling, formula in zip(
        np.transpose(ceilings), ("N log(ᾱ + n)", "N log(1 + n)"), strict=True
    ):
        statement = f"Any n draws lower a Dirichlet's entropy by {formula} at most"
        yield Claim("Lemma 21", statement, Measured(np.array(falls)), "≤", ceiling)


def check_formulas(sizes: Sizes) -> Section:
    rng, parts = np.random.default_rng(0), (_gaussian, _dirichlet, _digamma, _dominance, _entropy)
    return Section(
        "The information formulas",
        f"Random priors, with {sizes.draws:,} draws for each expectation.",
        [claim for part in parts for claim in part(rng, sizes.draws)],
    )
