"""Recorders of the confidence sets: whether they cover, how wide they are, and their Gamma."""

from typing import Any

import jax.numpy as jnp
from jax import Array

from itcb_jax.agents.ucb import ConfidenceSetUCB
from itcb_jax.models.mdp.belief import MDP
from itcb_jax.models.mdp.confidence import MDPConfidenceSet
from itcb_jax.numerics import checks
from itcb_jax.protocols import Construction, UnsupportedError
from itcb_jax.simulation.recorders import Moment, Recorder, Snapshot
from itcb_jax.simulation.terms import cold_visits, period_terms


class AtConfidence(Snapshot):
    delta: Any = None
    """The failure probability. The default is the agent's, or 1 / periods if it has none."""

    def __post_init__(self) -> None:
        if self.delta is not None:
            checks.failure_probability(self.delta)

    def delta_of(self, moment: Moment) -> Array:
        choices = self.delta, getattr(moment.agent, "delta", None), 1 / moment.periods
        return checks.floats(next(delta for delta in choices if delta is not None))


class _OfSet(AtConfidence):
    """By default the set is the one that the agent plans with, or else the paper's."""

    construction: Construction | None = None
    scale: Any = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.construction is not None:
            checks.one_of("construction", self.construction, "information", "tight")
        if self.scale is not None:
            checks.nonnegative("scale", self.scale)

    def set_of(self, moment: Moment) -> Any:
        own = moment.agent if isinstance(moment.agent, ConfidenceSetUCB) else None
        construction = self.construction or (own.construction if own else "information")
        scale = (own.scale if own else 1.0) if self.scale is None else self.scale
        return moment.belief.confidence_set(self.delta_of(moment), construction, scale)


class Coverage(_OfSet, kind="coverage"):
    """1 if the confidence set contains the true environment, and otherwise 0.

    Its mean is at least 1 - delta / 2 when the world is the prior. ``delta``, ``construction``
    and ``scale`` choose the set: by default the agent's own, or else the paper's.
    """

    def measure(self, moment: Moment) -> Array:
        return self.set_of(moment).contains(moment.environment)


class Width(_OfSet, kind="width"):
    """The mean half-width over a bandit's actions, or over an MDP's mean rewards.

    An MDP's row counts for no more than the reward's range. The settings are :class:`Coverage`'s.
    """

    def measure(self, moment: Moment) -> Array:
        confidence = self.set_of(moment)
        if isinstance(confidence, MDPConfidenceSet):
            return jnp.minimum(confidence.reward_bonus, moment.belief.rewards.ceiling).mean()
        if not hasattr(confidence, "width"):
            raise UnsupportedError(f"{type(confidence).__name__} has no width to record: define it")
        return jnp.mean(confidence.width)


class TransitionWidth(_OfSet, kind="transition_width"):
    """The mean width of an MDP's transition rows, as a share of one that constrains nothing."""

    def measure(self, moment: Moment) -> Array:
        _require_mdp(moment, "transition_width")
        confidence = self.set_of(moment)
        return jnp.minimum(confidence.transition_bonus / confidence.vacuous_width, 1).mean()


class Rate(AtConfidence, kind="rate"):
    """Gamma for the next period. It falls with a linear bandit's variances, and is fixed for MDPs."""

    def measure(self, moment: Moment) -> Array:
        return period_terms(moment.belief, self.delta_of(moment)).rate


class ColdVisits(Recorder, kind="cold_visits"):
    """Steps that met a row of mass below horizon - 1, which the paper's sets leave free."""

    def measure(self, moment: Moment, action: Any, outcome: Any) -> Array:
        _require_mdp(moment, "cold_visits")
        return jnp.concatenate(cold_visits(moment.belief, outcome), 1).any(1).sum()


def _require_mdp(moment: Moment, name: str) -> None:
    if not isinstance(moment.belief, MDP):
        raise UnsupportedError(f"{name} is for MDPs, not for {type(moment.belief).__name__}")
