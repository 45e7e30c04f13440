"""Agents that act on a point estimate, and explore by chance or not at all."""

from typing import Any, Literal

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from itcb_jax.agents.base import Agent, require_model
from itcb_jax.agents.empirical import EmpiricalBandit, EmpiricalMDP
from itcb_jax.models.bandit import BanditBelief
from itcb_jax.models.mdp.belief import MDP
from itcb_jax.numerics import checks, random
from itcb_jax.numerics.struct import compiled
from itcb_jax.protocols import Belief

Estimate = Literal["posterior", "empirical"]


class Greedy(Agent, kind="greedy"):
    estimate: Estimate

    def init(self, key: Array, prior: Belief, periods: ArrayLike) -> Any:
        if self.estimate == "posterior":
            return prior
        if isinstance(prior, MDP):
            return EmpiricalMDP.empty(prior)
        require_model(
            "estimate='empirical'",
            prior,
            isinstance(prior, BanditBelief) and not getattr(prior, "contextual", False),
            "an MDP, or a bandit whose actions stay the same. Use estimate='posterior'",
        )
        return EmpiricalBandit.empty(prior)  # type: ignore[arg-type]

    @compiled
    def act(self, key: Array, state: Any) -> Any:
        estimate = state.mean_environment() if self.estimate == "posterior" else state
        return estimate.best_action(key)

    def posterior(self, state: Any) -> Belief | None:
        return state if self.estimate == "posterior" else None


class EpsilonGreedy(Greedy, kind="epsilon_greedy"):
    epsilon: Any

    @compiled
    def act(self, key: Array, state: Any) -> Any:
        greedy_key, coin_key, random_key = random.split(key, 3)
        model = state if self.estimate == "posterior" else state.belief
        best, other = super().act(greedy_key, state), model.random_action(random_key)
        # An episode reads one entry of the policy at each step, so each step has its own coin.
        explores = (
            random.uniform(coin_key, best.shape if isinstance(model, MDP) else ()) < self.epsilon
        )
        return jax.tree.map(lambda *pair: jnp.where(explores, *pair), other, best)


def _checked(estimate: Estimate) -> Any:
    return checks.one_of("estimate", estimate, "posterior", "empirical")


def greedy(estimate: Estimate = "posterior") -> Greedy:
    """Act as if an estimate of the environment were true, and never explore on purpose.

    Args:
        estimate: ``"posterior"`` is the posterior mean. ``"empirical"`` ignores the prior, and uses
            each action's, or each state-action pair's, sample means. One never tried is worth 0.
    """
    return Greedy(_checked(estimate))


def epsilon_greedy(epsilon: float = 0.1, estimate: Estimate = "posterior") -> EpsilonGreedy:
    """:func:`greedy`, but for a uniformly random action with probability ``epsilon``.

    Sutton and Barto, Reinforcement Learning: An Introduction, 2018, chapter 2.

    Args:
        epsilon: the chance of a random action. On MDPs it applies to each step.
        estimate: as for :func:`greedy`.
    """
    return EpsilonGreedy(_checked(estimate), checks.probability("epsilon", epsilon))
