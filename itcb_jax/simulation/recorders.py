"""What a run measures. A quantity that nobody asks for costs nothing."""

from typing import Any, ClassVar, NamedTuple

from jax import Array

from itcb_jax.agents.base import Agent
from itcb_jax.numerics.struct import Struct
from itcb_jax.protocols import UnsupportedError


class Moment(NamedTuple):
    """One seed's run, between two periods."""

    key: Array
    """For the recorder's own draws, which do not disturb the run."""
    period: Array
    """The number of periods completed."""
    periods: Array
    environment: Any
    optimal_value: Array
    belief: Any
    """The exact posterior from the agent's prior, whether or not the agent uses it."""
    agent: Agent
    state: Any


Measurement = Array | dict[str, Array]


class Recorder(Struct):
    """A quantity that is summed over periods."""

    reads_belief: ClassVar[bool] = True
    """If no recorder reads ``moment.belief``, the loop does not keep one for it."""

    def measure(self, moment: Moment, action: Any, outcome: Any) -> Measurement:
        """One period's number, or a dict of them. ``moment`` is from just before the action."""
        raise UnsupportedError(
            f"{type(self).__name__} must define measure(moment, action, outcome)"
        )


class Snapshot(Struct):
    """A quantity that is computed at the recorded periods only, and not summed."""

    reads_belief: ClassVar[bool] = True

    def measure(self, moment: Moment) -> Measurement:
        """A number, or a dict of them. ``moment`` is from just after the recorded period."""
        raise UnsupportedError(f"{type(self).__name__} must define measure(moment)")


class Regret(Recorder):
    """The best action's exact value less the chosen action's."""

    reads_belief: ClassVar[bool] = False

    def measure(self, moment: Moment, action: Any, outcome: Any) -> Array:
        return moment.optimal_value - moment.environment.value(action)


class Information(Recorder):
    """The path sum, in nats. Its mean is I(theta; history) when the world is the prior."""

    def measure(self, moment: Moment, action: Any, outcome: Any) -> Array:
        return moment.belief.information(action, outcome)


class Reward(Recorder):
    """The reward that was paid."""

    reads_belief: ClassVar[bool] = False

    def measure(self, moment: Moment, action: Any, outcome: Any) -> Array:
        return moment.environment.reward(outcome)


class Divergence(Snapshot):
    """KL(posterior || prior), in nats: a noisier estimate of the information."""

    def measure(self, moment: Moment) -> Array:
        return moment.belief.divergence()
