"""A Gaussian that is observed along far fewer directions than it has."""

import dataclasses
from typing import Self

import numpy as np
from jax import Array

from itcb_jax.conjugate.gaussian import Gaussian, product
from itcb_jax.numerics import checks
from itcb_jax.numerics.axes import (
    Basis,
    Features,
    PerVector,
    Vector,
    Vectors,
    Whitened,
    WhitenedVectors,
)


class SpannedGaussian(Gaussian):
    """``shift`` and ``root`` describe only ``span' w``. The rest of w stays standard normal.

    ``update`` and ``variance`` take only the features that it was made with, or their combinations.
    """

    # Its last digits vary between machines, so it must not tell two experiments apart.
    span: Array = dataclasses.field(metadata={"derived": True})
    """[rank, features]: orthonormal columns that span the whitened features, and then any zeros."""

    @classmethod
    def seen_through(cls, mean: Vector, basis: Basis, features: Features) -> Self:
        rows = np.asarray(features, float)
        root = np.asarray(basis, float)
        whitened = rows * root if root.ndim == 1 else rows @ root
        # A coordinate that no feature reads stays exactly out of the span.
        is_read = whitened.any(0)
        span = np.zeros(whitened.T.shape)
        columns = np.linalg.qr(whitened[:, is_read].T)[0]
        span[is_read, : columns.shape[1]] = columns
        within = Gaussian.from_prior(mean, span).replace(basis=checks.floats(basis))
        return cls(**vars(within), span=checks.floats(span))

    def lift(self, whitened: Whitened) -> Vector:
        return super().lift(product(self.span, whitened))

    def _whiten(self, features: Vectors) -> WhitenedVectors:
        return product(super()._whiten(features), self.span)

    def project(self, features: Vectors) -> WhitenedVectors:
        whitened = super()._whiten(features)
        seen = product(whitened, self.span)
        return whitened + product(product(seen, self.root.value) - seen, self.span.T)

    def variance(self, features: Vectors) -> PerVector:
        # Within the span nothing cancels, so small variances keep their precision.
        return (super().project(features) ** 2).sum(-1)

    def from_noise(self, noise: Whitened) -> Vector:
        seen = product(noise, self.span)
        change = self.shift.value + product(self.root.value, seen) - seen
        return self.origin + super().lift(noise + product(self.span, change))
