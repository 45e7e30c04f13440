"""Random draws for your own agents and models: several times faster than ``jax.random``'s.

They take and return JAX's keys, and follow ``jax_enable_x64``.
"""

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from itcb_jax.numerics import checks, gamma
from itcb_jax.numerics.random import fold_in, integers, normal, split, uniform

__all__ = ["beta", "dirichlet", "fold_in", "integers", "log_gamma", "normal", "split", "uniform"]

_log_gamma = jax.jit(gamma.log_gamma)


def log_gamma(key: Array, shape: ArrayLike) -> Array:
    """The logarithm of a Gamma draw for each entry of ``shape``. Small shapes' draws underflow."""
    return _log_gamma(key, checks.floats(checks.nonnegative("shape", shape, None)))


def dirichlet(key: Array, alpha: ArrayLike) -> Array:
    """A Dirichlet draw for each row of ``alpha``, exactly zero where ``alpha`` is.

    >>> dirichlet(jax.random.key(0), [0, 3]).tolist()
    [0.0, 1.0]
    """
    columns = jnp.moveaxis(checks.floats(checks.concentrations("alpha", alpha)), -1, 0)
    return jnp.moveaxis(gamma.dirichlet(key, columns), 0, -1)


def beta(key: Array, a: ArrayLike, b: ArrayLike) -> Array:
    """A Beta draw for each entry of ``a`` and ``b``, which broadcast together."""
    shapes = (checks.floats(checks.positive(name, x, None)) for name, x in (("a", a), ("b", b)))
    return gamma.dirichlet(key, jnp.stack(jnp.broadcast_arrays(*shapes)))[0]
