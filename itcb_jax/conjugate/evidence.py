"""Log marginal likelihoods of sequences of observations, differentiable in the prior."""

import math

import jax.numpy as jnp
from jax import Array
from jax.scipy.linalg import solve_triangular

from itcb_jax.conjugate.gaussian import product
from itcb_jax.conjugate.normal_gamma import NormalGamma
from itcb_jax.numerics.axes import Basis, PerCategory, PerVector, RowValues, Scalar, Vector, Vectors
from itcb_jax.numerics.special import stirling_remainder

_LOG_ROOT_TWO_PI = math.log(2 * math.pi) / 2


def _log_rising(start: Array, count: Array) -> Array:
    """log Gamma(start + count) - log Gamma(start), without cancelling when ``start`` is large."""
    safe = jnp.where(start > 0, start, 1)
    stirling = (safe - 0.5) * jnp.log1p(count / safe) + count * (jnp.log(safe + count) - 1)
    value = stirling + stirling_remainder(safe + count) - stirling_remainder(safe)
    return jnp.where(count > 0, jnp.where(start > 0, value, -jnp.inf), 0)


def dirichlet_evidence(alpha: PerCategory, counts: Array) -> RowValues:
    """log P(one sequence with these counts), for p ~ Dirichlet(alpha) on the leading axis.

    It is log B(alpha + counts) - log B(alpha): minus infinity if an impossible category was seen.
    """
    counts = counts.astype(alpha.dtype)
    return _log_rising(alpha, counts).sum(0) - _log_rising(alpha.sum(0), counts.sum(0))


def normal_evidence(
    mean: Array, std: Array, noise_std: Array, count: Array, average: Array, scatter: Array
) -> Array:
    """The log density of ``count`` noisy observations of one N(mean, std^2) number, elementwise.

    ``average`` is their mean, and ``scatter`` the sum of their squared distances from it.
    """
    noise = noise_std**2
    misfit = scatter / noise + count * (average - mean) ** 2 / (noise + count * std**2)
    volume = jnp.log1p(count * std**2 / noise) / 2 + count * jnp.log(noise_std)
    return -misfit / 2 - volume - count * _LOG_ROOT_TWO_PI


def normal_gamma_evidence(
    prior: NormalGamma, count: Array, average: Array, scatter: Array
) -> Array:
    """As :func:`normal_evidence`, where the noise is unknown too."""
    misfit = prior.count * count / (prior.count + count) * (average - prior.mean) ** 2
    growth = (scatter + misfit) / 2
    volume = (jnp.log1p(count / prior.count) + count * jnp.log(prior.rate + growth)) / 2
    of_noise = _log_rising(prior.shape, count / 2) - prior.shape * jnp.log1p(growth / prior.rate)
    return of_noise - volume - count * _LOG_ROOT_TWO_PI


def linear_evidence(
    mean: Vector,
    basis: Basis,
    noise_std: Scalar,
    features: Vectors,
    outcomes: PerVector,
    count: Array,
) -> Scalar:
    """The log density of outcomes = features @ theta + noise, for theta ~ N(mean, basis basis').

    The density depends on the ``count`` rows of [features, outcomes] only through their Gram
    matrix. So they may be padded with zeros, or replaced by the R of their QR factorisation.
    """
    loadings = product(features, basis) / noise_std
    root = jnp.linalg.cholesky(product(loadings, loadings.T) + jnp.eye(len(features)))
    residuals = solve_triangular(root, (outcomes - product(features, mean)) / noise_std, lower=True)
    volume = jnp.log(jnp.diagonal(root)).sum() + count * jnp.log(noise_std)
    return -jnp.square(residuals).sum() / 2 - volume - count * _LOG_ROOT_TWO_PI
