"""Bounds on Bayesian regret: Propositions 2, 6, 11 and 13, with explicit constants."""

from typing import Any

import numpy as np
from jax.typing import ArrayLike

from itcb_jax.agents.base import Agent
from itcb_jax.agents.thompson import Thompson
from itcb_jax.agents.ucb import ConfidenceSetUCB
from itcb_jax.conjugate.dirichlet import ROUNDING
from itcb_jax.conjugate.reward_beliefs import BetaTable
from itcb_jax.models.bernoulli.bandit import BernoulliBandit
from itcb_jax.models.linear.belief import LinearBandit
from itcb_jax.models.mdp.belief import MDP
from itcb_jax.numerics import checks
from itcb_jax.protocols import Belief, Environment
from itcb_jax.simulation.terms import Terms, cold_cost, episode_range, linear_terms, period_terms
from itcb_jax.theory.actions import extremes
from itcb_jax.theory.bound import Bound, Model, checked_model, whole_numbers, world_faults
from itcb_jax.theory.ceilings import information_ceiling
from itcb_jax.theory.tables import dirichlet_tables


def cumulative_bound(
    rate: ArrayLike, periods: ArrayLike, information: ArrayLike, slack: ArrayLike = 0.0
) -> Any:
    """Proposition 2: rate sqrt(periods information) + slack, for any model that meets Equation 1.

    Args:
        rate: a Gamma that no period's exceeds.
        periods: the number of periods, L.
        information: I(theta; history), or a ceiling on it.
        slack: the sum of every period's epsilon.

    >>> float(cumulative_bound(2.0, 100, 4.0, 1.0))
    41.0
    """
    given = {"rate": rate, "information": information, "slack": slack}
    arrays = {name: checks.nonnegative(name, value, None) for name, value in given.items()}
    arrays["periods"] = whole_numbers("periods", periods)
    try:
        gamma, gained, epsilon, length = np.broadcast_arrays(*arrays.values())
    except ValueError:
        shapes = ", ".join(f"{name} is {x.shape}" for name, x in arrays.items() if x.ndim)
        raise ValueError(f"the shapes must broadcast together, but {shapes}") from None
    return gamma * np.sqrt(length * gained) + epsilon


def _terms(prior: Model, delta: Any) -> Terms:
    """Terms that hold in every period, since variances only fall."""
    delta = checks.floats(checks.failure_probability(delta))
    if isinstance(prior, LinearBandit):
        return linear_terms(prior, extremes(prior).variance, delta)
    return period_terms(prior, delta)


def rate(prior: Belief, delta: float) -> float:
    """Gamma: of Lemma 5 for a linear bandit, and of Proposition 11 or 13 for an MDP.

    It is a constant, not a guarantee: :func:`regret_bound` checks the assumptions.

    >>> import itcb_jax as itcb
    >>> round(rate(itcb.tabular_mdp(10, 2, 10), 1e-3))
    1288
    """
    return float(_terms(checked_model(prior), delta).rate)


def slack_sum(prior: Belief, periods: ArrayLike, delta: float) -> Any:
    """The sum of Equation 1's epsilon over the periods, corrected for MDPs.

    Under the default priors it is S A tau (2 tau - 4) + delta tau L for a tabular MDP, and
    (2 tau - 4)(D_R + 2 m tau D_P) + delta m tau L for a factored one. Stronger priors lower it.
    """
    model = checked_model(prior)
    failures = float(_terms(model, delta).failure) * whole_numbers("periods", periods)
    if not isinstance(model, MDP):
        return failures
    *tables, horizon = dirichlet_tables(model)
    # Sets are fixed within an episode, so a row's last cold episode may visit it at every step.
    last_episode = 1 if model.layout.by_step else horizon

    def most_visits(factors: list[np.ndarray]) -> np.ndarray:
        masses = np.concatenate([alpha.sum(1) for alpha in factors] or [np.full(1, np.inf)])
        lacking = np.ceil(horizon - 1 - masses * (1 + ROUNDING))
        return np.where(lacking > 0, lacking - 1 + last_episode, 0)

    return failures + float(cold_cost(model, *map(most_visits, tables)))


def regret_bound(
    prior: Belief,
    periods: ArrayLike,
    information: ArrayLike | Bound | None = None,
    *,
    delta: float | None = None,
    agent: Agent | None = None,
    world: Belief | Environment | None = None,
) -> Bound:
    """The bound on the Bayesian regret of Thompson sampling and the paper's UCB.

    It is Gamma sqrt(L I) + :func:`slack_sum`: Proposition 6, 11 or 13, or for a Bernoulli bandit
    Proposition 2 with the Gamma of Lemma 3. Unclipped linear rewards need only half of Gamma.

    Args:
        prior: a linear bandit, a Bernoulli bandit or an MDP.
        periods: one number of periods, or an array of them.
        information: the mean information measured at those periods, or a ceiling. The default is
            :func:`information_ceiling`.
        delta: the default is the agent's, or else 1 over the largest of ``periods``.
        agent: checked against the two that the paper covers.
        world: where environments come from. Any but the prior voids the guarantee.

    >>> import itcb_jax as itcb
    >>> regret_bound(itcb.linear_bandit([[1.0, 0.0], [0.0, 1.0]]), 1000)
    Proposition 6, unclipped: 567.9
    """
    model, periods = checked_model(prior), whole_numbers("periods", periods)
    if not isinstance(agent, Agent | None):
        raise ValueError(f"agent must be an agent, such as itcb.thompson(), not {agent!r:.60}")
    own = getattr(agent, "delta", None)
    own = 1 / periods.max() if own is None else own
    delta = own if delta is None else delta
    faults = [*model.broken_assumptions(), *world_faults(model, world)]
    if isinstance(model, LinearBandit):
        faults += extremes(model).faults
    information = information_ceiling(model, periods) if information is None else information
    if isinstance(information, Bound):
        faults, information = [*faults, *information.caveats], information.value
    coefficient, slack = _terms(model, delta).coefficient, slack_sum(model, periods, delta)
    return Bound(
        _name(model),
        cumulative_bound(coefficient, periods, information, slack),
        tuple(dict.fromkeys(faults + _agent_faults(agent, float(own), float(delta)))),
        (periods * _worst_regret(model))[()],
    )


def _agent_faults(agent: Agent | None, own: float, delta: float) -> list[str]:
    if agent is None or type(agent) is Thompson:
        return []
    if type(agent) is not ConfidenceSetUCB or agent.construction != "information":
        return ["The paper's bounds are for thompson and information_ucb only"]
    faults = [] if agent.scale == 1 else [f"The agent's bonuses are scaled by {agent.scale:g}"]
    if not np.isclose(own, delta, atol=0):
        faults.append(f"The agent's delta is {own:g}, not {delta:g}")
    return faults


def _name(model: Model) -> str:
    if isinstance(model, LinearBandit):
        return "Proposition 6" + ", unclipped" * (model.clip is None)
    if isinstance(model, BernoulliBandit):
        return "Proposition 2"
    return "Proposition 13" if model.factored else "Proposition 11"


def _worst_regret(model: Model) -> float:
    """A bound on one period's expected regret, whatever the agent does."""
    if isinstance(model, BernoulliBandit):
        return 1.0
    if isinstance(model, MDP):
        return episode_range(model) if isinstance(model.rewards, BetaTable) else np.inf
    if model.clip is not None:
        return float(np.ptp(np.asarray(model.clip)))
    # The largest of n centred Gaussians averages sqrt(2 variance log n) at most, as does the least.
    actions = extremes(model)
    return actions.span + 2 * float(np.sqrt(2 * actions.variance * np.log(model.arms)))
