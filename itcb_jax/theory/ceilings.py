"""The most information that any agent can gain."""

from typing import Any, Literal

import numpy as np
from jax.typing import ArrayLike

from itcb_jax.conjugate.dirichlet import ROUNDING
from itcb_jax.conjugate.reward_beliefs import NormalTable
from itcb_jax.models.bernoulli.bandit import BernoulliBandit
from itcb_jax.models.linear.belief import LinearBandit
from itcb_jax.models.mdp.belief import MDP
from itcb_jax.models.mdp.confidence import table_rows
from itcb_jax.numerics import checks
from itcb_jax.protocols import Belief, Environment
from itcb_jax.theory.actions import extremes, largest_eigenvalue
from itcb_jax.theory.bound import Bound, checked_model, whole_numbers, world_faults
from itcb_jax.theory.conjectures import dirichlet_ceiling
from itcb_jax.theory.tables import dirichlet_tables

Form = Literal["sharp", "paper", "mass"]


def information_ceiling(
    prior: Belief,
    periods: ArrayLike,
    form: Form = "sharp",
    *,
    world: Belief | Environment | None = None,
) -> Bound:
    """A ceiling on I(theta; history), in nats, for any agent.

    Args:
        prior: a linear bandit, a Bernoulli bandit or an MDP.
        periods: one number of periods, or an array of them.
        form: ``"paper"`` is Lemma 7, 20 or 22 as printed. ``"sharp"`` is the sharper form of each,
            which needs neither Assumption 2 nor actions of norm 1. ``"mass"``, for Dirichlet
            priors, is the corrected Conjecture 18: it grows with the rows, and only
            logarithmically with their length.
        world: where environments come from. Any but the prior voids the guarantee.

    >>> import itcb_jax as itcb
    >>> information_ceiling(itcb.tabular_mdp(10, 2, 10), 1000)
    Lemma 20, sharpened: 581.2
    """
    model, periods = checked_model(prior), whole_numbers("periods", periods)
    checks.one_of("form", form, "sharp", "paper", "mass")
    if isinstance(model, LinearBandit):
        lemma, (value, faults) = 7, _linear(model, periods, form)
    else:
        lemma = 22 if isinstance(model, MDP) and model.factored else 20
        value = _paper(model, periods, lemma) if form == "paper" else _summed(model, periods, form)
        faults = model.broken_assumptions() if form == "paper" else []
    names = {"paper": f"Lemma {lemma}", "sharp": f"Lemma {lemma}, sharpened"}
    name = names.get(form, "Conjecture 18, corrected")
    return Bound(name, value[()], (*faults, *world_faults(model, world)))


def _gaussian(dimension: int, signal: float, observations: np.ndarray) -> Any:
    """By concavity, observations teach most when spread evenly over the dimensions."""
    return dimension / 2 * np.log1p(observations * signal / dimension)


def _linear(prior: LinearBandit, periods: np.ndarray, form: Form) -> tuple[Any, list[str]]:
    if form == "mass":
        raise ValueError("form 'mass' is for Dirichlet priors: use 'sharp' or 'paper' here")
    actions, noise, dimension = extremes(prior), float(prior.noise_std) ** 2, len(prior.mean)
    if form == "sharp":
        return _gaussian(actions.rank, actions.variance / noise, periods), actions.faults
    long = [f"Lemma 7 needs actions of norm at most 1, but one may reach {actions.norm:.3g}"]
    value = dimension / 2 * np.log1p(largest_eigenvalue(prior) * periods / noise)
    return value, actions.faults + (long if actions.norm > 1 + ROUNDING else [])


def _paper(prior: BernoulliBandit | MDP, periods: np.ndarray, lemma: int) -> Any:
    if isinstance(prior, BernoulliBandit):
        return 3 * prior.arms * np.log1p(periods / prior.arms)
    layout = prior.layout
    rewards, transitions = table_rows(layout)
    if lemma == 20:
        return (layout.states + 2) * rewards * np.log1p(layout.horizon * periods / rewards)
    # K also bounds the two categories of a reward.
    return max(2, *layout.sizes) * (rewards + transitions) * np.log1p(layout.horizon * periods)


def _summed(prior: BernoulliBandit | MDP, periods: np.ndarray, form: Form) -> Any:
    rewards, transitions, horizon = dirichlet_tables(prior)
    steps, factor = horizon * periods, _sharp_factor if form == "sharp" else _mass_factor
    total = sum(factor(alpha, steps) for alpha in rewards + transitions)
    if isinstance(prior, MDP) and isinstance(prior.rewards, NormalTable):
        signals = prior.rewards.variance() / prior.rewards.noise_std**2
        for signal in prior.layout.arrays(prior.layout.reward_scopes, signals):
            total = total + _gaussian(signal.size, float(signal.max()), steps)
    return total


def _sharp_factor(alpha: np.ndarray, steps: np.ndarray) -> Any:
    """An observation gives (N - 1) / (2 mass) at most, and visits are best spread evenly."""
    categories, mass = np.count_nonzero(alpha, 1).max(), alpha.sum(1).min()
    visits = steps / len(alpha)
    # The sum of 1 / (mass + k) over k < visits, by the midpoint rule, which needs a mass of 1.
    first, mass = (0, mass) if mass >= 1 else (1 / mass, mass + 1)
    harmonic = first + np.log1p(visits / (mass - 0.5))
    return len(alpha) * (categories - 1) / 2 * harmonic


def _mass_factor(alpha: np.ndarray, steps: np.ndarray) -> Any:
    """No row is observed more often than there are steps."""
    masses, rows = np.unique(alpha.sum(1), return_counts=True)
    return dirichlet_ceiling(alpha.shape[1], masses, steps[..., None]) @ rows
