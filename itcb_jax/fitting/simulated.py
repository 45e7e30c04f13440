"""Logs of simulated tasks, to try a fit on."""

from typing import Any

import jax
import numpy as np
from jax import Array, lax

from itcb_jax.engine.batching import call_on
from itcb_jax.models.linear.belief import LinearBandit
from itcb_jax.numerics import checks, random
from itcb_jax.protocols import Belief


def random_logs(prior: Belief, tasks: int, periods: Any, seed: int = 0) -> list[tuple[Any, Any]]:
    """For each task, an environment from ``prior``, and the log of uniformly random actions in it.

    Args:
        prior: where the tasks come from.
        tasks: how many.
        periods: each log's length: one number, or one for each task.
        seed: the root seed.
    """
    if not isinstance(prior, Belief):
        raise ValueError(f"prior must be a prior to draw tasks from, not {prior!r:.60}")
    count = checks.count("tasks", tasks, most=checks.LARGEST_TABLE)
    given = checks.broadcast("periods", checks.finite("periods", periods), (count,), "tasks")
    longest = checks.count("the longest of periods", given.max())
    checks.count("tasks times periods", count * longest, most=checks.LARGEST_TABLE)
    lengths = np.asarray(checks.indices("periods", given, longest + 1))
    key = jax.random.key(checks.count("seed", seed, least=0))
    logs = jax.device_get(_logs(prior, key, count, longest))
    leaves, structure = jax.tree.flatten(logs)
    return [
        jax.tree.unflatten(structure, [x[task, :length] for x in leaves])
        for task, length in enumerate(lengths)
    ]


@jax.jit(static_argnums=(2, 3))
def _logs(prior: Belief, root: Array, tasks: int, periods: int) -> tuple[Any, Any]:
    def log(prior: Belief, key: Array) -> tuple[Any, Any]:
        world_key, play_key = random.split(key)
        drawn = prior.sample(world_key)

        def play(period: Array) -> tuple[Any, Any]:
            context_key, action_key, outcome_key = random.split(random.fold_in(play_key, period), 3)
            environment = drawn.advance(context_key) or drawn
            action = prior.with_context(environment.context()).random_action(action_key)
            # Where actions are drawn, an action's number says nothing without its features.
            is_drawn = isinstance(prior, LinearBandit) and prior.draw_actions is not None
            logged = environment.context()[action] if is_drawn else action
            return logged, environment.step(outcome_key, action)

        return lax.map(play, lax.iota(np.uint32, periods))

    keys = jax.vmap(random.fold_in, (None, 0))(root, np.arange(tasks))
    return jax.vmap(lambda key: call_on("lanes", log, prior, key))(keys)
