"""The conformance check of agents."""

import re
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from itcb_jax.agents.base import Agent
from itcb_jax.capabilities import ARM_VARIANCES
from itcb_jax.conformance import probing
from itcb_jax.conformance.agreement import check_engine
from itcb_jax.conformance.probing import KEY, fail, traced
from itcb_jax.conformance.stage import PERIODS, Stage, short_run
from itcb_jax.engine.selection import EngineChoice
from itcb_jax.numerics import checks
from itcb_jax.protocols import Belief, Environment, World
from itcb_jax.simulation.recorders import Moment, Snapshot


def check_agent(
    agent: Agent,
    prior: Belief,
    world: World | Environment | None = None,
    *,
    run: bool = True,
    engine: EngineChoice = "auto",
    random_ties: bool = True,
) -> None:
    """Raise a :class:`ConformanceError` unless the agent keeps its protocol on this model.

    Tracing shows that its methods are pure and work on traced numbers, that its actions have the
    model's shape, and that its state keeps its own. A short run shows that its actions are valid,
    and that its actions and state are the same on both engines.

    Args:
        agent: the agent to check.
        prior: a model that it is meant for.
        world: as for ``sweep``.
        run: whether to compile and run it too.
        engine: as for ``sweep``. Where that means the lanes, a run compares them with ``"vmap"``.
        random_ties: whether to demand that, on a bandit whose arms are all alike, the first choice
            varies from seed to seed.

    >>> import itcb_jax as itcb
    >>> check_agent(itcb.thompson(), itcb.bernoulli_bandit(3), run=False)
    """
    probing.check_fields("agent", agent, Agent, "itcb.Agent")
    with probing.wide_enough(agent, prior, world):
        agent = agent.resolved(PERIODS)
        with probing.afresh(agent, prior, world):
            stage = Stage.of(prior, world)
            with probing.supported():
                agent.check_prior(prior)
            _trace_agent(agent, stage)
        if run:
            _run_agent(agent, prior, world, engine, random_ties)


def _run_agent(
    agent: Agent, prior: Belief, world: Any, engine: EngineChoice, random_ties: bool
) -> None:
    rehearsal = short_run(prior, agent, world, {"reward": "reward", "state": _Checksums()})
    played = rehearsal.run()
    if played["failed"].any():
        fail(agent, "act", "chose an invalid action: its scores were NaN, or it was out of range")
    if random_ties and _arms_are_alike(prior) and len(first := set(played["action"][:, 0])) == 1:
        fail(
            agent,
            "act",
            f"starts with action {min(first)} on every seed, though all are tied: break ties with "
            "itcb.random_argmax, or pass random_ties=False if that is meant",
        )
    check_engine(engine, agent, rehearsal, played)


def _trace_agent(agent: Agent, stage: Stage) -> None:
    agent = traced(agent, "with_first_context", stage.context)
    state = traced(agent, "init", KEY, stage.prior, np.int32(PERIODS))
    if stage.new_context is not None:
        state = traced(agent, "observe", state, stage.new_context)
    action = traced(agent, "act", KEY, state)
    probing.check_action(agent, "act", action, stage.action, stage.other_forms)
    updated = traced(agent, "update", state, action, stage.outcome)
    probing.check_unchanged(agent, "update", state, updated)
    if stage.new_context is not None:
        shown = traced(agent, "observe", state, stage.new_context)
        probing.check_unchanged(agent, "observe", state, shown)


class _Checksums(Snapshot):
    """A number for each array of the state, since a wrong state may take long to change an action."""

    reads_belief: ClassVar[bool] = False

    def measure(self, moment: Moment) -> dict[str, Array]:
        return {
            "_".join(re.findall(r"\w+", jax.tree_util.keystr(path))) or "array": _checksum(leaf)
            for path, leaf in jax.tree.leaves_with_path(moment.state)
        }


def _checksum(leaf: Any) -> Array:
    numbers = jnp.real(jnp.ravel(checks.key_words(leaf))).astype(float)
    weights = jnp.asarray(np.random.default_rng(0).normal(size=numbers.size), float)
    return jnp.sum(weights * jnp.where(jnp.isfinite(numbers), numbers, 1))


def _arms_are_alike(prior: Any) -> bool:
    if not ARM_VARIANCES.is_offered_by(prior) or prior.get_action_space().drawn != "never":
        return False
    marginals = np.stack([prior.action_means(), prior.action_variances()])
    return marginals.shape[1] > 1 and not np.ptp(marginals, axis=1).any()
