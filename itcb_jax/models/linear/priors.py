"""Constructors of linear bandits."""

from typing import Any

import numpy as np
from jax import Array
from jax.typing import ArrayLike

from itcb_jax.conjugate.gaussian import covariance_root
from itcb_jax.conjugate.gaussian_forms import gaussian_prior
from itcb_jax.models.linear.actions import ActionDrawer, checked_actions, require_drawer
from itcb_jax.models.linear.belief import LinearBandit
from itcb_jax.models.linear.drawn import ContextualLinearBandit, DrawnLinearBandit
from itcb_jax.models.linear.independent import IndependentLinearBandit
from itcb_jax.numerics import checks
from itcb_jax.numerics.elementary import flat_root
from itcb_jax.numerics.recipe import remembered

LARGEST_DIMENSION = 10_000


@remembered
def linear_bandit(
    actions: ArrayLike | ActionDrawer,
    mean: ArrayLike | None = None,
    cov: ArrayLike | None = None,
    noise_std: ArrayLike = 1.0,
    *,
    clip: tuple[float, float] | None = None,
) -> LinearBandit:
    """The prior of a linear Gaussian bandit (section 5.1): Y = action.theta + noise.

    Args:
        actions: [count, dim], or a function of a key that draws them for each seed.
        mean: theta's prior mean, [dim] or one number. The default is 0.
        cov: its covariance: positive semi-definite [dim, dim], variances [dim], or one variance.
            The default is the identity.
        noise_std: the noise's standard deviation.
        clip: ``(low, high)`` makes the reward Y clipped to that range, which is bounded as the
            paper assumes. By default the reward is Y.

    >>> linear_bandit([[1.0, 0.0], [0.0, 1.0]]).update(0, 3.0).mean.tolist()
    [1.5, 0.0]
    """
    known, drawer, dim = checked_actions(actions)
    origin, basis = checked_moments(mean, cov, dim, LARGEST_DIMENSION)
    settings = checks.floats(checks.positive("noise_std", noise_std)), _clip(clip)
    if drawer is not None:
        gaussian = gaussian_prior(origin, basis)
        return DrawnLinearBandit(gaussian, *settings, None, moments=None, draw_actions=drawer)
    if independent := IndependentLinearBandit.of(known, origin, basis, *settings):
        return independent
    known = checks.floats(known)
    return LinearBandit(gaussian_prior(origin, basis, known), *settings, known, moments=None)


@remembered
def contextual_linear_bandit(
    actions: ActionDrawer,
    mean: ArrayLike | None = None,
    cov: ArrayLike | None = None,
    noise_std: ArrayLike = 1.0,
    *,
    clip: tuple[float, float] | None = None,
) -> LinearBandit:
    """A :func:`linear_bandit` whose actions are drawn afresh each period by ``actions(key)``."""
    require_drawer(actions)
    return ContextualLinearBandit.with_fields_of(
        linear_bandit(actions, mean, cov, noise_std, clip=clip)
    )


def checked_moments(
    mean: ArrayLike | None, cov: ArrayLike | None, dim: int, largest: int
) -> tuple[Any, Any]:
    """theta's prior mean, and a root of its covariance."""
    checks.count("the dimension of actions", dim, most=largest)
    origin = checks.broadcast(
        "mean", checks.finite("mean", 0 if mean is None else mean), (dim,), "dim"
    )
    return origin, _basis(1 if cov is None else cov, dim)


def _basis(cov: ArrayLike, dim: int) -> Any:
    array = checks.finite("cov", cov)
    if array.ndim < 2:
        variances = checks.broadcast("cov", checks.nonnegative("cov", array, None), (dim,), "dim")
        return flat_root(variances)
    if array.shape != (dim, dim):
        raise ValueError(f"cov must be [dim, dim] = [{dim}, {dim}], but its shape is {array.shape}")
    return covariance_root("cov", array)


def _clip(clip: tuple[float, float] | None) -> Array | None:
    if clip is None:
        return None
    bounds = checks.finite("clip", clip)
    if bounds.shape != (2,):
        raise ValueError(f"clip must be (low, high), but its shape is {bounds.shape}")
    checks.require("clip", bounds, lambda x: np.less(*x), "must have low < high")
    return checks.floats(bounds)
