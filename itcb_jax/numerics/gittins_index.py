"""Finite-horizon Gittins indices, from two small networks that were fitted to backward induction.

A table would need three axes for Beta arms, and exact rows take time that grows as periods^3.
scripts/fit_gittins.py computes the indices, and fits their logarithms against those of their
arguments. There they are nearly straight wherever one scale dominates, as the networks' units are.
"""

from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
from jax import Array

from itcb_jax.numerics import gittins_weights
from itcb_jax.numerics.barrier import materialise
from itcb_jax.numerics.elementary import logarithm

Layers = Sequence[Sequence[Sequence[Any]]]
"""[layer][unit]: a bias, and a weight for each input. The last unit reads every earlier one."""

_LARGEST = 1e15
# A knot is a whole number of periods with this many significant binary digits.
_KNOT_DIGITS = 4


def network(layers: Layers, inputs: list[Array]) -> Array:
    """Each hidden unit is the hyperbola sqrt(1 + x^2), which rounds off a corner."""

    def summed(weights: Sequence[Any], values: list[Array]) -> Array:
        total: Array = sum((x * w for w, x in zip(weights[1:], values, strict=True)), weights[0])
        return total

    seen = values = materialise(inputs)
    for layer in layers[:-1]:
        values = [jnp.sqrt(1 + summed(unit, values) ** 2) for unit in layer]
        seen = seen + values
    return materialise(summed(layers[-1][0], seen))


def knot_and_gap(later: Array) -> tuple[Array, Array]:
    """The last knot up to ``later``, and the way to the next. Between them a bonus is nearly straight."""
    gap = jnp.ldexp(jnp.ones_like(later), jnp.maximum(jnp.frexp(later)[1] - _KNOT_DIGITS, 0))
    return materialise((jnp.floor(later / gap) * gap, gap))


def beta_inputs(a: Array, b: Array, later: Array) -> list[Array]:
    # A concentration far below 1 / later no longer changes the gain.
    sizes = (jnp.minimum(x + 0.01 / later, _LARGEST) for x in (a, b, a + b + 1))
    return [*map(logarithm, sizes), logarithm(later)]


def normal_inputs(mass: Array, later: Array) -> list[Array]:
    return [logarithm(jnp.minimum(mass + 0.01, _LARGEST)), logarithm(later)]


def beta_bonus(a: Array, b: Array, later: Array) -> Array:
    """The index of a Beta(a, b) arm less its mean, with ``later`` periods after this one."""
    # The index's odds are 1 + gain times the mean's. Seeing the chance itself would gain `later`.
    share = network(gittins_weights.BETA, beta_inputs(a, b, jnp.maximum(later, 1)))
    gain = later * jnp.exp(jnp.minimum(share, 0))
    return b / (a + b) * (a * gain / (a + b + a * gain))


def normal_bonus(mass: Array, later: Array) -> Array:
    """The same in standard deviations, for a normal arm whose noise has ``mass`` times its variance."""
    log_bonus = network(gittins_weights.NORMAL, normal_inputs(mass, jnp.maximum(later, 1)))
    return jnp.where(later > 0, jnp.exp(log_bonus), 0)
