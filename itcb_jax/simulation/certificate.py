"""A bound on any agent's Bayesian regret, from the data alone."""

from typing import Any, ClassVar

from jax import Array

from itcb_jax.capabilities import EXACT_DRAWS, FINITE_VARIANCE, VALUE_CEILING, Capability
from itcb_jax.simulation.recorders import Moment, Recorder


class Certificate(Recorder, kind="certificate"):
    """A ceiling on the optimal value's posterior mean, less the reward that was to be expected.

    Its mean over the prior's worlds is at least the Bayesian regret. It says nothing of one run.
    """

    needs_prior_as_world: ClassVar[bool] = True

    def needs(self) -> list[Capability]:
        return [EXACT_DRAWS, VALUE_CEILING, FINITE_VARIANCE]

    def measure(self, moment: Moment, action: Any, outcome: Any) -> Array:
        belief = moment.belief
        return belief.optimal_value_ceiling() - belief.expected_reward(action, outcome)
