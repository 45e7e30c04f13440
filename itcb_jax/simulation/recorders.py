"""What a run measures. A quantity that nobody asks for costs nothing."""

from typing import Any, ClassVar, NamedTuple

import jax.numpy as jnp
from jax import Array

from itcb_jax.agents.base import Agent
from itcb_jax.capabilities import EXACT_DIVERGENCE, EXACT_INFORMATION, Capability
from itcb_jax.numerics.struct import Struct, is_built_in
from itcb_jax.protocols import Belief, Environment, UnsupportedError

_ROUNDING_NATS = 1e-3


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
    """The posterior from the run's prior, whether or not the agent uses it. See its ``is_exact``."""
    agent: Agent
    state: Any


Measurement = Array | dict[str, Array]
"""A dict's parts are named RECORDER_PART. The part "" takes the recorder's own name."""


class Quantity(Struct):
    """What recorders and snapshots share."""

    reads_belief: ClassVar[bool] = True
    """If no recorder reads ``moment.belief``, the loop does not keep one for it."""

    needs_prior_as_world: ClassVar[bool] = False
    """Whether its mean is right only when the environments are drawn from the prior."""

    def needs(self) -> list[Capability]:
        """What a model must offer for this to be measured."""
        return []

    def check_prior(self, prior: Belief) -> None:
        """Raise a ValueError if it would measure the wrong thing under this prior."""


class Recorder(Quantity):
    """A quantity that is summed over periods."""

    def measure(self, moment: Moment, action: Any, outcome: Any) -> Measurement:
        """One period's number, or a dict of them. ``moment`` is from just before the action."""
        raise UnsupportedError(
            f"{type(self).__name__} must define measure(moment, action, outcome)"
        )

    def shortcut(self, prior: Belief, environment: Environment, key: Array) -> "Snapshot | None":
        """A snapshot to take in its place, if one gives the sum without measuring every period."""
        return None


class Snapshot(Quantity):
    """A quantity that is computed at the recorded periods only, and not summed."""

    def measure(self, moment: Moment) -> Measurement:
        """A number, or a dict of them. ``moment`` is from just after the recorded period."""
        raise UnsupportedError(f"{type(self).__name__} must define measure(moment)")


def measured(
    recorders: dict[str, Recorder | Snapshot], kind: type, moment: Moment, *seen: Any
) -> dict[str, Array]:
    """One number for each quantity of the recorders that are of this kind."""
    values: dict[str, Array] = {}
    for name, recorder in recorders.items():
        found: Any = recorder.measure(moment, *seen) if isinstance(recorder, kind) else {}
        for part, value in (found if isinstance(found, dict) else {"": found}).items():
            label = name if part == "" else f"{name}_{part}"
            if jnp.shape(value):
                raise ValueError(
                    f"the recorder {label!r} must measure one number, not {jnp.shape(value)}"
                )
            values = joined(values, {label: jnp.asarray(value, float)})
    return values


def joined(left: dict[str, Array], right: dict[str, Array]) -> dict[str, Array]:
    if clash := left.keys() & right.keys():
        raise ValueError(
            f"record: two quantities are named {min(clash)!r}, since the parts of a recorder's dict "
            "are named RECORDER_PART: rename one of them"
        )
    return left | right


class Regret(Recorder, kind="regret"):
    """The best action's exact value less the chosen action's."""

    reads_belief: ClassVar[bool] = False

    def measure(self, moment: Moment, action: Any, outcome: Any) -> Array:
        return moment.optimal_value - moment.environment.value(action)


class Information(Recorder, kind="information"):
    """The path sum, in nats. Its mean is I(theta; history) when the world is the prior."""

    def needs(self) -> list[Capability]:
        return [EXACT_INFORMATION]

    def measure(self, moment: Moment, action: Any, outcome: Any) -> Array:
        return moment.belief.information(action, outcome)


class Reward(Recorder, kind="reward"):
    """The reward that was paid."""

    reads_belief: ClassVar[bool] = False

    def measure(self, moment: Moment, action: Any, outcome: Any) -> Array:
        return moment.environment.reward(outcome)


class Divergence(Snapshot, kind="divergence"):
    """KL(posterior || prior), in nats: a noisier estimate of the information."""

    def needs(self) -> list[Capability]:
        return [EXACT_DIVERGENCE]

    def measure(self, moment: Moment) -> Array:
        return moment.belief.divergence()

    def check_prior(self, prior: Belief) -> None:
        if not is_built_in(type(prior)) and (nats := float(prior.divergence())) > _ROUNDING_NATS:
            raise ValueError(
                f"the prior's divergence() is {nats:.3g} before the run starts, so it measures from "
                f"an earlier prior: define {type(prior).__name__}.as_prior() to start it from 0"
            )
