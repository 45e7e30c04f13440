"""Lemma 4 and Proposition 2, for a sum of items. The manual's page has the proof."""

import dataclasses
import math
from typing import TYPE_CHECKING

import numpy as np
from jax import Array

from itcb_jax.models.linear.guarantee import worst_unclipped_regret
from itcb_jax.protocols import Ceiling, Form, Guarantee, Terms

if TYPE_CHECKING:
    from itcb_jax.models.semi.belief import SemiBandit


@dataclasses.dataclass
class SemiGuarantee(Guarantee):
    belief: "SemiBandit"

    def __post_init__(self) -> None:
        self.of_items = self.belief.as_bandit().guarantee()
        self.covers_ucb = self.of_items.covers_ucb
        self.name = "Lemma 4, for a sum of items" if self.covers_ucb else self.of_items.name

    def terms(self, delta: Array) -> Terms:
        return self._summed(self.of_items.terms(delta))

    def next_terms(self, delta: Array) -> Terms:
        return self._summed(self.of_items.next_terms(delta))

    def _summed(self, item: Terms) -> Terms:
        """A sum of k items is sqrt(k)-Lipschitz in the 2-norm."""
        space = self.belief.space
        if not self.covers_ucb:
            return item  # Thompson sampling's bound from variances holds for any k as it stands.
        # Bounded rewards have k times the range. Gaussian tails are summed over all items already.
        failure = item.failure * (space.most_chosen if space.is_binary else 1)
        return Terms(item.rate, item.coefficient * math.sqrt(space.most_chosen), failure)

    def thompson_rate(self) -> float:
        return self.of_items.thompson_rate()

    def worst_regret(self) -> float:
        space, rewards = self.belief.space, self.belief.rewards
        if space.is_binary:
            return float(space.most_chosen)
        if not self.covers_ucb:
            return np.inf
        # No action's value lies further from 0 than k times the furthest item's.
        size, variance = float(abs(rewards.mean()).max()), float(rewards.variance().max())
        return space.most_chosen * worst_unclipped_regret(2 * size, variance, 2 * space.count)

    def ceiling(self, periods: np.ndarray, form: Form) -> Ceiling:
        """A period is k pulls at most. For Beta items, the form ``mass`` counts those of one."""
        space = self.belief.space
        pulls = periods * (1 if form == "mass" and space.is_binary else space.most_chosen)
        return self.of_items.ceiling(pulls, form)
