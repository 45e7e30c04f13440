"""A Gaussian process over finite points: a linear bandit whose actions are the kernel's root."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from itcb_jax.conjugate.gaussian import covariance_root, product
from itcb_jax.models.linear.belief import LinearBandit
from itcb_jax.models.linear.environment import LinearEnvironment
from itcb_jax.models.linear.kernels import KernelFunction, KernelName, kernel_matrix
from itcb_jax.models.linear.priors import linear_bandit
from itcb_jax.numerics import checks
from itcb_jax.numerics.axes import PerArm
from itcb_jax.numerics.recipe import remembered
from itcb_jax.numerics.resolution import ValueScale


class GaussianProcessBandit(LinearBandit, kind="gaussian_process_bandit"):
    """Made by :func:`gaussian_process_bandit`. Actions are the numbers of points.

    ``mean`` and ``cov`` describe the root's weights; ``point_means`` and ``point_cov``, the function.
    """

    guarantee = LinearBandit.guarantee

    @property
    def point_means(self) -> PerArm:
        """The posterior mean of the function at each point."""
        return self.action_means()

    @property
    def point_cov(self) -> Array:
        """The posterior covariance of the function, [count, count]."""
        root = self.action_roots()
        return product(root, root.T)

    def value_scale(self) -> ValueScale:
        scale = super().value_scale()
        root = np.asarray(self.actions, float)[:, :-1]
        if root.shape[1] == len(root):
            return scale
        variance = np.square(root).sum(1).max()
        return scale._replace(dropped=float(np.finfo(np.float32).eps * variance) ** 0.5)

    @remembered
    def environment(self, values: ArrayLike) -> LinearEnvironment:
        """The environment whose function has these values: a fixed world to run in."""
        means = checks.broadcast("values", checks.finite("values", values), (self.arms,), "points")
        means = checks.floats(means)
        root = self.actions[:, :-1]
        prior_means = self.actions[:, -1]
        weights = jnp.linalg.lstsq(root, means - prior_means)[0]
        return self.environment_at(jnp.append(weights, 1)).replace(means=means)


def gaussian_process_bandit(
    kernel: KernelName | ArrayLike | KernelFunction = "rbf",
    points: ArrayLike | None = None,
    *,
    length_scale: ArrayLike = 1.0,
    variance: float = 1.0,
    mean: ArrayLike = 0.0,
    noise_std: ArrayLike = 1.0,
    clip: tuple[float, float] | None = None,
    tolerance: float | None = None,
) -> GaussianProcessBandit:
    """The prior of a bandit whose mean outcomes are a Gaussian process at up to 5,000 points.

    A period takes O(points x rank + rank^2) time, for the kernel matrix's numerical rank.

    Args:
        kernel: ``"rbf"``, exp(-distance^2 / 2); the Matérn kernel ``"matern12"``, ``"matern32"`` or
            ``"matern52"``; a function that maps two [count, dim] arrays to their matrix; or that
            [count, count] matrix itself, without ``points``.
        points: [count, dim], or [count].
        length_scale: divides the points: one number, or [dim].
        variance: multiplies the kernel.
        mean: the function's prior mean: one number, or [count].
        noise_std: the noise's standard deviation.
        clip: as for :func:`linear_bandit`.
        tolerance: the share of each point's prior variance that may be dropped to lower the rank.
            The default is the working precision's rounding error.

    >>> prior = gaussian_process_bandit([[1.0, 0.5], [0.5, 1.0]])
    >>> [round(mean, 4) for mean in prior.update(0, 2.0).point_means.tolist()]
    [1.0, 0.5]
    """
    if callable(kernel):
        # The function may be edited later, so only its matrix is remembered.
        kernel, points, length_scale = kernel_matrix(kernel, points, length_scale), None, 1.0
    return _process(kernel, points, length_scale, variance, mean, noise_std, clip, tolerance)


@remembered
def _process(
    kernel: KernelName | ArrayLike,
    points: ArrayLike | None,
    length_scale: ArrayLike,
    variance: float,
    mean: ArrayLike,
    noise_std: ArrayLike,
    clip: tuple[float, float] | None,
    tolerance: float | None,
) -> GaussianProcessBandit:
    cov = checks.nonnegative("variance", variance) * kernel_matrix(kernel, points, length_scale)
    means = checks.broadcast("mean", checks.finite("mean", mean), (len(cov),), "points")
    share = jnp.finfo(jnp.result_type(float)).eps if tolerance is None else tolerance
    root = _root(cov, checks.probability("tolerance", share))
    # The prior mean need not lie in the root's span, so it is a feature whose weight is known.
    xp: Any = jnp if checks.is_traced(root, means) else np
    is_known = np.arange(root.shape[1] + 1) == root.shape[1]
    actions = xp.concatenate([root, means[:, None]], axis=1)
    linear = linear_bandit(actions, 1.0 * is_known, 1.0 - is_known, noise_std, clip=clip)
    return GaussianProcessBandit.with_fields_of(linear.in_general_form())


def _root(cov: Any, tolerance: Any) -> Any:
    """[count, rank], whose product with its transpose is ``cov`` to within ``tolerance``."""
    root = covariance_root("kernel", cov)
    if checks.is_traced(root, tolerance):
        return jnp.diag(root) if root.ndim == 1 else root
    root = np.diag(root) if root.ndim == 1 else root
    # The columns come least first.
    is_needed = (np.cumsum(root**2, axis=1) > tolerance * cov.diagonal()[:, None]).any(0)
    # A repeated point gets the very same row, so that its copies tie exactly.
    first: dict[bytes, int] = {}
    copies = [first.setdefault(row.tobytes(), index) for index, row in enumerate(cov)]
    return root[copies][:, is_needed]
