"""The conformance check of recorders."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from itcb_jax.agents.base import Agent
from itcb_jax.agents.thompson import thompson
from itcb_jax.capabilities import require
from itcb_jax.conformance import probing
from itcb_jax.conformance.agreement import check_engine
from itcb_jax.conformance.probing import KEY, ConformanceError, fail, traced
from itcb_jax.conformance.stage import PERIODS, Stage, short_run
from itcb_jax.engine.selection import EngineChoice
from itcb_jax.protocols import Belief, Environment, World
from itcb_jax.simulation.recorders import Moment, Recorder, Snapshot


def check_recorder(
    recorder: Recorder | Snapshot,
    prior: Belief,
    agent: Agent | None = None,
    world: World | Environment | None = None,
    *,
    run: bool = True,
    engine: EngineChoice = "auto",
) -> None:
    """Raise a :class:`ConformanceError` unless the recorder keeps its protocol on this model.

    Tracing shows that ``measure`` is pure, gives a number or a dict of them, and reads the belief
    only if it says so. A short run shows that it never gives NaN, that a sum stays finite, and
    that it is the same on both engines.

    Args:
        recorder: the recorder or snapshot to check.
        prior: a model that it is meant for.
        agent: an agent to record. The default is Thompson sampling.
        world: as for ``sweep``.
        run: whether to compile and run it too.
        engine: as for ``sweep``. Where that means the lanes, a run compares them with ``"vmap"``.
    """
    probing.check_fields(
        "recorder", recorder, Recorder | Snapshot, "itcb.Recorder or itcb.Snapshot"
    )
    agent = thompson() if agent is None else agent
    probing.check_fields("agent", agent, Agent, "itcb.Agent")
    with probing.wide_enough(recorder, agent, prior, world):
        agent = agent.resolved(PERIODS)
        with probing.afresh(recorder, agent, prior, world):
            stage = Stage.of(prior, world)
            with probing.supported():
                require(type(recorder).__name__, recorder.needs(), prior)
            _trace_recorder(recorder, agent, stage)
        if run:
            _run_recorder(recorder, prior, agent, world, engine)


def _run_recorder(
    recorder: Recorder | Snapshot, prior: Belief, agent: Agent, world: Any, engine: EngineChoice
) -> None:
    rehearsal = short_run(prior, agent, world, {"measured": recorder})
    played = rehearsal.run()
    for name in (name for name in played if name.startswith("measured")):
        is_summed = isinstance(recorder, Recorder)
        is_bad = ~np.isfinite(played[name]) if is_summed else np.isnan(played[name])
        if is_bad.any():
            seed, index = np.argwhere(is_bad)[0]
            part = name.replace("measured_", " for ").removeprefix("measured")
            fail(
                recorder, "measure", f"gave {played[name][seed, index]}{part} in period {index + 1}"
            )
    check_engine(engine, recorder, rehearsal, played)


def _trace_recorder(recorder: Recorder | Snapshot, agent: Agent, stage: Stage) -> None:
    period = np.int32(PERIODS)
    state = traced(agent, "init", KEY, stage.prior, period)
    value = jax.ShapeDtypeStruct((), jnp.result_type(float))
    parts: Any = KEY, period, period, stage.environment, value, stage.prior, agent, state
    seen = (stage.action, stage.outcome) if isinstance(recorder, Recorder) else ()

    measured = traced(recorder, "measure", Moment(*parts), *seen)
    for number in measured.values() if isinstance(measured, dict) else [measured]:
        probing.check_number(recorder, "measure", number)
    if not recorder.reads_belief:
        try:
            traced(recorder, "measure", Moment(*parts)._replace(belief=None), *seen)
        except ConformanceError as error:
            fail(recorder, "measure", "reads moment.belief, so reads_belief must be True", error)
