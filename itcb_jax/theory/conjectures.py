"""Conjecture 19's quantity: the information in n draws about Dirichlet probabilities."""

import math
from typing import Any

import numpy as np
from jax.typing import ArrayLike
from scipy import integrate, special

from itcb_jax.conjugate.ceilings import mass_ceiling
from itcb_jax.conjugate.dirichlet_information import dirichlet_information_after
from itcb_jax.numerics import checks
from itcb_jax.numerics.special import digamma_gap
from itcb_jax.theory.bound import whole_numbers

MOST_CATEGORIES = 10**7
MOST_SUMMED = 10**7
"""Past this many observations, large counts are integrated instead of summed."""
_SUMMED_COUNTS = 10**5


def symmetric_information(categories: int, n: float, concentration: float | None = None) -> float:
    """I(p; n draws) for a symmetric Dirichlet prior, in nats: the quantity in Figure 1.

    Args:
        categories: N.
        n: the number of draws. The sum is exact up to 1e7. From there to 1e150, quadrature is
            within 1e-6 of it, relatively, and needs a concentration of at most 1.
        concentration: each category's parameter. The default is the paper's 2 / N.

    >>> round(symmetric_information(800, 10_000), 3)
    125.993
    """
    categories = checks.count("categories", categories, most=MOST_CATEGORIES)
    if (counted := whole_numbers("n", n, 0)).ndim or counted > 1e150:
        raise ValueError(f"n must be one number of at most 1e150, not {n!r:.60}")
    draws = float(counted)
    own = float(
        checks.positive("concentration", 2 / categories if concentration is None else concentration)
    )
    if categories == 1:
        return 0.0
    if draws <= MOST_SUMMED:
        return float(dirichlet_information_after(np.full(categories, own), int(draws)))
    if own > 1:
        raise ValueError(
            f"concentration must be at most 1 when n passes {MOST_SUMMED:,}, not {own:g}"
        )
    return integrated_information(categories, draws, own)


def _divergence_term(prior: float, count: Any) -> Any:
    """k(a, m) = m digamma(a + m) - log Gamma(a + m) + log Gamma(a) - m, by Stirling's series."""
    total = prior + count
    stirling = (0.5 - prior) * np.log(total) + prior - math.log(2 * math.pi) / 2 - 1 / (12 * total)
    return count * (digamma_gap(np.asarray(total), np) - 1 / total) + stirling + math.lgamma(prior)


def integrated_information(categories: int, n: float, own: float) -> float:
    """N E k(alpha, count) - k(mass, n): small counts one by one, and large ones as n p."""
    rest = own * (categories - 1)
    m = np.arange(int(min(_SUMMED_COUNTS, n / 100)), dtype=float)
    log_zero = math.log(special.poch(rest, own) / special.poch(rest + n, own))
    log_ratios = np.log((n - m) / (rest + n - 1 - m) * (own + m) / (m + 1))
    chances = np.exp(log_zero + np.cumsum(log_ratios))
    terms = (m + 1) * (special.digamma(own + m + 1) - 1) - special.gammaln(own + m + 1)
    small = chances @ (terms + math.lgamma(own))

    def large(logit: float) -> float:
        log_density = own * special.log_expit(logit) + rest * special.log_expit(-logit)
        density = math.exp(log_density - special.betaln(own, rest))
        return density * float(_divergence_term(own, n * special.expit(logit)))

    # This edge gives p the same tail as the count, to second order.
    edge = special.logit((len(m) + (1 + own) / 2) / (n + (own + rest) / 2))
    peak = max(edge, math.log(own / rest))
    tail = integrate.quad(large, edge, peak)[0] + integrate.quad(large, peak, np.inf)[0]
    return float(categories * (small + tail) - _divergence_term(own + rest, n))


def conjecture_ratio(categories: int, n: float, concentration: float | None = None) -> float:
    """:func:`symmetric_information` over log N log n, which Conjecture 19 says is bounded.

    It is not: as n grows it tends to (N - 1) / (2 log N). At n = 1 it is infinite.

    >>> round(conjecture_ratio(800, 1e100), 1)
    15.4
    """
    checks.count("categories", categories, 2)
    whole_numbers("n", n)
    information = symmetric_information(categories, n, concentration)
    return information / (math.log(categories) * math.log(n)) if n > 1 else math.inf


def dirichlet_ceiling(categories: ArrayLike, mass: ArrayLike, n: ArrayLike) -> Any:
    """The corrected Conjecture 19, for every prior: I <= mass H (log(1 + N / mass) + H / 4).

    H = digamma(mass + n) - digamma(mass), and ``mass`` is the sum of the parameters.

    >>> round(float(dirichlet_ceiling(800, 2.0, 10_000)), 1)
    144.0
    """
    categories, n = whole_numbers("categories", categories), whole_numbers("n", n, 0)
    return mass_ceiling(categories, checks.positive("mass", mass, None), n)
