"""The fitting problem of a linear bandit's Gaussian prior."""

from typing import Any, Self

import jax
import numpy as np
from jax import Array

from itcb_jax.conjugate.diagonal_gaussian import DiagonalGaussian
from itcb_jax.conjugate.evidence import linear_evidence
from itcb_jax.conjugate.gaussian import Gaussian, WhitenedGaussian, product
from itcb_jax.fitting import settings
from itcb_jax.fitting.problem import Problem, Statistics, Values, fits, joined, read_logs
from itcb_jax.fitting.settings import Setting, Shifted, Tie
from itcb_jax.models.linear.belief import LinearBandit
from itcb_jax.models.linear.drawn import ContextualLinearBandit, DrawnLinearBandit
from itcb_jax.models.linear.gaussian_process import GaussianProcessBandit, gaussian_process_bandit
from itcb_jax.models.linear.independent import IndependentLinearBandit
from itcb_jax.numerics import checks


class Regressions(Statistics):
    """For each task, the R of the QR factorisation of [features, outcomes], padded with zeros."""

    roots: Any
    counts: Any

    @classmethod
    def of(cls, tasks: list[np.ndarray]) -> Self:
        counts = np.array([len(task) for task in tasks])
        height = min(counts.max(), tasks[0].shape[1])
        roots = [np.linalg.qr(np.pad(task, ((0, height), (0, 0))), "r")[:height] for task in tasks]
        return cls(np.stack(roots), counts.astype(float))

    def evidence(self, values: Values) -> Array:
        prior = values["mean"], values["scale"], values["noise"]
        return jax.vmap(
            lambda root, count: linear_evidence(*prior, root[:, :-1], root[:, -1], count)
        )(self.roots, self.counts).sum()


@fits(LinearBandit, IndependentLinearBandit, DrawnLinearBandit, ContextualLinearBandit)
def linear_problem(prior: LinearBandit, logs: Any, tie: Tie) -> Problem:
    dim = len(prior.gaussian.origin)

    def read(actions: Any, outcomes: Any) -> np.ndarray:
        outcomes = checks.finite("outcomes", outcomes, 1)
        given = checks.finite("actions", actions)
        if given.ndim == 1 and prior.get_action_space().drawn == "never":
            numbers = checks.indices("actions", given, prior.arms, outcomes.shape)
            given = np.asarray(prior.actions)[np.asarray(numbers)]
        if given.shape != (len(outcomes), dim):
            raise ValueError(
                f"actions must be the chosen actions' features, {[len(outcomes), dim]}, or their "
                f"numbers if the prior's actions are fixed, but its shape is {given.shape}"
            )
        return np.column_stack([given, outcomes])

    def prior_with(values: Values) -> LinearBandit:
        basis = values["scale"]
        form = DiagonalGaussian if isinstance(prior.gaussian, DiagonalGaussian) else Gaussian
        is_diagonal = form is DiagonalGaussian or np.array_equal(basis != 0, np.eye(dim))
        gaussian = form.from_prior(values["mean"], np.diag(basis) if is_diagonal else basis)
        noise_std = checks.floats(values["noise"])
        return prior.replace(gaussian=gaussian, noise_std=noise_std, moments=None)

    tasks = read_logs(logs, read)
    found = _settings(prior, np.eye(dim), joined(tasks)[1], tie)
    return Problem(found, [Regressions.of(tasks)], prior_with)


@fits(GaussianProcessBandit)
def process_problem(prior: GaussianProcessBandit, logs: Any, tie: Tie) -> Problem:
    """The parameter is the function's value at each point, and the points are the rows to tie."""

    def read(actions: Any, outcomes: Any) -> np.ndarray:
        numbers, outcomes = map(np.asarray, prior.checked(actions, outcomes, 1))
        return np.column_stack([numbers[:, None] == np.arange(prior.arms), outcomes]).astype(float)

    def prior_with(values: Values) -> LinearBandit:
        cov = values["scale"] @ values["scale"].T
        noise_std = values["noise"]
        fitted = gaussian_process_bandit(cov, mean=values["mean"], noise_std=noise_std)
        return fitted.replace(clip=prior.clip)

    tasks = read_logs(logs, read)
    found = _settings(prior, prior.actions, joined(tasks)[1], "all" if tie == "rows" else tie)
    return Problem(found, [Regressions.of(tasks)], prior_with)


def _settings(prior: LinearBandit, view: Any, table: np.ndarray, tie: Tie) -> dict[str, Setting]:
    """For the parameter ``view @ theta``, given every task's [features, outcomes]."""
    mean, basis = (
        np.asarray(x, float) for x in _mean_and_basis(prior.gaussian, checks.floats(view))
    )
    dim = len(mean)
    # The first guess pools the tasks, and fits one mean to them by least squares.
    features = table[:, :-1]
    outcomes = table[:, -1]
    entries = np.arange(dim)
    directions = np.ones((dim, 1)) if tie == "all" else np.eye(dim)
    design = features @ directions
    guess = mean + directions @ np.linalg.lstsq(design, outcomes - features @ mean)[0]
    spread = settings.outcome_spread(
        np.mean((outcomes - features @ guess) ** 2), np.mean(outcomes**2)
    )
    reach = np.sqrt(np.mean(design**2, 0))
    units = directions @ (spread / np.where(reach > 0, reach, np.inf))
    predicted = np.sqrt(np.square(features @ basis).sum(1).mean())
    scales = (entries * (tie == "none"))[:, None]
    found = settings.scale_and_noise(basis, scales, predicted, prior.noise_std, spread)
    return found | {"mean": Shifted(mean, guess, entries * (tie != "all"), units)}


@jax.jit
def _mean_and_basis(gaussian: WhitenedGaussian, view: Array) -> tuple[Array, Array]:
    return product(view, gaussian.mean), gaussian.project(view)
