"""Top-two Thompson sampling."""

import jax.numpy as jnp
from jax import Array

from itcb_jax.agents.base import Agent
from itcb_jax.capabilities import CHALLENGERS, JOINT_DRAWS, Capability
from itcb_jax.models.bandit import BanditBelief
from itcb_jax.numerics import checks, random
from itcb_jax.numerics.axes import Arm, Key, Setting
from itcb_jax.numerics.choice import random_argmax
from itcb_jax.numerics.struct import compiled, static

MOST_REDRAWS = 100_000


class TopTwoThompson(Agent[BanditBelief, BanditBelief, Array, Array], kind="top_two_thompson"):
    beta: Setting
    redraws: int = static()

    def needs(self) -> list[Capability]:
        return [JOINT_DRAWS, CHALLENGERS]

    @compiled
    def act(self, key: Key, state: BanditBelief) -> Arm:
        state.check_draws(1 + self.redraws)
        draw_key, leader_key, tie_key, rare_key, coin_key = random.split(key, 5)
        draws = state.sample_means(draw_key, 1 + self.redraws)
        leader = random_argmax(leader_key, draws[:, 0])
        is_upset = draws.max(0) > draws[leader]
        # A rival that only ties, such as a copy of the leader, is no challenger.
        challenger = jnp.where(
            is_upset[1:].any(),
            random_argmax(tie_key, draws[:, 1 + is_upset[1:].argmax()]),
            state.rare_challenger(rare_key, leader),
        )
        return jnp.where(random.uniform(coin_key) < self.beta, leader, challenger)


def top_two_thompson(beta: float = 0.5, redraws: int = 8) -> TopTwoThompson:
    """Draw a leader as Thompson sampling does. Play it, or else the next other arm to win a draw.

    Russo, "Simple Bayesian algorithms for best-arm identification", Operations Research, 2020. The
    rule was checked against the package BestArm.jl, and not the paper. It aims to name the best arm,
    so its regret grows in proportion to the periods: record ``"simple_regret"``.

    The paper draws until the leader loses, which takes exponentially long as the posterior narrows.
    Ours stops after ``redraws``, and then picks a rival in proportion to its chance of beating the
    leader: by a likelihood ratio, for Beta and Student arms. Among correlated arms it plays the
    winner of a draw in which that rival does so. A leader that cannot be beaten is played. It
    recommends the highest posterior mean, where the paper takes the arm most likely to be best.

    Args:
        beta: the chance of playing the leader. At 1 it is Thompson sampling.
        redraws: the most draws in search of a challenger. Time grows in proportion, and the paper's
            rule is the limit of many.
    """
    return TopTwoThompson(
        checks.probability("beta", beta), checks.count("redraws", redraws, 1, MOST_REDRAWS)
    )
