"""Chooses how to store a Gaussian. Every form gives the same draws, up to rounding."""

from itcb_jax.conjugate.deferred_gaussian import DeferredGaussian
from itcb_jax.conjugate.gaussian import Gaussian
from itcb_jax.conjugate.spanned_gaussian import SpannedGaussian
from itcb_jax.numerics import checks
from itcb_jax.numerics.axes import Basis, Features, Vector

_SPANNED_RANK = 24
# From here the root outgrows a core's own cache.
_DEFERRED_RANK = 384


def gaussian_prior(mean: Vector, basis: Basis, features: Features | None = None) -> Gaussian:
    """N(mean, basis basis'). ``features``, if given, are all that it will ever be observed by."""
    rank = basis.shape[-1]
    is_known = not checks.is_traced(basis, features)
    if features is not None and is_known and rank >= max(_SPANNED_RANK, 2 * len(features)):
        return SpannedGaussian.seen_through(mean, basis, features)
    return (DeferredGaussian if rank >= _DEFERRED_RANK else Gaussian).from_prior(mean, basis)
