"""The conformance check of agents."""

import numpy as np

from itcb_jax.agents.base import Agent
from itcb_jax.conformance import probing
from itcb_jax.conformance.probing import KEY, fail, traced
from itcb_jax.conformance.stage import PERIODS, Stage, short_run
from itcb_jax.models.bandit import BanditBelief
from itcb_jax.protocols import Belief, Environment, UnsupportedError


def check_agent(
    agent: Agent,
    prior: Belief,
    world: Belief | Environment | None = None,
    *,
    run: bool = True,
    random_ties: bool = True,
) -> None:
    """Raise a :class:`ConformanceError` unless the agent keeps its protocol on this model.

    Tracing shows that its methods are pure and work on traced numbers, that its actions have the
    model's shape, and that its state keeps its own. A short run shows that its actions are valid.

    Args:
        agent: the agent to check.
        prior: a model that it is meant for.
        world: as for ``sweep``.
        run: whether to compile and run it too.
        random_ties: whether to demand that, on a bandit whose arms are all alike, the first choice
            varies from seed to seed.

    >>> import itcb_jax as itcb
    >>> check_agent(itcb.thompson(), itcb.bernoulli_bandit(3), run=False)
    """
    probing.check_fields("agent", agent, Agent, "itcb.Agent")
    stage, agent = Stage.of(prior, world), agent.resolved(PERIODS)
    state = traced(agent, "init", KEY, stage.prior, np.int32(PERIODS))
    probing.check_action(agent, "act", traced(agent, "act", KEY, state), stage.action)
    updated = traced(agent, "update", state, stage.action, stage.outcome)
    probing.check_unchanged(agent, "update", state, updated)
    if stage.new_context is not None:
        shown = traced(agent, "observe", state, stage.new_context)
        probing.check_unchanged(agent, "observe", state, shown)
    if not run:
        return

    played = short_run(prior, agent, world, "reward")
    if played["failed"].any():
        fail(agent, "act", "chose an invalid action: its scores were NaN, or it was out of range")
    if random_ties and _arms_are_alike(prior) and len(first := set(played["action"][:, 0])) == 1:
        fail(
            agent,
            "act",
            f"starts with action {min(first)} on every seed, though all are tied: break ties with "
            "itcb.random_argmax, or pass random_ties=False if that is meant",
        )


def _arms_are_alike(prior: Belief) -> bool:
    if not isinstance(prior, BanditBelief) or getattr(prior, "draw_actions", None) is not None:
        return False
    try:
        marginals = np.stack([prior.action_means(), prior.action_variances()])
    except (NotImplementedError, UnsupportedError):
        return False
    return marginals.shape[1] > 1 and not np.ptp(marginals, axis=1).any()
