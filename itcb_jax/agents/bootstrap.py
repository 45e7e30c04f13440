"""What OPSRL and Bayes-UCBVI share: many draws of each pair's Q, under an optimistic prior."""

import jax.numpy as jnp
from jax import Array

from itcb_jax.agents.base import Agent
from itcb_jax.agents.tabular import range_caveats
from itcb_jax.capabilities import TABULAR_POSTERIOR, TABULAR_RANGE, Capability
from itcb_jax.models.mdp.policies import Trajectory
from itcb_jax.models.mdp.posterior import MDPPosterior
from itcb_jax.numerics import gamma, random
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

    def backup(self, key: Key, belief: MDPPosterior) -> Backup:
        layout, counts = belief.layout, belief.transitions.counts.astype(float)
        require_fits("this MDP", f"draws for {self.kind_name()}", self.samples * counts.size)
        move_key, reward_key = random.split(key)
        rows = jnp.broadcast_to(jnp.arange(counts.shape[1]), (self.samples, counts.shape[1]))
        alpha = jnp.concatenate([counts, jnp.full_like(counts[:1], self.prior_count)])
        drawn = gamma.dirichlet(
            move_key, jnp.broadcast_to(alpha[:, None], (len(alpha), *rows.shape))
        )
        seen = (counts / jnp.maximum(counts.sum(0, keepdims=True), 1))[:, None]
        chances = seen + self.scale * (drawn[:-1] - seen)
        means = belief.rewards.mean()[None]
        rewards = means + self.scale * (belief.rewards.take(rows).sample(reward_key).mean - means)
        high = belief.reward_range().high

        def backup(step: Step, values: PerState) -> PerPair:
            best = jnp.maximum(high * (layout.horizon - 1 - step).astype(float), values.max())
            (moves,), (paid,) = (
                layout.factors(layout.transition_scopes, x, step) for x in (chances, rewards)
            )
            loss = weighted_sum((best - values)[:, None, None, None], moves)
            loss = jnp.clip(loss, 0, best - values.min())
            return best + self.upper_value(paid - loss).T

        return backup

    @compiled
    def act(self, key: Key, state: MDPPosterior) -> Policy:
        draw_key, tie_key = random.split(key)
        return greedy_policy(tie_key, state, self.backup(draw_key, state))

    def caveats(self, prior: MDPPosterior) -> list[str]:
        return range_caveats(prior) if TABULAR_RANGE.is_offered_by(prior) else []
