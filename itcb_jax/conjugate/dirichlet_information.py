"""The information in categorical observations about Dirichlet probabilities, in nats."""

from functools import partial
from types import ModuleType
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from itcb_jax.numerics import checks
from itcb_jax.numerics.axes import PerCategory, RowValues
from itcb_jax.numerics.barrier import entrywise, own_kernel
from itcb_jax.numerics.special import digamma_gap, scaled_gap, scaled_gap_rise

MOST_OBSERVATIONS = 10**8


@jax.jit
def column_information(alpha: PerCategory, added: ArrayLike = 0) -> RowValues:
    """Lemma 15 over the leading axis, after adding ``added`` counts to the largest entry.

    I = [sum f(alpha_i) - f(total)] / total. The largest entry's f nearly cancels the total's when
    the others are small, so those two are subtracted separately.
    """
    largest = alpha.max(0)
    smaller = alpha < largest[None]
    repeats = jnp.sum(~smaller, 0, dtype=alpha.dtype) - 1
    rest = jnp.where(smaller, alpha, 0).sum(0) + repeats * largest
    gaps = entrywise(scaled_gap, alpha)
    rest_gaps = jnp.where(smaller, gaps, 0).sum(0) + repeats * scaled_gap(largest)
    return leader_information(largest + added, rest, rest_gaps)


@own_kernel(stored=("leader", "rest"))
def leader_information(leader: RowValues, rest: RowValues, rest_gaps: RowValues) -> RowValues:
    """From a row's largest entry, the sum of its others, and the sum of their f."""
    return (rest_gaps - scaled_gap_rise(leader, rest)) / (leader + rest)


@jax.jit
def _row_information(alpha: Array, added: Array) -> Array:
    return column_information(jnp.moveaxis(alpha, -1, 0), added)


def dirichlet_information(alpha: ArrayLike) -> Array:
    """I(p; Y) for p ~ Dirichlet(alpha) and one draw Y ~ p (Lemma 15), over the last axis.

    >>> round(float(dirichlet_information([1, 1])), 4)  # log 2 - 1/2
    0.1931
    """
    return min_dirichlet_information(alpha, 1)


def min_dirichlet_information(alpha: ArrayLike, horizon: int) -> Array:
    """I^min: the least information in any step of an episode that starts from ``alpha``.

    That is Lemma 15 after ``horizon - 1`` further counts, all on the largest entry.
    """
    steps = horizon if checks.is_traced(horizon) else checks.count("horizon", horizon)
    concentrations = checks.floats(checks.concentrations("alpha", alpha), like=alpha)
    return _row_information(concentrations, jnp.asarray(steps - 1, concentrations.dtype))


def dirichlet_information_after(alpha: ArrayLike, n: int) -> Any:
    """I(p; Y_1, ..., Y_n), exactly, over the last axis: the quantity in the paper's Figure 1.

    By the chain rule it is sum_i sum_m g(alpha_i + m) P(count_i > m) - sum_k g(total + k), over
    m, k < n, with beta-binomial counts. The cost is O(n) for each distinct entry. It is computed
    in double precision on the host, even under ``jit``; derivatives are in the working precision.

    >>> round(float(dirichlet_information_after([1, 1], 10)), 4)
    0.854
    """
    n = checks.count("n", n, least=0, most=MOST_OBSERVATIONS)
    rows = checks.concentrations("alpha", alpha)
    if checks.is_traced(rows):
        return _on_host(rows, n)
    return np.apply_along_axis(_host_information_after, -1, rows, n)[()]


@partial(jax.custom_jvp, nondiff_argnums=(1,))
def _on_host(rows: Array, n: int) -> Array:
    """The sums cancel too much for float32, and a trace may have no other precision."""

    def in_double(alpha: Array) -> np.ndarray:
        return np.asarray(
            np.apply_along_axis(_host_information_after, -1, np.asarray(alpha, float), n),
            rows.dtype,
        )

    result = jax.ShapeDtypeStruct(rows.shape[:-1], rows.dtype)
    return jax.pure_callback(in_double, result, rows, vmap_method="expand_dims")


@_on_host.defjvp
def _(n: int, rows: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    traced = jnp.vectorize(partial(_traced_information_after, n=n), signature="(k)->()")
    return _on_host(*rows, n), jax.jvp(traced, rows, tangents)[1]


def _host_information_after(alpha: np.ndarray, n: int) -> float:
    values, repeats = np.unique(alpha[alpha > 0], return_counts=True)
    if repeats.sum() == 1:
        return 0.0
    rests = _sums_of_others(np, values * repeats) + values * (repeats - 1)
    shares = [_category_share(np, *pair, n) for pair in zip(values, rests, strict=True)]
    return float(repeats @ shares - digamma_gap(alpha.sum() + np.arange(n), np).sum())


def _traced_information_after(alpha: Array, n: int) -> Array:
    rests = _sums_of_others(jnp, alpha)
    uncertain = (alpha > 0) & (rests > 0)
    pairs = jnp.where(uncertain, alpha, 1), jnp.where(uncertain, rests, 1)
    shares = jax.lax.map(lambda pair: _category_share(jnp, pair[0], pair[1], n), pairs)
    whole = digamma_gap(alpha.sum() + jnp.arange(n, dtype=alpha.dtype)).sum()
    return jnp.where(uncertain.any(), jnp.where(uncertain, shares, 0).sum() - whole, 0)


def _sums_of_others(xp: ModuleType, masses: Any) -> Any:
    """The sum of the other entries, added directly: total - entry would cancel."""
    zero = xp.zeros(1, masses.dtype)
    before = xp.concatenate([zero, xp.cumsum(masses[:-1])])
    return before + xp.concatenate([xp.cumsum(masses[:0:-1])[::-1], zero])


def _category_share(xp: ModuleType, own: Any, rest: Any, n: int) -> Any:
    m = xp.arange(n, dtype=own.dtype)
    log_ratios = xp.log((n - m) / (m + 1) * (own + m) / (rest + (n - 1 - m)))
    log_weights = xp.concatenate([xp.zeros(1, own.dtype), xp.cumsum(log_ratios)])
    tails = xp.cumsum(xp.exp(log_weights - log_weights.max())[::-1])[::-1]
    return (digamma_gap(own + m, xp) * tails[1:]).sum() / tails[0]
