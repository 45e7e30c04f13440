"""Each model's terms in Equation 1: E[regret] <= Gamma sqrt(information) + epsilon."""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from itcb_jax.conjugate.reward_beliefs import BetaTable
from itcb_jax.models.bernoulli.bandit import BernoulliBandit
from itcb_jax.models.linear.belief import LinearBandit
from itcb_jax.models.linear.confidence import linear_rate
from itcb_jax.models.mdp.belief import MDP
from itcb_jax.models.mdp.confidence import mdp_rates
from itcb_jax.models.mdp.environment import Trajectory
from itcb_jax.models.rates import tabular_rates
from itcb_jax.protocols import Belief, UnsupportedError


class Terms(NamedTuple):
    rate: Array
    """The paper's Gamma."""
    coefficient: Array
    """What multiplies the root of the information: Gamma, K Gamma, or half of Gamma."""
    failure: Array
    """The part of epsilon that pays for the confidence set's failures."""


def linear_terms(belief: LinearBandit, max_variance: ArrayLike, delta: Array) -> Terms:
    """Lemmas 4 and 5. Unclipped rewards have no range, so a Gaussian tail pays for failures."""
    rate = linear_rate(max_variance, belief.noise_std, belief.arms, delta)
    if belief.clip is None:
        return Terms(rate, rate / 2, 0.1 * delta * jnp.sqrt(max_variance))
    return Terms(rate, rate, delta * (belief.clip[1] - belief.clip[0]))


def reward_unit(belief: MDP) -> float:
    """The range of one reward factor. Gaussian rewards have none, and get the paper's 1."""
    return belief.rewards.scale if isinstance(belief.rewards, BetaTable) else 1.0


def episode_range(belief: MDP) -> float:
    return reward_unit(belief) * len(belief.layout.reward_scopes) * belief.layout.horizon


def period_terms(belief: Belief, delta: Array) -> Terms:
    """The terms for the next period. A user's model gives them through its confidence set."""
    if isinstance(belief, LinearBandit):
        return linear_terms(belief, belief.action_variances().max(), delta)
    if isinstance(belief, BernoulliBandit):
        # Lemma 10's half-width is Gamma_R sqrt(I), so Lemma 3 applies with twice that.
        rate = 2 * tabular_rates(1, belief.arms, 1, delta).reward
        return Terms(rate, rate, delta)
    if isinstance(belief, MDP):
        rate = reward_unit(belief) * mdp_rates(belief, delta).regret
        return Terms(rate, rate, delta * episode_range(belief))
    terms = getattr(belief.confidence_set(delta), "terms", None)
    if not isinstance(terms, Terms):
        raise UnsupportedError(
            f"{type(belief).__name__} has no Gamma: let its confidence_set() return "
            "itcb.theory.reward_confidence_set(...) or outcome_confidence_set(...)"
        )
    return terms


def cold_visits(belief: MDP, trajectory: Trajectory) -> tuple[Array, Array]:
    """Whether each [step, factor] met a reward row, and a transition row, that was cold."""
    visits, horizon = belief.visits(trajectory), belief.layout.horizon
    transitions = belief.transitions.is_cold(horizon)[visits.transition_rows]
    if isinstance(belief.rewards, BetaTable):
        return belief.rewards.table.is_cold(horizon)[visits.reward_rows], transitions
    return jnp.zeros(visits.reward_rows.shape, bool), transitions


def cold_cost(belief: MDP, rewards: Any, transitions: Any) -> Any:
    """The part of epsilon that pays for these numbers of visits to cold rows."""
    if belief.factored:
        unsure = 2 * episode_range(belief) * transitions.sum(dtype=float)
        return reward_unit(belief) * rewards.sum(dtype=float) + unsure
    return episode_range(belief) * jnp.maximum(rewards, transitions).sum(dtype=float)
