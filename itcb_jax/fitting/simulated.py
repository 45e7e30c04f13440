"""Logs of simulated tasks, to try a fit on."""

from functools import partial
from typing import Any

import jax
import numpy as np
from jax import Array, lax

from itcb_jax.engine.batching import call_on
from itcb_jax.engine.selection import EngineChoice, chosen_engine
from itcb_jax.numerics import checks, random
from itcb_jax.protocols import Belief, Environment


def random_logs(
    prior: Belief, tasks: int, periods: Any, seed: int = 0, *, engine: EngineChoice = "auto"
) -> list[tuple[Any, Any]]:
    """For each task, an environment from ``prior``, and the log of uniformly random actions in it.

    Args:
        prior: where the tasks come from.
        tasks: how many.
        periods: each log's length: one number, or one for each task.
        seed: the root seed.
        engine: as for ``sweep``.
    """
    if not isinstance(prior, Belief):
        raise ValueError(f"prior must be a prior to draw tasks from, not {prior!r:.60}")
    count = checks.count("tasks", tasks, most=checks.LARGEST_TABLE)
    given = checks.broadcast("periods", checks.finite("periods", periods), (count,), "tasks")
    longest = checks.count("the longest of periods", given.max())
    checks.count("tasks times periods", count * longest, most=checks.LARGEST_TABLE)
    lengths = np.asarray(checks.indices("periods", given, longest + 1))
    key = jax.random.key(checks.count("seed", seed, least=0))
    log = partial(
        call_on, chosen_engine(engine), _log, prior, key, np.arange(longest, dtype=np.uint32)
    )
    logs = jax.device_get(jax.vmap(log)(np.arange(count, dtype=np.uint32)))
    leaves, structure = jax.tree.flatten(logs)
    return [
        jax.tree.unflatten(structure, [x[task, :length] for x in leaves])
        for task, length in enumerate(lengths)
    ]


def _log(prior: Belief, root: Array, periods: Array, task: Array) -> tuple[Any, Any]:
    world_key, play_key = random.split(random.fold_in(root, task))

    def play(environment: Environment, period: Array) -> tuple[Environment, tuple[Any, Any]]:
        context_key, action_key, outcome_key = random.split(random.fold_in(play_key, period), 3)
        environment = environment.advance(context_key) or environment
        belief = prior.with_context(environment.context())
        action = belief.random_action(action_key)
        outcome = environment.step(outcome_key, action)
        return environment.react(action, outcome), (belief.logged_action(action), outcome)

    return lax.scan(play, prior.sample(world_key), periods)[1]
