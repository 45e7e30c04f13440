"""A Gaussian belief about a vector, learned from noisy linear observations."""

from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.scipy.linalg import solve_triangular

from itcb_jax.numerics import checks, random
from itcb_jax.numerics.axes import (
    Basis,
    Covariance,
    Key,
    PerVector,
    Scalar,
    Vector,
    VectorDraws,
    Vectors,
    Whitened,
    WhitenedRoot,
    WhitenedVectors,
)
from itcb_jax.numerics.compensated import CompensatedSum, UnitSum
from itcb_jax.numerics.struct import Struct


def product(left: Array, right: Array) -> Array:
    """A matrix product in full precision: GPUs would otherwise round float32 to TF32."""
    return jnp.matmul(left, right, precision=lax.Precision.HIGHEST)


class Correction(NamedTuple):
    """One update: the mean moves by ``gain * step``; the covariance by ``-gain gain' / total``."""

    gain: Vector
    step: Scalar
    total: Scalar


class WhitenedGaussian(Struct):
    """theta = origin + basis @ w, where w is standard normal under the prior."""

    origin: Vector
    basis: Basis
    """[dim, rank], or the [dim] standard deviations of a diagonal prior."""

    @property
    def whitened_mean(self) -> Whitened:
        raise NotImplementedError

    def project(self, features: Vectors) -> WhitenedVectors:
        """For each row x of ``features``, a vector whose squared norm is the variance of x.theta."""
        raise NotImplementedError

    def from_noise(self, noise: Whitened) -> Vector:
        """The draw of theta that standard normal ``noise`` stands for."""
        raise NotImplementedError

    def lift(self, whitened: Whitened) -> Vector:
        return self.basis * whitened if self.basis.ndim == 1 else product(self.basis, whitened)

    @property
    def mean(self) -> Vector:
        return self.origin + self.lift(self.whitened_mean)

    def variance(self, features: Vectors) -> PerVector:
        return jnp.square(self.project(features)).sum(-1)

    def sample(self, key: Key) -> Vector:
        return self.from_noise(random.normal(key, self.basis.shape[-1:], self.origin.dtype))

    def samples(self, key: Key, count: int) -> VectorDraws:
        noise = random.normal(key, (self.basis.shape[-1], count), self.basis.dtype)
        return jax.vmap(self.from_noise, 1, 1)(noise)


class Gaussian(WhitenedGaussian):
    """The posterior of w is kept as a mean and a square root of its covariance.

    So the covariance stays positive semi-definite, and a singular prior needs no jitter.
    """

    shift: CompensatedSum
    root: UnitSum
    start: tuple[Whitened, WhitenedRoot] | None
    """The mean and root of w from which the divergence is measured, unless they are 0 and I."""

    @classmethod
    def from_prior(cls, mean: Array | np.ndarray, basis: Array | np.ndarray) -> Self:
        rank = basis.shape[-1]
        shift, root = (checks.floats(x) for x in (np.zeros(rank), np.eye(rank)))
        sums = CompensatedSum.starting_at(shift), UnitSum.starting_at(root)
        return cls(checks.floats(mean), checks.floats(basis), *sums, start=None)

    def _whiten(self, features: Vectors) -> WhitenedVectors:
        if self.basis.ndim == 1:
            return features * jnp.broadcast_to(self.basis, features.shape)
        return product(features, self.basis)

    @property
    def whitened_mean(self) -> Whitened:
        return self.shift.value

    @property
    def whitened_root(self) -> WhitenedRoot:
        return self.root.value

    @property
    def cov(self) -> Covariance:
        root = self.project(jnp.eye(len(self.origin), dtype=self.origin.dtype))
        return product(root, root.T)

    def project(self, features: Vectors) -> WhitenedVectors:
        return product(self._whiten(features), self.root.value)

    def from_noise(self, noise: Whitened) -> Vector:
        return self.origin + self.lift(self.shift.value + product(self.root.value, noise))

    def update(
        self, features: Vector, outcome: Scalar, noise_std: Scalar
    ) -> tuple[Self, Correction]:
        """Potter's rank-one update, compensated so that millions of small steps still count."""
        projected = product(self._whiten(features), self.root.value)
        surprise = outcome - product(features, self.mean)
        step, shrink, total = potter_factors(projected, surprise, noise_std)
        gain = product(self.root.value, projected)
        root = self.root.add_outer(gain * shrink, projected)
        posterior = self.replace(shift=self.shift.add(gain * step), root=root)
        return posterior, Correction(self.lift(gain), step, total)

    def tempered(self, prior: Self, weight: Scalar) -> Self:
        """Its precision moves a share 1 - ``weight`` of the way to the prior's, in O(rank^3) time."""
        root, lost = self.root.value, 1 - weight
        moved = jnp.column_stack([self.shift.value - prior.whitened_mean, root])
        moved = jnp.linalg.solve(prior.whitened_root, moved)
        shift, relative = moved[:, 0], moved[:, 1:]
        # The new precision, in coordinates where the old is I. It lies between weight * I and I.
        identity = jnp.eye(len(root), dtype=root.dtype)
        factor = jnp.linalg.cholesky(weight * identity + lost * product(relative.T, relative))
        widening = solve_triangular(factor, identity, lower=True).T
        pull = product(root, product(widening, product(product(shift, relative), widening)))
        return self.replace(
            shift=self.shift.add(-lost * pull),
            root=self.root.add(product(root, widening - identity)),
        )

    @property
    def has_learned(self) -> bool:
        """Every observation that teaches anything shrinks the root."""
        root = np.asarray(self.root.value)
        return bool((root.diagonal() != 1).any() or np.asarray(self.shift.value).any())

    def as_prior(self) -> Self:
        if checks.is_traced(self) or self.has_learned:
            return self.replace(start=(self.whitened_mean, self.whitened_root))
        return self

    def divergence(self) -> Scalar:
        """KL(posterior || prior)."""
        shift, root = self.whitened_mean, self.whitened_root
        if self.start is not None:
            moved = jnp.column_stack([shift - self.start[0], root])
            relative = jnp.linalg.solve(self.start[1], moved)
            shift, root = relative[:, 0], relative[:, 1:]
        spread = jnp.square(root).sum() - len(root)
        return (spread + jnp.square(shift).sum()) / 2 - jnp.linalg.slogdet(root)[1]


def potter_factors(
    projected: Whitened, surprise: Scalar, noise_std: Scalar
) -> tuple[Scalar, Scalar, Scalar]:
    """What multiplies the gain in the mean's change and in the root's, and the outcome's variance."""
    total = jnp.square(projected).sum() + noise_std**2
    return surprise / total, -1 / (total + noise_std * jnp.sqrt(total)), total


def covariance_root(name: str, cov: Any) -> Any:
    """A basis B with B B' = ``cov``. It refuses a matrix that is asymmetric or indefinite."""
    is_traced = checks.is_traced(cov)
    xp: Any = jnp if is_traced else np
    checks.require(
        f"the diagonal of {name}", xp.diag(cov), lambda x: x >= 0, "must not be negative"
    )
    # Correlations, so that coordinates in very different units are all resolved.
    units = xp.sqrt(xp.where(xp.diag(cov) > 0, xp.diag(cov), 1))
    scales = xp.where(xp.diag(cov) > 0, units, 0)
    correlation = cov / xp.outer(units, units)
    if is_traced:
        return scales[:, None] * _symmetric_root((correlation + correlation.T) / 2)
    if np.count_nonzero(cov) == np.count_nonzero(scales):
        return scales
    symmetric = np.abs(correlation - correlation.T) <= 1e-5
    checks.require(name, cov, lambda _: symmetric, "must equal its transpose")
    values, vectors = np.linalg.eigh((correlation + correlation.T) / 2)
    tolerance = 1e-6 * np.sqrt(len(cov))  # what rounding the entries to float32 can cause
    if values[0] < -tolerance or cov[scales == 0].any():
        raise ValueError(
            f"{name} must be positive semi-definite, but it has the eigenvalue "
            f"{np.linalg.eigvalsh(cov)[0]:.3g}: give a covariance matrix"
        )
    # Eigenvalues that small are rounding, which the most negative one measures.
    kept = values > max(-2 * values[0], len(cov) * np.finfo(float).eps * values[-1])
    return scales[:, None] * vectors[:, kept] * np.sqrt(values[kept])


def _symmetric_root(matrix: Array) -> Array:
    """Its derivative solves a Sylvester equation, and unlike eigh's is finite at equal eigenvalues."""
    fixed = lax.stop_gradient(matrix)
    values, vectors = jnp.linalg.eigh(fixed)
    roots = jnp.sqrt(jnp.maximum(values, 0))
    sums = roots[:, None] + roots[None]
    change = product(vectors.T, product(matrix - fixed, vectors)) / jnp.where(
        sums > 0, sums, jnp.inf
    )
    return product(vectors, product(jnp.diag(roots) + change, vectors.T))


def variance_information(variance: Array, noise_std: Array) -> Array:
    """Lemma 14, given the variance of the observation's mean."""
    return jnp.log1p(variance / noise_std**2) / 2
