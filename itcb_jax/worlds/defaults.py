"""A vague prior of the right shape and units for any world."""

from typing import Any

import jax
import numpy as np

from itcb_jax.models.bandit import BanditEnvironment
from itcb_jax.models.bernoulli.bandit import BernoulliEnvironment, bernoulli_bandit
from itcb_jax.models.linear.environment import LinearEnvironment
from itcb_jax.models.linear.priors import contextual_linear_bandit, linear_bandit
from itcb_jax.models.mdp.environment import MDPEnvironment
from itcb_jax.models.mdp.priors import factored_mdp, gaussian_rewards, tabular_mdp
from itcb_jax.protocols import Belief, Environment

# A Gaussian likelihood needs some noise, even for rewards that are paid exactly.
_LEAST_NOISE = 0.02
_PULLS = 1024


def default_prior(world: Environment | Belief) -> Belief:
    """A prior that can learn ``world``.

    It reads the world's sizes, scopes and start, the range of its mean rewards and their noise. It
    treats all states and actions alike, so it gives no solution away.

    - An MDP gets the paper's Dirichlet(2 / size) transitions. Rewards of all or nothing get
      Beta(1, 1). Others get a Gaussian whose mean plus or minus one standard deviation spans the
      mean rewards, with the noise of the noisiest pair, or 1% of that span if it is more.
    - A Bernoulli bandit gets Beta(1, 1).
    - A linear bandit gets N(0, c I), where c is the parameter's mean square, and its own noise.
    - Any other bandit gets independent Gaussian arms, as an MDP's rewards do.
    - A prior is its own default. Any other world that is drawn is judged by one draw.

    >>> import itcb_jax as itcb
    >>> default_prior(itcb.worlds.river_swim()).transition_alpha.shape
    (6, 2, 6)
    """
    if isinstance(world, Belief):
        can_learn = type(world).update is not Belief.update
        return world if can_learn else default_prior(world.sample(jax.random.key(0)))
    if isinstance(world, MDPEnvironment):
        return _mdp_prior(world)
    if isinstance(world, BernoulliEnvironment):
        return bernoulli_bandit(len(world.means))
    if isinstance(world, LinearEnvironment):
        variance = np.square(np.asarray(world.parameter, float)).mean() or 1.0
        settings = 0.0, variance, world.noise_std
        clip: Any = world.clip
        if world.redraw is not None:
            return contextual_linear_bandit(world.redraw, *settings, clip=clip)
        return linear_bandit(world.actions, *settings, clip=clip)
    if isinstance(world, BanditEnvironment):
        mean, std, noise_std = _spanning(world.means, _outcome_variances(world))
        return linear_bandit(np.eye(len(world.means)), mean, std**2, noise_std)
    raise ValueError(
        f"world must be an MDP, a bandit or a prior, not {world!r:.60}: "
        "an environment of another kind needs a Belief of its own"
    )


def _mdp_prior(world: MDPEnvironment) -> Belief:
    layout, rewards = world.layout, world.reward_table
    settings: dict[str, Any] = {"start": world.start, "by_step": layout.by_step}
    if rewards.success is None:
        settings["reward_prior"] = gaussian_rewards(*_spanning(rewards.mean, rewards.variance()))
    else:
        settings["reward_scale"] = rewards.success
    if layout.is_tabular:
        return tabular_mdp(layout.states, layout.actions, layout.horizon, **settings)
    scopes = layout.transition_scopes, layout.reward_scopes
    return factored_mdp(
        layout.state_sizes, layout.action_sizes, *scopes, layout.horizon, **settings
    )


def _spanning(means: Any, variances: Any) -> tuple[float, float, float]:
    """A Gaussian prior's mean, standard deviation and noise."""
    low, high = float(np.min(np.asarray(means))), float(np.max(np.asarray(means)))
    noise_std = float(np.max(np.asarray(variances))) ** 0.5
    std = (high - low) / 2 or noise_std or abs(high) or 1.0
    return (low + high) / 2, std, max(noise_std, _LEAST_NOISE * std)


@jax.jit
def _outcome_variances(world: BanditEnvironment) -> jax.Array:
    keys = jax.random.split(jax.random.key(0), _PULLS)
    pulls = jax.vmap(world.step, (0, None))
    return jax.lax.map(lambda arm: pulls(keys, arm).var(), np.arange(len(world.means)))
