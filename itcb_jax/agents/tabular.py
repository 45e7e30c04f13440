"""What the agents for MDPs that need a range of rewards share."""

import jax
from jax import Array
from jax.typing import ArrayLike

from itcb_jax.agents.base import Agent
from itcb_jax.capabilities import TABULAR_RANGE, Capability
from itcb_jax.conjugate.tally import RANGE_DEVIATIONS
from itcb_jax.models.mdp.history import EpisodeHistory
from itcb_jax.models.mdp.policies import Trajectory
from itcb_jax.models.mdp.posterior import MDPPosterior


class TabularFrequentist[State](Agent[MDPPosterior, State, Array, Trajectory]):
    """It takes only the sizes and a range of rewards from the prior."""

    def needs(self) -> list[Capability]:
        return [TABULAR_RANGE]

    def empty_history(self, prior: MDPPosterior, periods: ArrayLike) -> EpisodeHistory:
        self.check_prior(prior)
        return prior.with_room(periods).empty_history()

    def caveats(self, prior: MDPPosterior) -> list[str]:
        return range_caveats(prior) if TABULAR_RANGE.is_offered_by(prior) else []


def range_caveats(prior: MDPPosterior) -> list[str]:
    """For an agent that reads the prior's ``reward_range``."""
    if jax.eval_shape(lambda: prior.reward_range()).is_bounded:
        return []
    return [
        "Its bound needs bounded rewards, but these are Gaussian: it takes their means to lie "
        f"within {RANGE_DEVIATIONS} standard deviations of the prior's, or as far into its tails "
        "if the noise is unknown"
    ]
