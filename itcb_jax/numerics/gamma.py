"""Gamma, Beta and Dirichlet draws.

Every draw uses Gamma(alpha) = Gamma(alpha + 1) U^(1/alpha), and stays in logarithms until it is
normalised, because U^(1/alpha) underflows for small alpha. In float32, Gamma(alpha + 1) comes from
a fitted quantile function, with no loop; in float64, from Marsaglia and Tsang's exact method.
"""

import math

import jax
import jax.numpy as jnp
from jax import Array, lax

from itcb_jax.numerics import random
from itcb_jax.numerics.barrier import computed_once, materialise, materialise_on_cpu
from itcb_jax.numerics.elementary import decay, logarithm, sine
from itcb_jax.numerics.fold import fold
from itcb_jax.numerics.quantiles import gamma_log_ratio

GAMMA_REVISION = 2
"""Of the draws in float64."""

_REJECTED = jnp.inf
# Rejected entries wait in queues, as the bits of a word, so later rounds are this many times smaller.
_QUEUE = 32


def _unit(alpha: Array) -> Array:
    """What a draw is measured against. In float64, it is Marsaglia and Tsang's d."""
    return alpha + (1 if alpha.dtype == jnp.float32 else 2 / 3)


def _paired_normals(first: Array, second: Array) -> Array:
    """Both of Box and Muller's coordinates, which takes half the work of ``random.normal``."""
    radius = materialise(jnp.sqrt(-2 * logarithm(first)))
    turn = 2 * second - 1
    across = 0.5 - jnp.abs(turn)
    is_second = lax.broadcasted_iota(jnp.int32, (2, len(turn)), 0) == 1
    angle = jnp.where(is_second, jnp.copysign(0.5 - jnp.abs(across), turn)[None], across[None])
    return materialise(radius[None] * sine(math.pi * angle)).ravel()


@computed_once
def _proposal(key: Array, alpha: Array) -> Array:
    """Marsaglia and Tsang's (2000) proposal, as :func:`_log_ratio`, unless it is rejected."""
    half = -(-len(alpha) // 2)
    # Each call for random words takes long to compile, so one serves all three purposes.
    uniforms = random.uniform(key, (2 * half + len(alpha),), alpha.dtype)
    normal = _paired_normals(uniforms[:half], uniforms[half : 2 * half])[: len(alpha)]
    # XLA would divide by a root with `rsqrt`, which it does not vectorise in float64.
    step = materialise(normal * jnp.sqrt(1 / 9 / _unit(alpha)))
    log_root = logarithm(1 + step, step)
    log_odds = 3 * _unit(alpha) * (log_root - step * (1 - step * (1 / 2 - step / 3)))
    # An accepted uniform over its odds is uniform and independent of the proposal, so it serves as U.
    log_uniform = logarithm(uniforms[2 * half :]) - log_odds
    is_rejected = (step <= -1) | (log_uniform >= 0)
    # XLA divides by a shared alpha in this way, at some widths. Minus zero must not give +inf.
    drawn = 3 * (log_root + log_uniform * (1 / 3 / jnp.abs(alpha)))
    return jnp.where(is_rejected, _REJECTED, drawn)


@jax.jit
def by_rejection(key: Array, alpha: Array) -> Array:
    """:func:`_log_ratio` in float64. Stores look for its name in a trace.

    Under 5% of the first proposals are rejected. Each later round serves the head of every queue.
    """
    alphas = materialise(alpha).ravel()
    first = _proposal(random.fold_in(key, 0), alphas)
    count = -(-alpha.size // _QUEUE)
    is_waiting = jnp.pad(first == _REJECTED, (0, count * _QUEUE - alpha.size)).reshape(-1, count)
    bits = jnp.uint32(1) << lax.broadcasted_iota(jnp.uint32, is_waiting.shape, 0)

    def serve(carry: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        attempt, queues, drawn = carry
        head = queues & -queues
        # An empty queue points past the end.
        place = lax.population_count(head - 1).astype(jnp.int32)
        index = materialise(place * count + lax.iota(jnp.int32, count))
        waiting = materialise(alphas.at[index].get(mode="clip"))
        again = _proposal(random.fold_in(key, attempt), waiting)
        queues = jnp.where(again == _REJECTED, queues, queues - head)
        drawn = drawn.at[index].set(again, mode="drop", wrap_negative_indices=False)
        return attempt + 1, queues, drawn

    start = jnp.uint32(1), fold(jnp.bitwise_or, jnp.where(is_waiting, bits, 0)), first
    drawn = lax.while_loop(lambda carry: jnp.any(carry[1] > 0), serve, start)[2]
    return drawn.reshape(alpha.shape)


def _log_ratio(key: Array, alpha: Array) -> Array:
    """log(x / unit) for x ~ Gamma(alpha). It is near 0, so precise, when alpha is large."""
    if alpha.dtype == jnp.float32:
        flat = alpha.ravel()  # Each row would end in a scalar loop.
        first, second = map(random.unit_interval, random.words(key, flat.shape))
        # The order is measured: the other one keeps the core waiting a tenth longer.
        drawn = logarithm(second) / flat + gamma_log_ratio(first, flat + 1)
        return materialise(drawn).reshape(alpha.shape)
    return by_rejection(key, alpha) if alpha.size else alpha


def log_gamma(key: Array, alpha: Array) -> Array:
    """The logarithm of a Gamma(alpha) draw for each entry; minus infinity where alpha is 0."""
    is_single = alpha.dtype == jnp.float32
    return _log_ratio(key, alpha) + (jnp.log1p(alpha) if is_single else jnp.log(_unit(alpha)))


@jax.jit
def dirichlet(key: Array, alpha: Array) -> Array:
    """Dirichlet draws over the leading axis, exactly zero where alpha is zero."""
    log_ratio = _log_ratio(key, alpha)
    shares = decay(log_ratio - log_ratio.max(0, keepdims=True))
    weights = materialise_on_cpu(_unit(alpha) * shares)
    return materialise_on_cpu(weights / weights.sum(0, keepdims=True))
