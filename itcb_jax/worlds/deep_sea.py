"""DeepSea, where only one of 2^size ways to act finds the reward."""

import jax.numpy as jnp
import numpy as np
from jax import Array

from itcb_jax.models.mdp.environment import MDPEnvironment
from itcb_jax.numerics import checks, random
from itcb_jax.numerics.resolution import ValueScale
from itcb_jax.protocols import World
from itcb_jax.worlds.arrays import from_arrays
from itcb_jax.worlds.assembly import tabular_layout
from itcb_jax.worlds.chains import moved


class DeepSea(World[MDPEnvironment], kind="deep_sea"):
    """Draws DeepSeas that differ in their action map."""

    plain: MDPEnvironment
    """The one in which action 1 always goes right."""

    def sample(self, key: Array) -> MDPEnvironment:
        plain, size = self.plain, self.plain.layout.states
        is_swapped = random.integers(key, 2, (size, 1, size)) == 1

        def mapped(table: Array) -> Array:
            cells = table.reshape(-1, size, 2, size)  # rows run over step, action, state
            return jnp.where(is_swapped[None], cells[:, :, ::-1], cells).reshape(table.shape)

        rewards = plain.reward_table.replace(mean=mapped(plain.reward_table.mean))
        return MDPEnvironment.create(
            plain.layout, mapped(plain.dynamics.table), rewards, plain.start
        )

    def value_scale(self) -> ValueScale:
        return self.plain.value_scale()


def deep_sea(size: int = 10, move_cost: float = 0.01) -> DeepSea:
    """DeepSea (Osband et al., 2019), as bsuite defines it: a diver sinks one row each step.

    The state is the column, and the step is the row, so a prior for it needs ``by_step=True``.
    Which action goes right is drawn for each cell and seed, and stays fixed across episodes. Going
    right costs ``move_cost / size``, and in the last column it pays 1 as well.

    Args:
        size: the number of rows and of columns.
        move_cost: what going right all the way costs. The optimal value is 1 less this.
    """
    size = checks.count("size", size)
    tabular_layout(size, 2, size, by_step=True)
    rewards = np.zeros((size, 2))
    rewards[:, 1] = np.eye(size)[-1] - float(checks.nonnegative("move_cost", move_cost)) / size
    transitions = np.stack([moved(size, -1), moved(size, 1)], 1)
    return DeepSea(from_arrays(transitions, rewards, size, 0, noise_std=0.0, by_step=True))
