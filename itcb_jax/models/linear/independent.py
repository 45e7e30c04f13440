"""A linear bandit that is really independent arms, and so takes O(dim) a period."""

import dataclasses
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from itcb_jax.conjugate.diagonal_gaussian import DiagonalGaussian
from itcb_jax.conjugate.gaussian import variance_information
from itcb_jax.models.linear.belief import LinearBandit
from itcb_jax.models.normal import best_arm_ceiling, independent_scale
from itcb_jax.numerics import checks
from itcb_jax.numerics.axes import Arm, PerArm, Scalar, Vector
from itcb_jax.numerics.resolution import ValueScale


class IndependentLinearBandit(LinearBandit, kind="linear_bandit"):
    """The prior is diagonal, and each action reads one coordinate of theta, which no other does.

    Its draws and posteriors are those of the general form, up to rounding.
    """

    gaussian: DiagonalGaussian  # type: ignore[assignment]
    axes: Array | None = dataclasses.field(metadata={"derived": True})
    """Each action's coordinate, or None if that is its own number."""
    weights: PerArm = dataclasses.field(metadata={"derived": True})

    guarantee = LinearBandit.guarantee
    has_independent_arms = True

    @classmethod
    def of(
        cls, actions: Any, mean: Any, basis: Any, noise_std: Scalar, clip: Array | None
    ) -> Self | None:
        """The prior N(mean, basis basis') in this form, if it has it."""
        if basis.ndim > 1 or checks.is_traced(actions):
            return None
        rows = np.asarray(actions)
        is_read = rows != 0
        if max(is_read.sum(0).max(), is_read.sum(1).max()) > 1:
            return None
        axes = is_read.argmax(1).astype(np.int32)
        is_in_order = np.array_equal(axes, np.arange(len(basis)))
        gaussian = DiagonalGaussian.from_prior(mean, basis)
        settings = None if is_in_order else jnp.asarray(axes), checks.floats(rows.sum(1))
        return cls(gaussian, noise_std, clip, checks.floats(rows), None, *settings)

    def in_general_form(self) -> LinearBandit:
        gaussian = self.gaussian.with_full_root(self.actions)
        return LinearBandit(gaussian, self.noise_std, self.clip, self.known_actions, None)

    def replace(self, **changes: Any) -> Any:
        if changes.get("known_actions") is None:
            return super().replace(**changes)
        return self.in_general_form().replace(**changes)  # Other actions need not be independent.

    def tracking(self) -> Self:
        return self

    def isotropic(self, std: Scalar) -> Self:
        origin = jnp.zeros_like(self.gaussian.origin)
        return self.replace(gaussian=DiagonalGaussian.from_prior(origin, origin + std))

    def mean_outcomes(self, theta: Array) -> Array:
        read = theta if self.axes is None else theta[self.axes]
        return read * self.weights.reshape(-1, *(1,) * (theta.ndim - 1))

    @jax.jit
    def _updated(self, action: Arm, outcome: Scalar) -> tuple[DiagonalGaussian, None]:
        if self.axes is None:
            return self.gaussian.observe(action, outcome, self.weights, self.noise_std), None
        axis, weight = self.axes[action], self.weights[action]
        return self.gaussian.observe(axis, outcome, weight, self.noise_std), None

    def _gain(self, action: Arm, outcome: Scalar) -> Vector:
        total = self.action_variances()[action] + self.noise_std**2
        return self.gaussian.variances * self.actions[action] / total

    def information(self, action: Arm, outcome: Scalar | None = None) -> Scalar:
        return variance_information(self.action_variances()[action], self.noise_std)

    def action_variances(self) -> PerArm:
        return self.mean_outcomes(self.gaussian.variances) * self.weights

    def term_sizes(self) -> PerArm:
        return jnp.abs(self.action_means())

    def optimal_value_ceiling(self) -> Scalar:
        if self.clip is not None:
            return super().optimal_value_ceiling()
        return best_arm_ceiling(self.action_means(), self.action_variances())

    def value_scale(self) -> ValueScale:
        known = jax.device_get(self.replace(known_actions=None))
        terms = abs(known.mean_outcomes(abs(known.gaussian.origin) + known.gaussian.basis))
        return independent_scale(
            known.action_means(), known.action_variances(), terms, self.noise_std
        )
