"""Constructors of linear bandits."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from itcb_jax.conjugate.gaussian import covariance_root
from itcb_jax.conjugate.gaussian_forms import gaussian_prior
from itcb_jax.models.linear.actions import ActionDrawer, require_drawable
from itcb_jax.models.linear.belief import LinearBandit
from itcb_jax.models.linear.drawn import ContextualLinearBandit, DrawnLinearBandit
from itcb_jax.models.linear.independent import IndependentLinearBandit
from itcb_jax.numerics import checks
from itcb_jax.numerics.elementary import flat_root
from itcb_jax.numerics.recipe import remembered
from itcb_jax.numerics.struct import Struct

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
    drawer = known = None
    if callable(actions):
        drawer = actions if isinstance(actions, Struct) else jax.tree_util.Partial(actions)
        shape = jax.eval_shape(lambda: jnp.asarray(actions(jax.random.key(0)))).shape
    else:
        known = checks.finite("actions", actions)
        shape = known.shape
    if len(shape) != 2 or 0 in shape:
        raise ValueError(
            f"actions must be a non-empty [count, dim] array, but its shape is {shape}"
        )
    if drawer is not None:
        require_drawable(shape)
    dim = checks.count("the dimension of actions", shape[1], most=LARGEST_DIMENSION)
    origin = checks.broadcast(
        "mean", checks.finite("mean", 0 if mean is None else mean), (dim,), "dim"
    )
    basis = _basis(1 if cov is None else cov, dim)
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
    if not callable(actions):
        raise ValueError(
            "actions must be a function of a key, such as itcb.sphere_actions(count, dim)"
        )
    return ContextualLinearBandit.with_fields_of(
        linear_bandit(actions, mean, cov, noise_std, clip=clip)
    )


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
