"""A large tabular MDP under a symmetric prior, whose posterior lists only the transitions seen."""

from typing import Any, Self

import jax
from jax.typing import ArrayLike

from itcb_jax.conjugate.sparse_dirichlet import Atoms, SparseDirichletTable
from itcb_jax.models.mdp.belief import MDP
from itcb_jax.models.mdp.environment import MDPEnvironment
from itcb_jax.models.mdp.guarantee import MDPGuarantee
from itcb_jax.models.mdp.history import EpisodeHistory
from itcb_jax.numerics import checks
from itcb_jax.numerics.axes import Key
from itcb_jax.numerics.overrides import overrides
from itcb_jax.numerics.recipe import remembered
from itcb_jax.planning.sparse import fits_densely


class SparseMDP(MDP, kind="tabular_mdp", revision=2):
    """Made by :func:`tabular_mdp`. Its worlds are not those that the dense form draws from a key."""

    transitions: SparseDirichletTable  # type: ignore[assignment]

    def specification(self) -> dict[str, Any]:
        paid = jax.device_get(self.rewards).specification(self.layout.reward_arrays)
        moves = {"transition_prior": self.transitions.specification(), "start": self.start}
        return self.layout.specification() | moves | paid

    @remembered
    def dense(self) -> MDP:
        return MDP.with_fields_of(super().dense())

    def guarantee(self) -> MDPGuarantee:
        return self.dense().guarantee()

    def sample_to_plan(self, key: Key) -> MDPEnvironment:
        """A draw that is only planned in, and so needs fewer atoms than a world."""
        if overrides(self, SparseMDP, "sample"):
            return self.sample(key)
        count = self.transitions.atoms.plan
        table = self.transitions.replace(atoms=Atoms(count, count))
        return self.replace(transitions=table).sample(key)

    @property
    def fits_densely(self) -> bool:
        return fits_densely(self.states, self.actions)

    def empty_history(self) -> EpisodeHistory:
        counts = self.transitions.seen.emptied()
        return EpisodeHistory.empty(self.get_action_space(), self.reward_range(), counts)

    def with_room(self, periods: ArrayLike) -> Self:
        if checks.is_traced(periods):
            return self
        steps = checks.count("periods", periods, least=0) * self.horizon
        transitions = self.transitions.with_room(steps)
        return self if transitions is self.transitions else self.replace(transitions=transitions)
