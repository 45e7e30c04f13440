"""Standard problems, importers for users' own, and a default prior for any of them."""

from itcb_jax.models.defaults import default_prior
from itcb_jax.worlds.arrays import from_arrays
from itcb_jax.worlds.chains import chain, river_swim
from itcb_jax.worlds.deep_sea import deep_sea
from itcb_jax.worlds.fixed_arms import bernoulli_arms
from itcb_jax.worlds.grid_world import grid_world
from itcb_jax.worlds.gymnasium_tasks import from_gymnasium
from itcb_jax.worlds.random_mdp import random_mdp
from itcb_jax.worlds.switching import scheduled, switching
from itcb_jax.worlds.sysadmin import sysadmin

__all__ = [
    "bernoulli_arms",
    "chain",
    "deep_sea",
    "default_prior",
    "from_arrays",
    "from_gymnasium",
    "grid_world",
    "random_mdp",
    "river_swim",
    "scheduled",
    "switching",
    "sysadmin",
]
