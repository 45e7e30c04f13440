"""The information formulas' inputs, and each formula as it is written with SciPy and NumPy."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.special import digamma, gammaln
from scipy.stats import betabinom

from benchmarks.tasks import Formula


def dirichlet_information(alpha: np.ndarray) -> Any:
    total = alpha.sum(-1)
    gaps = (alpha * (digamma(alpha + 1) - np.log(alpha))).sum(-1)
    return gaps / total - digamma(total + 1) + np.log(total)


def min_dirichlet_information(alpha: np.ndarray, horizon: int) -> Any:
    raised = alpha.copy()
    raised[np.arange(len(alpha)), alpha.argmax(-1)] += horizon - 1
    return dirichlet_information(raised)


def dirichlet_information_after(alpha: np.ndarray, n: int) -> Any:
    def term(a: float, m: Any) -> Any:
        return m * digamma(a + m) - gammaln(a + m) + gammaln(a) - m

    counts, total = np.arange(n + 1), alpha.sum()
    values, repeats = np.unique(alpha, return_counts=True)
    shares = [betabinom.pmf(counts, n, a, total - a) @ term(a, counts) for a in values]
    return repeats @ shares - term(total, n)


def gaussian_information(cov: np.ndarray, actions: np.ndarray, noise_std: float) -> Any:
    return np.log1p(np.einsum("ij,ij->i", actions @ cov, actions) / noise_std**2) / 2


def gaussian_information_after(cov: np.ndarray, actions: np.ndarray, noise_std: float) -> Any:
    return np.linalg.slogdet(np.eye(len(cov)) + cov @ (actions.T @ actions) / noise_std**2)[1] / 2


def _arguments(formula: Formula) -> tuple[Any, ...]:
    rng, shape = np.random.default_rng(0), (formula.count, formula.size)
    if formula.name.startswith("gaussian"):
        root = rng.standard_normal((formula.size, 2 * formula.size))
        return root @ root.T / root.size, rng.standard_normal(shape), 1.0
    if formula.name.endswith("after"):
        return np.full(formula.size, 2 / formula.size), formula.count
    alpha = 2 / formula.size + rng.geometric(0.1, shape) - 1
    return (alpha, 10) if formula.name.startswith("min") else (alpha,)


def call(formula: Formula) -> Callable[[], np.ndarray]:
    """The formula from NumPy arrays to a NumPy array, so ours pays for its checks and copies."""
    arguments, function = _arguments(formula), globals()[formula.name]
    if formula.by != "scipy":
        import itcb_jax

        function = getattr(itcb_jax, formula.name)
    return lambda: np.asarray(function(*arguments))
