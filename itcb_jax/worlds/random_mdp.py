"""Random MDPs, in which each state and action leads to a few next states."""

import jax.numpy as jnp
from jax import Array, lax

from itcb_jax.conjugate.rewards import BernoulliRewards, GaussianRewards, Rewards
from itcb_jax.models.mdp import arguments
from itcb_jax.models.mdp.environment import MDPEnvironment
from itcb_jax.numerics import checks, random
from itcb_jax.numerics.axes import Key, PerState, RowTable, Scalar
from itcb_jax.numerics.recipe import remembered
from itcb_jax.numerics.struct import static
from itcb_jax.planning.layout import LaidOut, Layout
from itcb_jax.protocols import World
from itcb_jax.worlds.assembly import tabular_layout


class RandomMDP(World[MDPEnvironment], LaidOut, kind="random_mdp"):
    """Made by :func:`random_mdp`."""

    start: PerState
    noise_std: Scalar | None
    successors: int = static()
    layout: Layout = static()

    def sample(self, key: Key) -> MDPEnvironment:
        support_key, move_key, reward_key = random.split(key, 3)
        supports = self._supports(support_key)
        weights = -jnp.log(random.uniform(move_key, supports.shape)) * supports
        chances = weights / weights.sum(0, keepdims=True)
        means = random.uniform(reward_key, (self.layout.reward_rows,))
        rewards: Rewards = BernoulliRewards(means)
        if self.noise_std is not None:
            rewards = GaussianRewards(means, self.noise_std)
        return MDPEnvironment.create(self.layout, chances, rewards, self.start)

    def _supports(self, key: Key) -> RowTable:
        """1 at each row's successors. A state is taken with the chance (still wanted) / (left)."""

        def consider(wanted: Array, left: Array) -> tuple[Array, Array]:
            words = random.words(random.fold_in(key, left), wanted.shape)[0]
            is_taken = words % left < wanted
            return wanted - is_taken.astype(wanted.dtype), is_taken.astype(float)

        wanted = jnp.full(self.layout.transition_rows, self.successors, jnp.uint32)
        return lax.scan(consider, wanted, jnp.arange(self.states, 0, -1, dtype=jnp.uint32))[1]


@remembered
def random_mdp(
    states: int = 20,
    actions: int = 4,
    horizon: int = 10,
    successors: int = 3,
    noise_std: float | None = None,
) -> RandomMDP:
    """A world that draws an MDP for each seed, of the kind known as Garnet problems.

    Each state and action has its own set of next states, uniform among the sets of that size. Their
    chances are uniform among distributions, and its mean reward is uniform between 0 and 1. Each
    episode starts in a state drawn at random.

    Args:
        states: how many. States squared times actions may be 2^27 at most.
        actions: how many.
        horizon: the steps in an episode.
        successors: the next states of each pair, from 1, for a deterministic MDP, to ``states``.
        noise_std: by default rewards are the chances of paying 1. A number pays them with that much
            Gaussian noise instead, and 0 pays them exactly.

    >>> import jax
    >>> drawn = random_mdp(states=5, actions=2, successors=2).sample(jax.random.key(0))
    >>> (drawn.transitions > 0).sum(2).tolist()
    [[2, 2], [2, 2], [2, 2], [2, 2], [2, 2]]
    """
    sizes = checks.count("states", states), checks.count("actions", actions)
    layout = tabular_layout(*sizes, horizon)
    count = checks.count("successors, which are among the states,", successors, most=layout.states)
    noise = None if noise_std is None else checks.floats(checks.nonnegative("noise_std", noise_std))
    return RandomMDP(arguments.start(layout, None), noise, count, layout)
