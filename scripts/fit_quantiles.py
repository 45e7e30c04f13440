"""Fit the polynomials of the float32 samplers, and print their module.

    python scripts/fit_quantiles.py > itcb_jax/numerics/coefficients.py

The variable is the score t = sign(2u - 1) sqrt(-log(4u(1 - u))) of a uniform draw u. It is nearly
proportional to the normal quantile, and costs one logarithm.
"""

import numpy as np
from scipy import special, stats

LARGEST_NORMAL = 5.3  # the quantile of the most extreme float32 uniform, 2^-24
GAMMA_CDF_ERROR = 4e-6
TAIL_DENSITY = 3e-4  # tails are weighted as if this dense, so their quantiles stay accurate too


def minimax(design: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, float]:
    """The best iterate of Lawson's reweighted least squares, and its largest error."""
    emphasis, iterates = np.ones(len(values)), []
    for _ in range(30):
        root = np.sqrt(emphasis)
        solution = np.linalg.lstsq(design * root[:, None], values * root, rcond=1e-15)[0]
        errors = np.abs(design @ solution - values)
        emphasis = emphasis * errors / (emphasis * errors).mean() + 1e-9
        iterates.append((solution, errors.max()))
    return min(iterates, key=lambda iterate: iterate[1])


def score(normal: np.ndarray) -> np.ndarray:
    return np.sign(normal) * np.sqrt(-np.log1p(-(special.erf(normal / np.sqrt(2)) ** 2)))


def fit_logarithm() -> tuple[np.ndarray, float]:
    """p with log(1 + f) = f + f^2 p(f) for 1 + f in [sqrt(1/2), sqrt(2)]; its relative error."""
    f = np.linspace(np.sqrt(0.5) - 1, np.sqrt(2) - 1, 400)
    return minimax(np.vander(f, 7, increasing=True) * f[:, None], np.log1p(f) / f - 1)


def fit_normal() -> tuple[np.ndarray, float]:
    """p with the normal quantile t p(|t|); its relative error."""
    normal = np.linspace(1e-3, LARGEST_NORMAL, 400)
    return minimax(np.vander(score(normal), 11, increasing=True), normal / score(normal))


def fit_gamma() -> tuple[np.ndarray, float]:
    """p with log(x / a) = s p(t, s), for x a quantile of Gamma(a >= 1) and s = a^-1/2.

    The fit minimises the largest CDF error, and drops terms while that error stays small.
    """
    normal, spread = np.meshgrid(
        np.linspace(-LARGEST_NORMAL, LARGEST_NORMAL, 161),
        np.maximum((1 + np.cos(np.linspace(0, np.pi, 21))) / 2, 3e-3),
    )
    normal, spread = normal.ravel(), spread.ravel()
    shape, tail = spread**-2, special.ndtr(-np.abs(normal))
    x = np.where(normal < 0, special.gammaincinv(shape, tail), special.gammainccinv(shape, tail))
    weight = stats.gamma.pdf(x, shape) * x * spread
    weight *= np.maximum(1, TAIL_DENSITY / stats.norm.pdf(normal))
    values, reach = np.log(x / shape) / spread * weight, score(normal).max()
    terms, fits = [(i, j) for i in range(14) for j in range(7)], []
    while len(terms) > 25:
        columns = [(score(normal) / reach) ** i * spread**j * weight for i, j in terms]
        design = np.stack(columns, axis=1)
        solution, error = minimax(design, values)
        table = np.zeros((14, 7))
        table[*zip(*terms, strict=True)] = solution
        fits.append((table / reach ** np.arange(14)[:, None], error))
        # Drop the term whose loss raises the squared error least.
        inverse = np.linalg.pinv(design)
        terms.pop(np.argmin((inverse @ values) ** 2 / (inverse**2).sum(axis=1)))
    return [fit for fit in fits if fit[1] <= GAMMA_CDF_ERROR][-1]


def literal(coefficients: np.ndarray) -> str:
    return f"[{', '.join(f'{c:.9g}' for c in np.trim_zeros(coefficients, 'b'))}]"


def main() -> None:
    print('"""Polynomials written by scripts/fit_quantiles.py, lowest power first."""\n')
    print("# fmt: off\n# ruff: noqa: E501")
    for name, (coefficients, error) in ("LOGARITHM", fit_logarithm()), ("NORMAL", fit_normal()):
        print(f"\n# Relative error {error:.1e}.\n{name} = {literal(coefficients)}")
    table, error = fit_gamma()
    print(
        f"\n# CDF error {error:.1e}. A row is one power of the score.\nGAMMA: list[list[float]] = ["
    )
    print(*(f"    {literal(row)}," for row in table), "]", sep="\n")


if __name__ == "__main__":
    main()
