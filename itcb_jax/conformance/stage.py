"""The shapes of one period, against which agents and recorders are traced."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from itcb_jax.agents.base import Agent
from itcb_jax.conformance.probing import KEY
from itcb_jax.conformance.rehearsal import Rehearsal, key_of
from itcb_jax.protocols import Belief, Environment, World, drawn_from
from itcb_jax.protocols.contexts import has_new_contexts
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
    other_forms: list[Any]
    """What an action may look like, besides ``action``."""
    context: Any
    new_context: Any
    """None unless there is one, and it changes from period to period."""

    @classmethod
    def of(cls, prior: Belief, world: World | Environment | None) -> "Stage":
        if not isinstance(prior, Belief):
            raise ValueError(
                f"prior must be a prior, such as itcb.bernoulli_bandit(4), not {prior!r:.60}"
            )
        if not isinstance(world, World | Environment | None):
            raise ValueError(f"world must be a prior, an environment or None, not {world!r:.60}")
        return jax.eval_shape(_shapes, KEY, prior, prior if world is None else world)


def _shapes(key: jax.Array, prior: Belief, world: World | Environment) -> Stage:
    environment = drawn_from(world, key)
    present = environment.present()
    prior.check_world(present)
    action, context = environment.best_action(key), environment.context()
    outcome = environment.step(key, action)
    forms = [jnp.zeros(x.shape, x.dtype) for x in prior.get_action_space().other_forms()]
    later = environment.advance(key) or environment
    new_context = later.context() if has_new_contexts(environment, key) else None
    return Stage(present, prior.with_context(context), action, outcome, forms, context, new_context)


def short_run(prior: Belief, agent: Agent, world: Any, record: Record) -> Rehearsal:
    """It gives what happened in each period of the simulator's own loop, [seed, period]."""
    setup = checked_setup(prior, agent, PERIODS, world, record, None)[0]
    return Rehearsal.of(_trace, setup, SEEDS)


def _trace(setup: Setup, index: jax.Array) -> dict[str, Any]:
    return setup.trace(key_of(index), PERIODS) | {"environment": None}
