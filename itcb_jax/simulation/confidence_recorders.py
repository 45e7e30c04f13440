"""Recorders of the confidence sets: whether they cover, how wide they are, and their Gamma."""

from typing import Any

import jax.numpy as jnp
from jax import Array

from itcb_jax.capabilities import CONFIDENCE_SETS, GAMMA, GUARANTEE, TRANSITION_ROWS, Capability
from itcb_jax.numerics import checks
from itcb_jax.numerics.axes import Scalar
from itcb_jax.protocols import (
    Belief,
    Confidence,
    Construction,
    SetSettings,
    Terms,
    UnsupportedError,
)
from itcb_jax.simulation.recorders import Moment, Recorder, Snapshot


class AtConfidence(Snapshot):
    delta: Any = None
    """The failure probability. The default is the agent's, or 1 / periods if it has none."""

    def __post_init__(self) -> None:
        self.own_settings().checked()

    def own_settings(self) -> Confidence:
        return Confidence(self.delta)

    def settings_at(self, moment: Moment) -> SetSettings:
        chosen = self.own_settings().or_else(moment.agent.confidence_settings())
        return chosen.with_defaults(moment.periods)

    def terms_at(self, moment: Moment) -> Terms:
        return next_terms(moment.belief, checks.floats(self.settings_at(moment).delta))


def next_terms(belief: Belief, delta: Array) -> Terms:
    """Equation 1's terms for the next period: the guarantee's, or else the confidence set's."""
    if GUARANTEE.is_offered_by(belief):
        return belief.guarantee().next_terms(delta)
    terms = getattr(belief.confidence_set(delta), "terms", None)
    if not isinstance(terms, Terms):
        raise UnsupportedError(
            f"rate is not defined on this {type(belief).__name__}: {GAMMA.demand}"
        )
    return terms


class _OfSet(AtConfidence):
    """By default the set is the one that the agent plans with, or else the paper's."""

    construction: Construction | None = None
    scale: Any = None

    def needs(self) -> list[Capability]:
        return [CONFIDENCE_SETS]

    def own_settings(self) -> Confidence:
        return Confidence(self.delta, self.construction, self.scale)

    def set_of(self, moment: Moment) -> Any:
        return moment.belief.confidence_set(*self.settings_at(moment))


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

    def measure(self, moment: Moment) -> Scalar:
        return self.set_of(moment).mean_width()


class TransitionWidth(_OfSet, kind="transition_width"):
    """The mean width of an MDP's transition rows, as a share of one that constrains nothing."""

    def needs(self) -> list[Capability]:
        return [TRANSITION_ROWS]

    def measure(self, moment: Moment) -> Scalar:
        return self.set_of(moment).mean_transition_width()


class Rate(AtConfidence, kind="rate"):
    """Gamma for the next period. It falls with a linear bandit's variances, and is fixed for MDPs."""

    def needs(self) -> list[Capability]:
        return [GAMMA]

    def measure(self, moment: Moment) -> Array:
        return self.terms_at(moment).rate


class ColdVisits(Recorder, kind="cold_visits"):
    """Steps that met a row of mass below horizon - 1, which the paper's sets leave free."""

    def needs(self) -> list[Capability]:
        return [TRANSITION_ROWS]

    def measure(self, moment: Moment, action: Any, outcome: Any) -> Array:
        return jnp.concatenate(moment.belief.cold_visits(outcome), 1).any(1).sum()
