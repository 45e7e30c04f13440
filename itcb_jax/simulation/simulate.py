"""One seed's run as a pure function, and the checks that every run passes before it compiles."""

import contextlib
import functools
import warnings
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from itcb_jax.agents.base import Agent
from itcb_jax.engine.batching import call_on
from itcb_jax.engine.selection import EngineChoice, chosen_engine
from itcb_jax.numerics import checks
from itcb_jax.protocols import AssumptionWarning, Belief, Environment
from itcb_jax.simulation.loop import Setup
from itcb_jax.simulation.registry import Record, recorders

RECORDED_BY_DEFAULT = 64


def recorded_periods(periods: int, at: Any) -> np.ndarray:
    """The periods to report after, counted from 1."""
    if at is None:
        return _spread(periods)
    if isinstance(at, str):
        checks.one_of("at", at, "all")
        return np.arange(
            1, checks.count("periods, with at='all',", periods, most=checks.LARGEST_TABLE) + 1
        )
    asked = np.atleast_1d(checks.finite("at", at))
    if asked.ndim > 1 or not asked.size:
        raise ValueError(f"at must be a non-empty list of periods, but its shape is {asked.shape}")
    demand = f"must hold whole numbers from 1 to periods = {periods}"
    checks.require("at", asked, lambda x: (x >= 1) & (x <= periods) & (x == np.floor(x)), demand)
    return np.unique(asked).astype(int)


@functools.lru_cache
def _spread(periods: int) -> np.ndarray:
    """Periods that look dense on both linear and logarithmic axes, and include the last."""
    if periods <= RECORDED_BY_DEFAULT:
        return np.arange(1, periods + 1)
    even = np.round(np.arange(1, 41) * periods / 40).astype(int)
    for count in range(RECORDED_BY_DEFAULT - len(even), 100 * RECORDED_BY_DEFAULT):
        spare = np.setdiff1d(np.round(np.geomspace(1, periods, count)).astype(int), even)
        if len(spare) >= RECORDED_BY_DEFAULT - len(even):
            break
    # Always the same number of them, so that another number of periods compiles nothing new.
    return np.union1d(even, spare[: RECORDED_BY_DEFAULT - len(even)])


def checked_setup(
    prior: Belief,
    agent: Agent,
    periods: int,
    world: Belief | Environment | None,
    record: Record,
    at: Any,
) -> tuple[Setup, list[str]]:
    """A run's settings as arrays in the working precision, and the agent's caveats."""
    _expect("prior", prior, Belief, "a prior, such as itcb.bernoulli_bandit(10)")
    _expect("agent", agent, Agent, "an agent, such as itcb.thompson()")
    _expect("world", world, Belief | Environment | None, "a prior, an environment or None")
    periods, caveats = checks.count("periods", periods), []
    if not checks.is_traced(prior):
        with jax.ensure_compile_time_eval() if checks.is_staging() else contextlib.nullcontext():
            prior.check_periods(periods)
            caveats = agent.caveats(prior)
    setup = Setup(
        prior,
        agent.resolved(periods),
        world,
        recorders(record),
        periods,
        recorded_periods(periods, at),
    )
    return jax.tree.map(_working_precision, setup), caveats


def _expect(name: str, value: object, kind: Any, wanted: str) -> None:
    if not isinstance(value, kind):
        mend = ": call it" if callable(value) else ""
        raise ValueError(f"{name} must be {wanted}, not {value!r:.80}{mend}")


def _working_precision(leaf: Any) -> Any:
    is_key = isinstance(leaf, Array) and jnp.issubdtype(leaf.dtype, jax.dtypes.prng_key)
    array = leaf if is_key or checks.is_traced(leaf) else np.asarray(leaf)
    if array.dtype == object:
        raise ValueError(
            f"a field holds {leaf!r:.80}, which is not numbers: declare it with itcb.static()"
        )
    if jnp.issubdtype(array.dtype, jnp.floating):
        return array.astype(jnp.result_type(float), copy=False)
    return array.astype(np.int32) if array.dtype == np.int64 else array


def warn_of(caveats: list[str], agent: str, stacklevel: int = 3) -> None:
    if caveats:
        message = f"{agent} runs, but its guarantee does not hold. {'. '.join(caveats)}."
        warnings.warn(message, AssumptionWarning, stacklevel=stacklevel)


def typed_key(key: Any) -> Array:
    """One JAX key, from either a new-style or a raw one."""
    dtype = getattr(key, "dtype", None)
    if dtype == np.uint32 and key.shape == (2,):
        return jax.random.wrap_key_data(key)
    if dtype is None or not jnp.issubdtype(dtype, jax.dtypes.prng_key) or key.shape:
        raise ValueError(
            f"key must be one key, such as jax.random.key(0), not {key!r:.60}: jax.vmap runs many"
        )
    return key


def simulate(
    key: Array,
    prior: Belief,
    agent: Agent,
    periods: int,
    *,
    world: Belief | Environment | None = None,
    record: Record = ("regret", "information"),
    at: ArrayLike | str | None = None,
    engine: EngineChoice = "auto",
) -> dict[str, Array]:
    """Run one seed. It is pure, so it works under ``jax.jit``, ``jax.vmap`` and ``lax.scan``.

    Args:
        key: a JAX key. ``jax.random.fold_in(jax.random.key(seed), i)`` gives a sweep's seed ``i``.
        prior: what the agent believes at first.
        agent: the decision rule.
        periods: how many actions, or episodes, to run.
        world: where the environment comes from: a prior to draw it from, or one environment. The
            default is ``prior``, which gives Bayesian regret.
        record: the names of recorders, or a dict from names to recorders.
        at: the periods to report after, counted from 1, or ``"all"``. By default there are at most
            64, which include the last.

    Returns:
        For each recorded quantity, its values at the periods in ``"period"``: running totals for
        regret, information and reward. ``"failed"`` is true if the agent ever chose an invalid
        action, as it does when its scores are NaN.

    >>> import jax, itcb_jax as itcb
    >>> run = itcb.simulate(jax.random.key(0), itcb.bernoulli_bandit(3), itcb.thompson(), 20)
    >>> run["regret"].shape, bool(run["failed"])
    ((20,), False)
    """
    setup, caveats = checked_setup(prior, agent, periods, world, record, at)
    warn_of(caveats, "The agent")
    key, recorded = typed_key(key), jnp.asarray(setup.recorded)
    return call_on(chosen_engine(engine), Setup.run, setup, key) | {"period": recorded}
