"""A logistic bandit with a known parameter."""

import math
from typing import Any, Self

import jax
import numpy as np
from jax import Array
from scipy.special import expit

from itcb_jax.conjugate.gaussian import product
from itcb_jax.models.bernoulli.bandit import BernoulliEnvironment
from itcb_jax.models.linear.actions import ActionDrawer
from itcb_jax.models.linear.environment import HasFeatures
from itcb_jax.numerics import checks
from itcb_jax.numerics.axes import Arm, Features, Key, Vector
from itcb_jax.numerics.choice import random_argmax
from itcb_jax.numerics.overrides import overrides
from itcb_jax.numerics.resolution import ValueScale
from itcb_jax.numerics.struct import static

_LEAST_GAP = 1e-9


class LogisticEnvironment(BernoulliEnvironment, HasFeatures, kind="logistic_bandit.environment"):
    """Action a pays 1 with chance ``sigmoid(actions[a] @ parameter)``."""

    parameter: Vector
    actions: Features
    redraw: ActionDrawer | None = None
    """Draws each period's actions, in a contextual bandit."""
    drawn: bool = static(default=False)
    """Whether the actions were drawn, so that an agent must be shown them."""

    @classmethod
    def of(cls, parameter: Vector, actions: Features) -> Self:
        return cls(jax.nn.sigmoid(product(actions, parameter)), parameter, actions)

    def is_ranked_by_means(self) -> bool:
        return not overrides(self, LogisticEnvironment, "value", "best_action")

    def best_action(self, key: Key) -> Arm:
        if not self.is_ranked_by_means():
            return super().best_action(key)
        # Chances near 1 round to false ties, but their logits do not.
        return random_argmax(key, product(self.actions, self.parameter))

    def optimal_value(self) -> Array:
        if self.is_ranked_by_means() or overrides(self, LogisticEnvironment, "best_action"):
            return super().optimal_value()
        return self.known_values().max()

    def value_scale(self) -> ValueScale:
        return chance_scale(self.actions, np.asarray(self.parameter), 0.0)

    def context(self) -> Features:
        return self.actions

    def advance(self, key: Key) -> Self | None:
        if self.redraw is None:
            return None
        shown = self.of(self.parameter, checks.floats(self.redraw(key)))
        return self.replace(actions=shown.actions, means=shown.means)


def chance_scale(actions: Features, mean: np.ndarray, stds: Any) -> ValueScale:
    """For a theta whose entries lie about ``stds`` from ``mean``."""
    rows = np.asarray(actions, float)
    logits = rows @ mean
    # Large terms may cancel in a logit, but their rounding does not. A chance moves by a quarter of it.
    terms = (np.abs(rows) * (np.abs(mean) + stds)).sum(1).max()
    spreads = np.linalg.norm((rows - rows[logits.argmax()]) * stds, axis=1)
    gaps = expit(logits.max() + spreads / 2) - expit(logits - spreads / 2)
    size = float(max(1, terms / 4))
    # Chances that all round to 0 or 1 leave no regret to resolve.
    gap = max(float(gaps.mean()), _LEAST_GAP) if len(rows) > 1 else math.inf
    return ValueScale(size, size, noise=1 / 2, typical_gap=gap)
