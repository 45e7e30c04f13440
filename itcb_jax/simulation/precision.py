"""Chooses the precision: float32 where it gives float64's answer, and otherwise float64."""

import contextlib
import math
import warnings
from collections.abc import Iterable, Iterator
from typing import Any, Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from itcb_jax.agents.base import Agent
from itcb_jax.engine.batching import call_on
from itcb_jax.numerics import checks
from itcb_jax.numerics.resolution import ValueScale, unresolved
from itcb_jax.numerics.struct import is_built_in
from itcb_jax.protocols import Belief, Environment
from itcb_jax.simulation.fields import as_arrays, overflowing_field

PrecisionChoice = Literal["auto", "float32", "float64"]

_WORLDS = 4
_OUTCOMES = 64


class PrecisionWarning(UserWarning):
    """Float32 was asked for, but it cannot give this run's right answer."""


class Run(NamedTuple):
    """What decides a precision."""

    prior: Belief
    agent: Agent
    world: Belief | Environment | None
    recorders: Any
    periods: int


def is_double(choice: PrecisionChoice, runs: Iterable[Run]) -> bool:
    """Whether to run in float64. All runs share one precision, so that they meet the same worlds."""
    checks.one_of("precision", choice, "auto", "float32", "float64")
    if choice == "auto" and jax.config.jax_enable_x64:
        choice = "float64"
    scales = _Scales()
    with checks.at_once():
        for run in runs:
            if choice != "float64" and (fault := scales.fault(run, np.float32)):
                if choice == "float32":
                    _warn(fault)
                    return False
                choice = "float64"
            if choice == "float64" and (fault := scales.fault(run, np.float64)):
                raise ValueError(
                    f"even float64 is too coarse for this run, since {fault}. Subtract a constant "
                    "from the rewards, narrow the prior, or add noise"
                )
    return choice == "float64"


@contextlib.contextmanager
def explaining_float64(double: bool) -> Iterator[None]:
    """Code that names float32 may fail in a float64 that its author never asked for."""
    is_unexpected = double and not jax.config.jax_enable_x64
    try:
        yield
    except TypeError as error:
        if is_unexpected:
            error.add_note(
                "This problem runs in float64. Write `float` and `int` for dtypes, or set precision "
                "to 'float32'."
            )
        raise


def _warn(fault: str) -> None:
    message = f"float32 is too coarse for this run, since {fault}. Set precision to 'auto'."
    warnings.warn(message, PrecisionWarning, stacklevel=4)


class _Scales:
    """Finds each prior's and world's scale once, however many agents meet it."""

    def __init__(self) -> None:
        self._known: dict[Any, ValueScale] = {}

    def of(self, part: Belief | Environment) -> ValueScale:
        if part not in self._known:
            self._known[part] = _scale_of(part)
        return self._known[part]

    def fault(self, run: Run, dtype: Any) -> str | None:
        if dtype == np.float32 and (field := overflowing_field(run)):
            return f"it cannot hold {field}"
        # The caller's own transformation hides a traced prior's or world's numbers.
        if checks.is_traced(run.prior, run.world):
            return None
        world = self.of(run.prior if run.world is None else run.world)
        assumed = run.prior if checks.is_traced(run.agent) else run.agent.assumed_prior(run.prior)
        prior = self.of(assumed)
        if dtype == np.float64:
            # Nothing is finer, so what ties in it is taken to be equal.
            world, prior = (x._replace(typical_gap=math.inf) for x in (world, prior))
            world = world._replace(least_gap=math.inf)
        is_users = not (is_built_in(type(run.agent)) and is_built_in(type(run.prior)))
        return unresolved(dtype, world, prior, run.periods, is_users and dtype == np.float32)


def _scale_of(part: Belief | Environment) -> ValueScale:
    """Built-in parts state their scale. Users' own are measured."""
    if (stated := part.value_scale()) is not None:
        return stated
    arrays = as_arrays(part, strict=False)
    if isinstance(part, Environment):
        values, noise = call_on("vmap", _values_and_noise, arrays)
        return ValueScale.of_arms(values, noise)
    draws = call_on("vmap", _draws, arrays)
    scales = np.array([_scale_of(draw) for draw in jax.device_get(draws)])
    most, least, usual = (ValueScale(*f(scales, axis=0)) for f in (np.max, np.min, np.median))
    return most._replace(
        noise=usual.noise, typical_gap=usual.typical_gap, least_gap=least.least_gap
    )


def _draws(belief: Belief) -> list[Environment]:
    drawn = jax.vmap(belief.sample)(jax.random.split(jax.random.key(0), _WORLDS))
    return [jax.tree.map(lambda x, i=index: x[i], drawn) for index in range(_WORLDS)]


def _values_and_noise(environment: Environment) -> tuple[Array, Array]:
    """The values that it is known to have, and the noise of its best action's reward."""
    keys = jax.random.split(jax.random.key(0), _OUTCOMES)
    best = environment.best_action(keys[0])
    rewards = jax.lax.map(lambda key: environment.reward(environment.step(key, best)), keys)
    values = environment.known_values()
    return values, jnp.std(jnp.asarray(rewards, float) - values.max())
