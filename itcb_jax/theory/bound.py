"""A bound's value, kept together with the reasons why it may be no guarantee."""

import dataclasses
from typing import Any

import jax
import numpy as np

from itcb_jax.models.bernoulli.bandit import BernoulliBandit
from itcb_jax.models.linear.belief import LinearBandit
from itcb_jax.models.mdp.belief import MDP
from itcb_jax.numerics import checks
from itcb_jax.protocols import Belief, Environment

Model = LinearBandit | BernoulliBandit | MDP
OTHER_WORLD = "The world is not the prior"


@dataclasses.dataclass(frozen=True, eq=False)
class Bound:
    """An upper bound on an expectation. Its text, and plots of it, say if it is no guarantee."""

    name: str
    value: Any
    """The formula's value, shaped as ``periods`` is, whether or not its assumptions hold."""
    caveats: tuple[str, ...] = ()
    """The assumptions that fail, in words."""
    trivial: Any = np.inf
    """What an agent that learns nothing is sure to meet."""

    @property
    def guaranteed(self) -> bool:
        return not self.caveats

    @property
    def vacuous(self) -> Any:
        """Where the value is no better than the trivial bound."""
        return self.value >= self.trivial

    def __repr__(self) -> str:
        value = np.array2string(
            np.asarray(self.value), formatter={"float_kind": "{:.4g}".format}, threshold=6
        )
        if self.caveats:
            return f"{self.name}: {value}, which is no guarantee. {'. '.join(self.caveats)}."
        return f"{self.name}: {value}" + ", no better than the trivial bound" * bool(
            np.all(self.vacuous)
        )


def checked_model(prior: Any) -> Model:
    if not isinstance(prior, Model):
        mend = ": for your own model, use cumulative_bound" if isinstance(prior, Belief) else ""
        raise ValueError(
            f"prior must be a linear bandit, a Bernoulli bandit or an MDP, not "
            f"{type(prior).__name__}{mend}"
        )
    if checks.is_traced(prior):
        raise ValueError(
            "prior cannot be traced, since its assumptions are checked: call outside jit"
        )
    return prior


def whole_numbers(name: str, value: Any, least: int = 1) -> np.ndarray:
    """Counts as doubles, since they may pass any integer type's range."""
    with jax.enable_x64(True):
        fits = type(value) is int and abs(value) < 1e308
        array = checks.finite(name, float(value) if fits else value)
    demand = f"must hold whole numbers of at least {least}"
    checks.require(name, array, lambda x: (x >= least) & (x == np.floor(x)), demand)
    if not array.size:
        raise ValueError(f"{name} must not be empty")
    return array


def world_faults(prior: Belief, world: Belief | Environment | None) -> list[str]:
    if not isinstance(world, Belief | Environment | None):
        raise ValueError(f"world must be a prior, an environment or None, not {world!r:.60}")
    ours: Any = jax.tree.flatten(prior)
    theirs = jax.tree.flatten(world or prior)
    same = ours[1] == theirs[1] and all(map(np.array_equal, ours[0], theirs[0]))
    return [] if same else [OTHER_WORLD]
