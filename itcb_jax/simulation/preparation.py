"""The checks that every run passes before it compiles."""

import warnings
from typing import Any

import jax
import numpy as np
from jax import Array

from itcb_jax.agents.base import Agent
from itcb_jax.capabilities import require
from itcb_jax.models.assumptions import heavy_tail_faults
from itcb_jax.numerics import checks
from itcb_jax.numerics.recipe import remade
from itcb_jax.protocols import AssumptionWarning, Belief, Environment, UnsupportedError, World
from itcb_jax.protocols.belief import is_prior
from itcb_jax.simulation.fields import as_arrays
from itcb_jax.simulation.loop import Setup
from itcb_jax.simulation.precision import Run
from itcb_jax.simulation.recording import recorded_periods
from itcb_jax.simulation.registry import Record, default_record, recorders


def typed_key(key: Any, is_one: bool = True) -> Array:
    """JAX's keys, from either new-style or raw ones."""
    is_raw = getattr(key, "dtype", None) == np.uint32 and key.shape[-1:] == (2,)
    typed = jax.random.wrap_key_data(key) if is_raw else key
    if not checks.is_key(typed) or (is_one and typed.shape):
        mend = "jax.vmap runs many" if is_one else "an array of them runs many"
        raise ValueError(f"key must be one key, such as jax.random.key(0), not {key!r:.60}: {mend}")
    return typed


def checked_run(
    prior: Belief, agent: Agent, periods: int, world: World | Environment | None, record: Record
) -> Run:
    _expect("prior", prior, Belief, "a prior, such as itcb.bernoulli_bandit(10)")
    _expect("agent", agent, Agent, "an agent, such as itcb.thompson()")
    _expect("world", world, World | Environment | None, "a prior, an environment or None")
    periods = checks.count("periods", periods)
    measures = recorders(default_record(prior) if record is None else record)
    for learner in prior, agent.find_own_prior() or prior:
        learner.check_periods(periods)
    agent.check_prior(prior)
    for name, recorder in measures.items():
        require(f"the recorder {name}", recorder.needs(), prior)
        if recorder.needs_prior_as_world and not is_prior(world, prior):
            raise UnsupportedError(
                f"the recorder {name} measures a mean over the prior's worlds, but world is not "
                "the prior: leave world out. To mislead only the agent, use itcb.with_prior"
            )
    return Run(prior, agent, world, measures, periods)


def setup_of(run: Run, recorded: np.ndarray) -> tuple[Setup, list[str]]:
    """A run's settings as arrays in the working precision, and the agent's caveats."""
    with checks.at_once():
        prior, agent, world, measures = remade(run[:-1])
    is_known = not checks.is_traced(prior)
    with checks.at_once(is_known):
        prior = prior.as_prior().with_room(run.periods)
        caveats = agent.caveats(prior) if is_known else []
        caveats = [*caveats, *heavy_tail_faults(prior if world is None else world)]
        for recorder in measures.values() if is_known else ():
            recorder.check_prior(prior)
        world = world.as_prior() if isinstance(world, World) else world
    agent = agent.resolved(run.periods)
    return as_arrays(Setup(prior, agent, world, measures, run.periods, recorded)), caveats


def checked_setup(
    prior: Belief,
    agent: Agent,
    periods: int,
    world: World | Environment | None,
    record: Record,
    at: Any,
) -> tuple[Setup, list[str]]:
    """:func:`setup_of` a :func:`checked_run`."""
    run = checked_run(prior, agent, periods, world, record)
    return setup_of(run, recorded_periods(run.periods, at))


def _expect(name: str, value: object, kind: Any, wanted: str) -> None:
    if not isinstance(value, kind):
        mend = ": call it" if callable(value) else ""
        raise ValueError(f"{name} must be {wanted}, not {value!r:.80}{mend}")


def warn_of(caveats: list[str], agent: str, stacklevel: int = 3) -> None:
    if caveats:
        message = f"{agent} runs, but its guarantee does not hold. {'. '.join(caveats)}."
        warnings.warn(message, AssumptionWarning, stacklevel=stacklevel)
