"""What the agents that price a pull by the periods that remain share."""

from jax import Array
from jax.typing import ArrayLike

from itcb_jax.agents.base import Agent
from itcb_jax.agents.timed import Countdown
from itcb_jax.models.bandit import BanditBelief
from itcb_jax.numerics import checks
from itcb_jax.numerics.axes import Arm, Key, PerArm, Setting
from itcb_jax.numerics.entries import highest
from itcb_jax.numerics.struct import compiled
from itcb_jax.protocols import Belief


class Lookahead(Agent[BanditBelief, Countdown, Array, Array]):
    """Choose the highest posterior mean plus bonus. From the last planned period on, that is 0."""

    scale: Setting

    def init(self, key: Key, prior: BanditBelief, periods: ArrayLike) -> Countdown:
        self.check_prior(prior)
        return Countdown.starting_from(prior, checks.positive("periods", periods))

    def bonuses(self, state: Countdown) -> PerArm:
        raise NotImplementedError

    def scores(self, state: Countdown) -> PerArm:
        """Each arm's index."""
        belief: BanditBelief = state.belief
        return belief.action_means() + self.scale * self.bonuses(state)

    @compiled
    def act(self, key: Key, state: Countdown) -> Arm:
        return highest(key, self.scores(state))

    def posterior(self, state: Countdown) -> Belief:
        belief: Belief = state.belief
        return belief
