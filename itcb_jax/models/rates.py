"""The paper's constants for MDPs: how fast regret may grow with the root of information."""

import math
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from itcb_jax.protocols import Form


class Rates(NamedTuple):
    reward: Array
    """Gamma_R."""
    transition: Array
    """Gamma_P."""
    regret: Array
    """The Gamma of Equation 1."""


def tabular_rates(states: int, actions: int, horizon: int, delta: ArrayLike) -> Rates:
    """Equations 7 and 8."""
    reward = jnp.sqrt(24 * (math.log(8 * states * actions * horizon) - jnp.log(delta)))
    return Rates(reward, horizon * reward, 2 * math.sqrt(horizon) * (1 + horizon) * reward)


def factored_rates(
    reward_factors: int, state_factors: int, largest: int, rows: int, horizon: int, delta: ArrayLike
) -> Rates:
    """Equation 9 and Proposition 13, for m and n factors, sizes up to K, and D rows in all."""
    reward = jnp.sqrt(24 * (math.log(4 * rows * horizon) - jnp.log(delta)))
    transition = 2 * math.sqrt(largest) * reward
    steps = math.sqrt((reward_factors + state_factors) * horizon)
    return Rates(reward, transition, 2 * (reward + reward_factors * horizon * transition) * steps)


def ceiling_name(lemma: int, form: Form) -> str:
    names = {"paper": f"Lemma {lemma}", "sharp": f"Lemma {lemma}, sharpened"}
    return names.get(form, "Conjecture 18, corrected")
