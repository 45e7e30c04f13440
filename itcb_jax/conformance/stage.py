"""The shapes of one period, against which agents and recorders are traced."""

from typing import Any, NamedTuple

import jax

from itcb_jax.agents.base import Agent
from itcb_jax.conformance.probing import KEY
from itcb_jax.conformance.rehearsal import Rehearsal, key_of
from itcb_jax.protocols import Belief, Environment
from itcb_jax.simulation.loop import Setup
from itcb_jax.simulation.preparation import checked_setup
from itcb_jax.simulation.registry import Record

PERIODS = 20
SEEDS = 64


class Stage(NamedTuple):
    environment: Any
    prior: Any
    """Once it has seen the environment's context."""
    action: Any
    outcome: Any
    new_context: Any
    """None unless there is one, and it changes from period to period."""

    @classmethod
    def of(cls, prior: Belief, world: Belief | Environment | None) -> "Stage":
        if not isinstance(prior, Belief):
            raise ValueError(
                f"prior must be a prior, such as itcb.bernoulli_bandit(4), not {prior!r:.60}"
            )
        if not isinstance(world, Belief | Environment | None):
            raise ValueError(f"world must be a prior, an environment or None, not {world!r:.60}")
        return jax.eval_shape(_shapes, KEY, prior, prior if world is None else world)


def _shapes(key: jax.Array, prior: Belief, world: Belief | Environment) -> Stage:
    environment = world.sample(key) if isinstance(world, Belief) else world
    prior.check_world(environment)
    action, changed = environment.best_action(key), environment.advance(key)
    seen = prior.with_context(environment.context())
    context = None if changed is None else changed.context()
    return Stage(environment, seen, action, environment.step(key, action), context)


def short_run(prior: Belief, agent: Agent, world: Any, record: Record) -> Rehearsal:
    """It gives what happened in each period of the simulator's own loop, [seed, period]."""
    setup = checked_setup(prior, agent, PERIODS, world, record, None)[0]
    return Rehearsal.of(_trace, setup, SEEDS)


def _trace(setup: Setup, index: jax.Array) -> dict[str, Any]:
    return setup.trace(key_of(index), PERIODS) | {"environment": None}
