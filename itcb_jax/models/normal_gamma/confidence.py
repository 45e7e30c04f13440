"""Confidence intervals for arms whose means have Student's t distribution."""

from typing import TYPE_CHECKING, Self

import jax
import jax.numpy as jnp

from itcb_jax.conjugate.normal_gamma_table import NormalGammaTable
from itcb_jax.models.bandit import Intervals
from itcb_jax.numerics.axes import Arm, Margins, PerArm, Scalar
from itcb_jax.numerics.refresh import refreshed
from itcb_jax.protocols import Construction

if TYPE_CHECKING:
    from itcb_jax.models.normal_gamma.bandit import NormalGammaBandit


class StudentIntervals(Intervals["NormalGammaBandit"]):
    """Exact quantiles if ``tight``. Otherwise Lemma 3's (Gamma / 2) sqrt(I), wide enough to hold them.

    No Chernoff bound holds for Student's t. So Gamma is found anew for each posterior.
    """

    tail: Scalar
    """The chance that one arm's mean lies above its quantile."""
    construction: Construction
    scale: Scalar
    margins: Margins
    """[1, arm]: the quantiles' distances from the centres. Lemma 3's set adds a row of sqrt(I)."""

    @classmethod
    def around(
        cls, belief: "NormalGammaBandit", delta: Scalar, construction: Construction, scale: Scalar
    ) -> Self:
        tail = delta / (4 * belief.arms)
        return cls(belief, tail, construction, scale, _margins(belief.rewards, tail, construction))

    @property
    def width(self) -> PerArm:
        if self.construction == "tight":
            return self.scale * self.margins[0]
        quantiles, roots = self.margins
        return self.scale * (quantiles / roots).max() * roots

    def update(self, action: Arm, outcome: Scalar) -> Self:
        belief = self.belief.update(action, outcome)
        margins = refreshed(
            self.margins,
            belief.rewards,
            jnp.asarray(action),
            lambda rows: _margins(rows, self.tail, self.construction),
        )
        return self.replace(belief=belief, margins=margins)


@jax.jit(static_argnames="construction")
def _margins(rewards: NormalGammaTable, tail: Scalar, construction: Construction) -> Margins:
    roots = [] if construction == "tight" else [jnp.sqrt(rewards.information())]
    return jnp.stack([rewards.half_width(tail), *roots])
