"""Recorders that average over posterior draws, in place of the one true environment."""

from typing import Any, ClassVar

from jax import Array

from itcb_jax.capabilities import EXACT_DRAWS, JOINT_DRAWS, STEADY_TRUTH, Capability
from itcb_jax.numerics import checks
from itcb_jax.numerics.overrides import overrides
from itcb_jax.numerics.struct import static
from itcb_jax.protocols import Belief, Environment, UnsupportedError
from itcb_jax.protocols.contexts import has_new_contexts
from itcb_jax.simulation.recorders import Moment, Recorder, Snapshot

MOST_DRAWS = 10**7
_FEWEST_BY_DEFAULT = 255
_DRAWS_AN_ARM = 8


def _is_constant(environment: Environment, key: Array, recorder: str) -> bool:
    """Whether it never changes. A change must show as a context, or no draw is known to follow it."""
    if not overrides(environment, Environment, "react") and environment.advance(key) is None:
        return True
    if not has_new_contexts(environment, key):
        raise UnsupportedError(
            f"the recorder {recorder} needs posterior draws of the present environment, but "
            f"{type(environment).__name__} changes without showing a new context: leave it out"
        )
    return False


class AdjustedRegret(Recorder, kind="adjusted_regret"):
    """The chosen action's regret in a fresh posterior draw. Its mean is the Bayesian regret.

    It says nothing of one run. ``analysis.bayesian_regret`` takes most of its variance away.
    """

    needs_prior_as_world: ClassVar[bool] = True

    def needs(self) -> list[Capability]:
        return [EXACT_DRAWS, STEADY_TRUTH]

    def measure(self, moment: Moment, action: Any, outcome: Any) -> Array:
        _is_constant(moment.environment, moment.key, "adjusted_regret")
        drawn = moment.belief.sample(moment.key)
        return drawn.optimal_value() - drawn.value(action)


class BestActionInformation(Recorder, kind="best_action_information"):
    """The fall in the entropy of a bandit's best action, in nats. Its mean is I(A*; history).

    That is the sum over periods of the information that each outcome gives about the best action.
    One seed's value may fall, or be negative.

    Args:
        draws: the posterior draws behind each entropy, whose bias is at most
            (0.141 arms + 0.5) / (draws - 1). The default is 8 arms - 1, and at least 255.
    """

    draws: int | None = static(default=None)

    needs_prior_as_world: ClassVar[bool] = True

    def __post_init__(self) -> None:
        if self.draws is not None:
            object.__setattr__(self, "draws", checks.count("draws", self.draws, 2, MOST_DRAWS))

    def needs(self) -> list[Capability]:
        return [JOINT_DRAWS, EXACT_DRAWS, STEADY_TRUTH]

    def measure(self, moment: Moment, action: Any, outcome: Any) -> Array:
        return self.fall(moment.key, moment.belief, moment.belief.update(action, outcome))

    def shortcut(self, prior: Belief, environment: Environment, key: Array) -> Snapshot | None:
        if not _is_constant(environment, key, "best_action_information"):
            return None
        return _WholeFall(self, prior.with_context(environment.context()))

    def fall(self, key: Array, before: Any, after: Any) -> Array:
        """Both entropies come from one key, so that most of their errors cancel."""
        # With an odd number no estimate is negative, so no fall exceeds the first entropy.
        draws = self.draws or max(_FEWEST_BY_DEFAULT, _DRAWS_AN_ARM * before.arms - 1)
        return before.best_action_entropy(key, draws) - after.best_action_entropy(key, draws)


class _WholeFall(Snapshot):
    """If the best action stays the same, the periods' falls add up to that from the prior."""

    recorder: BestActionInformation
    prior: Belief

    def measure(self, moment: Moment) -> Array:
        return self.recorder.fall(moment.key, self.prior, moment.belief)
