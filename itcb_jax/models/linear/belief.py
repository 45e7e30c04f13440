"""The Gaussian belief about a linear bandit."""

import math
from typing import Any, Self

import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy.special import ndtri
from jax.typing import ArrayLike

from itcb_jax.conjugate.gaussian import Gaussian, product, variance_information
from itcb_jax.conjugate.gaussian_forms import gaussian_prior
from itcb_jax.models.bandit import BanditBelief
from itcb_jax.models.linear.confidence import LinearIntervals
from itcb_jax.models.linear.environment import LinearEnvironment
from itcb_jax.models.linear.moments import ActionMoments
from itcb_jax.numerics import checks, random
from itcb_jax.numerics.recipe import remembered
from itcb_jax.numerics.resolution import ValueScale
from itcb_jax.numerics.struct import static
from itcb_jax.protocols import Construction, Environment


class LinearBandit(BanditBelief, kind="linear_bandit"):
    """Made by :func:`linear_bandit`. Actions are row numbers of ``actions``."""

    gaussian: Gaussian
    noise_std: Array
    clip: Array | None
    known_actions: Array | None
    """None until :meth:`with_context`, if the actions are drawn.

    ``gaussian`` may be built around fixed actions, so other actions need a new :func:`linear_bandit`.
    """
    moments: ActionMoments | None
    draw_actions: Any
    contextual: bool = static(default=False)

    @property
    def mean(self) -> Array:
        """The posterior mean of theta."""
        return self.gaussian.mean

    @property
    def cov(self) -> Array:
        """The posterior covariance of theta."""
        return self.gaussian.cov

    @property
    def actions(self) -> Array:
        """[count, dim]."""
        if self.known_actions is None:
            raise ValueError("this bandit's actions are drawn: call with_context(actions) first")
        return self.known_actions

    @property
    def arms(self) -> int:
        if self.known_actions is None:
            return int(jax.eval_shape(self.draw_actions, jax.random.key(0)).shape[0])
        return len(self.known_actions)

    def specification(self) -> dict[str, Any]:
        """The root of ``cov`` stands for it, since the root decides each seed's world."""
        return {
            "actions": self.known_actions,
            "drawn_by": self.draw_actions,
            "contextual": self.contextual,
            "mean": self.gaussian.origin,
            "cov_root": self.gaussian.basis,
            "learned": self.gaussian.as_prior().start,
            "noise_std": self.noise_std,
            "clip": self.clip,
        }

    def with_context(self, context: ArrayLike) -> Self:
        if self.draw_actions is None:
            return self
        actions = checks.floats(checks.finite("the actions", context, 2))
        if actions.shape[1] != len(self.gaussian.origin):
            raise ValueError(
                f"the actions must be [count, {len(self.gaussian.origin)}], not {actions.shape}"
            )
        return self.replace(known_actions=actions, moments=None)

    def tracking(self) -> Self:
        if self.contextual or self.known_actions is None:
            return self
        return self.replace(moments=ActionMoments.exact(self.gaussian, self.actions))

    def isotropic(self, std: Array) -> "LinearBandit":
        """The same actions and noise, under the prior N(0, std^2 I)."""
        origin = jnp.zeros_like(self.gaussian.origin)
        gaussian, actions = gaussian_prior(origin, origin + std), self.known_actions
        return LinearBandit(
            gaussian, self.noise_std, self.clip, actions, None, self.draw_actions, self.contextual
        )

    @remembered
    def environment(self, parameter: ArrayLike) -> LinearEnvironment:
        """The environment with this theta: a fixed world to run in."""
        theta = checks.finite("parameter", parameter)
        theta = checks.broadcast("parameter", theta, self.gaussian.origin.shape, "dim")
        return self._environment(checks.floats(theta))

    def _environment(self, theta: Array) -> LinearEnvironment:
        redraw = self.draw_actions if self.contextual else None
        settings = self.noise_std, self.clip, redraw, self.draw_actions is not None
        return LinearEnvironment.create(theta, self.actions, *settings)

    def sample(self, key: Array) -> LinearEnvironment:
        if self.known_actions is None:
            actions_key, key = random.split(key)
            return self.with_context(self.draw_actions(actions_key)).sample(key)
        return self._environment(self.gaussian.sample(key))

    def sample_parameters(self, key: Array, count: int) -> Array:
        """Independent posterior draws of theta, [dim, draw]."""
        basis = self.gaussian.basis
        noise = random.normal(key, (basis.shape[-1], count), basis.dtype)
        return jax.vmap(self.gaussian.coloured, 1, 1)(noise)

    def sample_means(self, key: Array, count: int) -> Array:
        return product(self.actions, self.sample_parameters(key, count))

    def mean_environment(self) -> LinearEnvironment:
        return self._environment(self.mean)

    def update(self, action: ArrayLike, outcome: ArrayLike) -> Self:
        """The posterior after observing an action's outcome: never its clipped reward."""
        gaussian, moments = self._updated(*self.checked(action, outcome))
        return self.replace(gaussian=gaussian, moments=moments)

    @jax.jit
    def _updated(self, action: Array, outcome: Array) -> tuple[Gaussian, ActionMoments | None]:
        gaussian, correction = self.gaussian.update(self.actions[action], outcome, self.noise_std)
        moments = self.moments and self.moments.corrected(correction, gaussian, self.actions)
        return gaussian, moments

    @remembered
    def update_from_log(self, actions: Any, outcomes: Any, contexts: Any = None) -> Self:
        """The posterior after many periods. ``contexts`` holds each one's actions, if they change."""
        if contexts is None:
            return super().update_from_log(actions, outcomes)
        actions, outcomes, contexts = self.checked_with_contexts(actions, outcomes, contexts)
        if not len(actions):
            return self
        periods = jnp.arange(len(actions))
        chosen = self.with_context(contexts[periods, actions])
        return chosen.update_from_log(periods, outcomes).with_context(contexts[-1])

    def checked_with_contexts(
        self, actions: Any, outcomes: Any, contexts: Any
    ) -> tuple[Array, Array, Array]:
        """A contextual bandit's log, as arrays."""
        if not self.contextual:
            raise ValueError("contexts are for a contextual_linear_bandit: leave them out")
        outcomes, shown = (
            checks.finite("outcomes", outcomes, 1),
            checks.finite("contexts", contexts, 3),
        )
        periods, dim = len(outcomes), len(self.gaussian.origin)
        if shown.shape[::2] != (periods, dim):
            raise ValueError(f"contexts must be [{periods}, count, {dim}], not {shown.shape}")
        chosen = checks.indices("actions", actions, shown.shape[1], (periods,))
        return chosen, checks.floats(outcomes), checks.floats(shown)

    def information(self, action: Array, outcome: Any = None) -> Array:
        return variance_information(self.gaussian.variance(self.actions[action]), self.noise_std)

    def divergence(self) -> Array:
        return self.gaussian.divergence()

    def as_prior(self) -> Self:
        return self.replace(gaussian=self.gaussian.as_prior())

    def action_means(self) -> Array:
        return self.moments.means if self.moments else product(self.actions, self.mean)

    def action_variances(self) -> Array:
        return self.moments.variances if self.moments else self.gaussian.variance(self.actions)

    def action_quantiles(self, tail: Array) -> Array:
        std = jnp.sqrt(self.action_variances())
        return self.action_means() - jnp.where(std > 0, ndtri(tail) * std, 0)

    def action_information(self) -> Array:
        return variance_information(self.action_variances(), self.noise_std)

    def confidence_set(
        self, delta: ArrayLike, construction: Construction = "information", scale: ArrayLike = 1.0
    ) -> LinearIntervals:
        return LinearIntervals(
            self.tracking(), *self.checked_confidence(delta, construction, scale)
        )

    def value_scale(self) -> ValueScale:
        drawn = self.draw_actions
        actions = self.actions if drawn is None else checks.floats(drawn(jax.random.key(0)))
        size, gap = map(float, _size_and_gap(self.gaussian, actions))
        return ValueScale(size, size, float(self.noise_std), gap if len(actions) > 1 else math.inf)

    def check_world(self, environment: Environment) -> None:
        super().check_world(environment)
        is_linear = isinstance(environment, LinearEnvironment)
        if self.draw_actions is not None and not is_linear:
            raise ValueError("the prior's actions are drawn, so world must be a linear bandit")
        if getattr(environment, "redraw", None) is not None and not self.contextual:
            raise ValueError(
                "world's actions change each period: use a contextual_linear_bandit prior"
            )
        if getattr(environment, "drawn", False) and self.draw_actions is None:
            raise ValueError(
                "world's actions are drawn, but the prior's are fixed: draw both, or neither. "
                "prior.environment(theta) is a world with the prior's actions"
            )


@jax.jit
def _size_and_gap(gaussian: Gaussian, actions: Array) -> tuple[Array, Array]:
    """The largest mean outcome that is likely, and the typical difference between two."""
    differences = actions[1:] - actions[:1]
    both = jnp.concatenate([actions, differences])
    means, stds = jnp.abs(product(both, gaussian.mean)), jnp.sqrt(gaussian.variance(both))
    sizes, gaps = (means + 2 * stds)[: len(actions)], (means + stds)[len(actions) :]
    # Large terms may cancel in an outcome, but their rounding does not.
    widths = jnp.abs(gaussian.basis).reshape(len(gaussian.origin), -1).max(1, initial=0)
    terms = jnp.abs(actions) * (jnp.abs(gaussian.origin) + widths)[None]
    return jnp.maximum(sizes.max(), terms.max()), gaps.sum() / max(len(gaps), 1)
