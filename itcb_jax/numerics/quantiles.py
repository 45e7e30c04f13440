"""Float32 quantile functions as fitted polynomials, with no loop or branch."""

import jax.numpy as jnp
from jax import Array

from itcb_jax.numerics import coefficients
from itcb_jax.numerics.barrier import materialise_on_cpu
from itcb_jax.numerics.elementary import logarithm, polynomial, shallow_polynomial


def _score(uniform: Array) -> Array:
    centred = 2 * uniform - 1
    size = jnp.sqrt(-logarithm(2 * uniform * (1 - centred), -centred * centred))
    return jnp.where(centred < 0, -size, size)


def normal_quantile(uniform: Array) -> Array:
    """To float32's precision."""
    score = _score(uniform)
    # A core overlaps the iterations of two short loops, but not those of one long loop.
    if score.size > 1:
        score = materialise_on_cpu(score)
    return score * polynomial(coefficients.NORMAL, jnp.abs(score))


def gamma_log_ratio(uniform: Array, shape: Array) -> Array:
    """log(x / shape), where x is the ``uniform`` quantile of Gamma(shape), for shape >= 1."""
    # `rsqrt` would slow a CPU's run by up to a fifth.
    spread = jnp.sqrt(1 / shape)
    rows = [shallow_polynomial(row, spread) for row in coefficients.GAMMA]
    return shallow_polynomial(rows, _score(uniform)) * spread
