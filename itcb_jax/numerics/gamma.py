"""Gamma, Beta and Dirichlet draws.

Every draw uses Gamma(alpha) = Gamma(alpha + 1) U^(1/alpha), and stays in logarithms until it is
normalised, because U^(1/alpha) underflows for small alpha. In float32, Gamma(alpha + 1) comes from
a fitted quantile function, with no loop; in float64, from Marsaglia and Tsang's exact method.
"""

import jax.numpy as jnp
from jax import Array, lax

from itcb_jax.numerics import random
from itcb_jax.numerics.barrier import materialise
from itcb_jax.numerics.elementary import logarithm
from itcb_jax.numerics.fold import fold
from itcb_jax.numerics.quantiles import gamma_log_ratio

# Rejection repeats until the last entry is accepted. With queues this long, the rounds that only a
# few entries need are that many times smaller.
_QUEUE = 8


def _proposal(key: Array, mode: Array) -> tuple[Array, Array]:
    """log(x / mode) for Marsaglia and Tsang's (2000) proposal x, and whether it is accepted."""
    normal_key, uniform_key = random.split(key)
    normal = random.normal(normal_key, mode.shape, mode.dtype)
    step = normal * lax.rsqrt(9 * mode)
    log_cube = materialise(3 * logarithm(1 + step, step))
    log_odds = normal**2 / 2 + mode * (log_cube - step * (3 + step * (3 + step)))
    log_uniform = logarithm(random.uniform(uniform_key, mode.shape, mode.dtype))
    return log_cube, materialise(~((step <= -1) | (log_uniform >= log_odds)))


def _rejection_log_ratio(key: Array, shape: Array) -> Array:
    """log(x / shape) for x ~ Gamma(shape), shape >= 1. Each round serves the head of every queue."""
    mode = shape - 1 / 3
    length = min(_QUEUE, max(mode.size, 1))
    queues = jnp.concatenate([mode.ravel(), jnp.ones(-mode.size % length, mode.dtype)]).reshape(
        length, -1
    )
    place = lax.broadcasted_iota(jnp.int32, queues.shape, 0)

    def serve(carry: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        attempt, head, drawn = carry
        is_head = place == head[None]
        modes = materialise(fold(jnp.maximum, jnp.where(is_head, queues, 2 / 3)))
        log_cube, accepted = _proposal(random.fold_in(key, attempt), modes)
        return (
            attempt + 1,
            head + accepted.astype(jnp.int32),
            jnp.where(is_head, log_cube[None], drawn),
        )

    start = jnp.uint32(0), jnp.zeros(queues.shape[1], jnp.int32), jnp.zeros_like(queues)
    drawn = lax.while_loop(lambda carry: jnp.any(carry[1] < length), serve, start)[2]
    return drawn.ravel()[: mode.size].reshape(mode.shape) + logarithm(mode / shape)


def _log_ratio(key: Array, alpha: Array) -> Array:
    """log(x / (alpha + 1)) for x ~ Gamma(alpha). It is near 0, so precise, when alpha is large."""
    if alpha.dtype == jnp.float32:
        first, second = map(random.unit_interval, random.words(key, alpha.shape))
        return materialise(gamma_log_ratio(first, alpha + 1) + logarithm(second) / alpha)
    first_key, second_key = random.split(key)
    second = random.uniform(second_key, alpha.shape, alpha.dtype)
    return materialise(_rejection_log_ratio(first_key, alpha + 1) + logarithm(second) / alpha)


def log_gamma(key: Array, alpha: Array) -> Array:
    """The logarithm of a Gamma(alpha) draw for each entry; minus infinity where alpha is 0."""
    return _log_ratio(key, alpha) + jnp.log1p(alpha)


def dirichlet(key: Array, alpha: Array) -> Array:
    """Dirichlet draws over the leading axis, exactly zero where alpha is zero."""
    log_ratio = _log_ratio(key, alpha)
    weights = materialise((alpha + 1) * jnp.exp(log_ratio - log_ratio.max(0, keepdims=True)))
    return materialise(weights / weights.sum(0, keepdims=True))
