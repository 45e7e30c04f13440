"""What OPSRL and Bayes-UCBVI share: many draws of each pair's Q, under an optimistic prior."""

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from itcb_jax.agents.base import Agent
from itcb_jax.agents.tabular import range_caveats
from itcb_jax.capabilities import TABULAR_POSTERIOR, TABULAR_RANGE, Capability
from itcb_jax.conjugate.bootstrap import Seen, with_seen
from itcb_jax.models.mdp.policies import Trajectory
from itcb_jax.models.mdp.posterior import MDPPosterior
from itcb_jax.numerics import random
from itcb_jax.numerics.axes import Key, PerPair, PerState, Policy, Setting, Step
from itcb_jax.numerics.fold import weighted_sum
from itcb_jax.numerics.limits import require_fits
from itcb_jax.numerics.struct import compiled, static
from itcb_jax.planning import greedy_policy
from itcb_jax.planning.induction import Backup

MOST_SAMPLES = 4096


class Bootstrap(Agent[MDPPosterior, MDPPosterior, Array, Trajectory]):
    """A row's draws weigh the next states seen, and a made-up state that pays the most for ever."""

    prior_count: Setting
    scale: Setting
    samples: int = static()

    def needs(self) -> list[Capability]:
        return [TABULAR_POSTERIOR, TABULAR_RANGE]

    def upper_value(self, draws: Array) -> Array:
        """The optimistic Q, from draws on the leading axis."""
        raise NotImplementedError

    def init(self, key: Key, prior: MDPPosterior, periods: ArrayLike) -> MDPPosterior:
        self.check_prior(prior)
        entries = self.samples * prior.layout.transition_rows * max(prior.states, 2)
        require_fits("this MDP", f"table of {self.samples} samples", entries)
        return prior.dense()

    @compiled
    def act(self, key: Key, state: MDPPosterior) -> Policy:
        reward_key, move_key, tie_key = random.split(key, 3)
        rewards = self._rewards(reward_key, state)

        def plan(seen: Seen) -> Policy:
            chances = seen.chances(move_key, self.samples, self.prior_count, self.scale)
            return greedy_policy(tie_key, state, self._backup(state, rewards, seen, chances))

        return with_seen(plan, state.transitions.counts)

    def _rewards(self, key: Key, belief: MDPPosterior) -> Array:
        """Drawn mean rewards, [sample, row]."""
        means = belief.rewards.mean()[None]
        return means + self.scale * (belief.rewards.sample_means(key, self.samples) - means)

    def _backup(self, belief: MDPPosterior, rewards: Array, seen: Seen, chances: Array) -> Backup:
        """Each draw's Q is its reward, plus the made-up state's value, less what real ones lack."""
        layout, high = belief.layout, belief.reward_range().high

        def backup(step: Step, values: PerState) -> PerPair:
            best = jnp.maximum(high * (layout.horizon - 1 - step).astype(float), values.max())
            if seen.categories is None:
                gaps = (best - values)[:, None]
            else:
                gaps = jnp.take(best - values, layout.block_at(seen.categories, step), mode="clip")
            loss = weighted_sum(gaps[:, None], layout.block_at(chances, step))
            # A scale above 1 makes some chances negative.
            draws = layout.block_at(rewards, step) - jnp.clip(loss, 0, best - values.min())
            return best + self.upper_value(draws).reshape(layout.actions, layout.states).T

        return backup

    def posterior(self, state: MDPPosterior) -> MDPPosterior:
        return state

    def caveats(self, prior: MDPPosterior) -> list[str]:
        return range_caveats(prior) if TABULAR_RANGE.is_offered_by(prior) else []
