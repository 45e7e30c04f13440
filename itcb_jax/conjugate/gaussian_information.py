"""The information in noisy linear observations about a Gaussian vector, in nats."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from itcb_jax.conjugate.gaussian import covariance_root, product, variance_information
from itcb_jax.numerics import checks
from itcb_jax.numerics.axes import Covariance, PerVector, Scalar, Vector, Vectors


def _not_negative(variance: Array) -> Array:
    """Undoes rounding. ``jnp.maximum`` would halve the gradient at zero."""
    return jnp.where(variance < 0, 0, variance)


def _checked(cov: ArrayLike, name: str, action: ArrayLike, noise_std: ArrayLike) -> tuple[Any, ...]:
    matrix = checks.finite("cov", cov, 2)
    features = checks.finite(name, action)
    if not features.ndim or matrix.shape != (features.shape[-1],) * 2 or not matrix.size:
        shapes = f"{matrix.shape} and {features.shape}"
        raise ValueError(f"cov must be [dim, dim] and {name} [..., dim], but they are {shapes}")
    if not checks.is_traced(matrix):
        covariance_root("cov", matrix)
    return matrix, features, checks.positive("noise_std", noise_std)


@jax.jit
def _information_of_each(cov: Covariance, actions: Vectors, noise_std: Scalar) -> PerVector:
    return variance_information(_not_negative((product(actions, cov) * actions).sum(-1)), noise_std)


@jax.jit
def _joint_information(cov: Covariance, actions: Vectors, noise_std: Scalar) -> Scalar:
    def observe(cov: Covariance, action: Vector) -> tuple[Covariance, Scalar]:
        gain = product(cov, action)
        variance = _not_negative(product(action, gain))
        return cov - jnp.outer(gain, gain) / (variance + noise_std**2), variance

    return variance_information(lax.scan(observe, cov, actions)[1], noise_std).sum()


def gaussian_information(cov: ArrayLike, action: ArrayLike, noise_std: ArrayLike) -> Array:
    """I(theta; Y) = log(1 + a' cov a / noise_std^2) / 2, for Y = a.theta + noise (Lemma 14).

    Leading axes of ``action`` give one result for each action, taken alone.

    >>> round(float(gaussian_information([[1.0]], [1.0], 1.0)), 4)  # log(2) / 2
    0.3466
    """
    checked = _checked(cov, "action", action, noise_std)
    return _information_of_each(*(checks.floats(x, like=cov) for x in checked))


def gaussian_information_after(cov: ArrayLike, actions: ArrayLike, noise_std: ArrayLike) -> Array:
    """The information in one observation of every row of ``actions``, taken together.

    It equals logdet(I + A cov A' / noise_std^2) / 2, and is summed by the chain rule.
    """
    matrix, features, noise = _checked(cov, "actions", actions, noise_std)
    features = features.reshape(-1, len(matrix))
    if len(features) > len(matrix) and not checks.is_traced(features):
        # Only A'A matters, so as many rows as there are dimensions can stand for any number.
        values, vectors = np.linalg.eigh(features.T @ features)
        features = np.sqrt(np.maximum(values, 0))[:, None] * vectors.T
    return _joint_information(*(checks.floats(x, like=cov) for x in (matrix, features, noise)))
