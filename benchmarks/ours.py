"""itcb_jax, through its public interfaces."""

import tempfile
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import numpy as np

import itcb_jax as itcb
from benchmarks.tasks import Run


def loop(run: Run, scratch: str) -> Callable[[int, int], Any]:
    """A function of (periods, seeds). Its first call only traces, compiles and runs."""
    prior, make_agent = run.problem.prior(itcb), getattr(itcb, run.agent)
    agent = make_agent() if run.scale is None else make_agent(scale=run.scale)
    agent = run.problem.wrapped(itcb, agent)
    entry = partial(getattr(itcb, run.by), world=run.problem.world(itcb), record=run.record)
    warnings.simplefilter("ignore", itcb.AssumptionWarning)
    jax.devices()

    def sweep(periods: int, seeds: int) -> Any:
        out = tempfile.mkdtemp(dir=scratch) if run.stored else None
        return entry(prior, {"a": agent}, periods, seeds, out=out, progress=False)

    @jax.jit(static_argnums=(0, 1))
    def simulate(periods: int, seeds: int, key: jax.Array) -> Any:
        def one(key: jax.Array) -> jax.Array:
            return entry(key, prior, agent, periods)["regret"][-1:]

        return jax.vmap(one)(jax.random.split(key, seeds))

    if run.by == "sweep":
        return sweep
    return lambda periods, seeds: np.asarray(simulate(periods, seeds, jax.random.key(0)))
