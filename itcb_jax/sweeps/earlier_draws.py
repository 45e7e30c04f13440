"""Tells when a store's float64 Gamma draws, of an earlier revision, would meet today's."""

from collections.abc import Callable
from typing import Any

import jax
from jax import Array

from itcb_jax.engine.equations import equations_in
from itcb_jax.numerics.gamma import GAMMA_REVISION
from itcb_jax.protocols import drawn_from
from itcb_jax.simulation.loop import Setup
from itcb_jax.sweeps.job import Job
from itcb_jax.sweeps.manifest import JobRecord, Manifest
from itcb_jax.sweeps.plan import Plan

EARLIER_DRAWS = "its float64 Gamma, Beta and Dirichlet draws are those of an earlier release"


def drew_other_worlds(stage: Manifest, plan: Plan) -> bool:
    """Whether the plan's seeds would meet other worlds than the stage's did."""
    if not any(_is_earlier(known, stage) for known in stage.jobs):
        return False
    kinds = {jax.tree.structure(job.setup): job for job in plan.jobs.values()}
    return any(_draws_gamma(_world, job) for job in kinds.values())


def drew_otherwise(known: JobRecord, stage: Manifest, job: Job) -> bool:
    """Whether any part of ``job`` would draw differently from the same job as it was stored."""
    return _is_earlier(known, stage) and _draws_gamma(Setup.run, job)


def _is_earlier(known: JobRecord, stage: Manifest) -> bool:
    return stage.dtype == "float64" and known.gamma_revision != GAMMA_REVISION


def _world(setup: Setup, key: Array) -> Any:
    return drawn_from(setup.prior if setup.world is None else setup.world, key)


def _draws_gamma(function: Callable[[Setup, Array], Any], job: Job) -> bool:
    """Every Gamma draw in float64 passes through ``numerics.gamma.by_rejection``."""
    if not job.double:
        return False
    with jax.enable_x64(True):
        jaxpr = jax.make_jaxpr(function)(job.setup, jax.random.key(0)).jaxpr
    return any(x.params.get("name") == "by_rejection" for x in equations_in(jaxpr))
