"""Maximises the logs' marginal likelihood with L-BFGS, in double precision."""

import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array, lax

from itcb_jax.fitting.problem import PROBLEMS, Problem, Statistics, Values
from itcb_jax.fitting.settings import Multiplied, Setting, Tie
from itcb_jax.numerics import checks
from itcb_jax.protocols import Belief, UnsupportedError

Logs = Sequence[tuple[Any, Any]]


class ConvergenceWarning(UserWarning):
    """A fit stopped before it reached a maximum."""


class Fit(NamedTuple):
    """What :func:`fit_prior` found."""

    prior: Any
    """Of the same kind as the one given, and ready for ``sweep``."""
    converged: bool
    log_evidence: float
    """Of all the logs under ``prior``, in nats."""
    steps: int
    gradient: float
    """The largest entry of the last gradient, in nats for each task."""


def log_evidence(prior: Belief, logs: Logs) -> float:
    """log P(outcomes | actions), summed over tasks that each draw an environment from ``prior``.

    On logs that were not fitted to, it compares priors. ``logs`` is as for :func:`fit_prior`.

    >>> import itcb_jax as itcb
    >>> round(log_evidence(itcb.bernoulli_bandit(1), [([0, 0], [1, 1])]), 4)  # log(1/2 * 2/3)
    -1.0986
    """
    problem = _problem(prior, logs, "all")
    with jax.enable_x64(True):
        given = {name: setting.given for name, setting in problem.settings.items()}
        return float(_evidence(problem.statistics, given))


def fit_prior(
    prior: Belief,
    logs: Logs,
    *,
    tie: Tie = "rows",
    hold: str | Sequence[str] = (),
    penalty: float = 0.01,
    steps: int = 1000,
    tolerance: float = 1e-5,
) -> Fit:
    """The prior that maximises the marginal likelihood of several tasks' logs.

    Any agent may have gathered the logs, since the likelihood does not depend on how actions were
    chosen. A fit that does not converge warns, as well as saying so.

    Args:
        prior: a built-in bandit or MDP to start from. Its concentrations and scales
            are multiplied and its means shifted, so its zeros, correlations and start remain.
        logs: for each task, ``(actions, outcomes)`` as ``update_from_log`` takes them, of any
            length. A linear bandit's actions may be their features, [period, dim]. An MDP's may be
            None, and its outcomes may be a list of trajectories of different lengths.
        tie: what moves together within each factor. ``"all"``: everything, which fits a Dirichlet's
            strength. ``"rows"``: the arms, or the state-action pairs; a linear bandit gets a mean
            vector and one scale. ``"none"``: every number moves alone, which takes many tasks.
        hold: settings to leave as they are: ``"transitions"``, ``"rewards"`` (Beta), ``"mean"``,
            ``"scale"`` or ``"noise"``. A normal-gamma prior has ``"mean"``, ``"count"``,
            ``"shape"`` and ``"rate"``.
        penalty: subtracts this times half the sum of squared log multipliers. The default only
            keeps concentrations and scales from 0 and infinity, where the evidence of a few tasks
            is often highest. 0 gives the plain maximum, and 1 suits ``tie="none"``.
        steps: the most iterations.
        tolerance: the fit has converged when no entry of the gradient exceeds this, in nats a task.
    """
    checks.one_of("tie", tie, "all", "rows", "none")
    weight = float(checks.nonnegative("penalty", penalty))
    limit = checks.count("steps", steps)
    target = float(checks.positive("tolerance", tolerance))
    problem = _problem(prior, logs, tie)
    names = hold if isinstance(hold, list | tuple) else [hold]
    held = {checks.one_of("hold", name, *problem.settings) for name in names}
    free = {name: setting for name, setting in problem.settings.items() if name not in held}
    if not free:
        raise ValueError("hold must leave something to fit")
    given = {name: problem.settings[name].given for name in held}
    start = {name: np.zeros(np.max(setting.groups) + 1) for name, setting in free.items()}

    with jax.enable_x64(True):
        objective = problem.statistics, free, given, weight, float(len(logs))
        found = _maximise(objective, start, limit, target)
        values, evidence, taken, gradient = jax.device_get(found)
    if not np.isfinite(evidence):
        raise ValueError("the logs' evidence is not finite: check their units, or raise penalty")
    fit = Fit(
        problem.prior_with(values),
        bool(gradient <= target),
        float(evidence),
        int(taken),
        float(gradient),
    )
    if not fit.converged:
        warnings.warn(
            f"the fit stopped after {fit.steps} steps with a gradient of {fit.gradient:.2g}, above "
            f"the tolerance of {target:g}: raise steps or penalty, or tie more",
            ConvergenceWarning,
            stacklevel=2,
        )
    return fit


def _problem(prior: Belief, logs: Logs, tie: Tie) -> Problem:
    if type(prior) not in PROBLEMS:
        raise UnsupportedError(
            f"prior must be a built-in model that has a fit, which {type(prior).__name__} is not: "
            "a linear bandit, one of independent arms that stay put, or an MDP with a horizon"
        )
    return PROBLEMS[type(prior)](prior, logs, tie)


@jax.jit
def _evidence(statistics: list[Statistics], values: Values) -> Array:
    return jnp.stack([part.evidence(values) for part in statistics]).sum()


@jax.jit
def _maximise(
    objective: tuple[list[Statistics], dict[str, Setting], Values, Array, Array],
    start: dict[str, Array],
    limit: Array,
    target: Array,
) -> tuple[Values, Array, Array, Array]:
    statistics, free, given, penalty, tasks = objective

    def values(parameters: dict[str, Array]) -> Values:
        return given | {name: setting.value(parameters[name]) for name, setting in free.items()}

    def cost(parameters: dict[str, Array]) -> Array:
        multipliers = [parameters[name] for name in free if isinstance(free[name], Multiplied)]
        return penalty / 2 * sum(jnp.square(x).sum() for x in multipliers)

    def loss(parameters: dict[str, Array]) -> Array:
        return (cost(parameters) - _evidence(statistics, values(parameters))) / tasks

    def steepness(state: Any) -> Array:
        return optax.tree.norm(optax.tree.get(state, "grad"), "inf")

    def steps_taken(state: Any) -> Array:
        count: Array = state[0].count  # A search by name would find a setting's "count" too.
        return count

    def goes_on(carry: tuple[Any, Any]) -> Array:
        taken = steps_taken(carry[1])
        return (taken == 0) | (taken < limit) & (steepness(carry[1]) > target)

    def step(carry: tuple[Any, Any]) -> tuple[Any, Any]:
        parameters, state = carry
        value, grad = optax.value_and_grad_from_state(loss)(parameters, state=state)
        moves, state = solver.update(grad, state, parameters, value=value, grad=grad, value_fn=loss)
        return optax.apply_updates(parameters, moves), state

    solver = optax.lbfgs()
    best, state = lax.while_loop(goes_on, step, (start, solver.init(start)))
    evidence = cost(best) - tasks * optax.tree.get(state, "value")
    return values(best), evidence, steps_taken(state), steepness(state)
