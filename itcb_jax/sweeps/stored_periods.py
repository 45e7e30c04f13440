"""Where ``at`` is left out, a store's own periods serve if the usual ones would mean running again."""

import numpy as np

from itcb_jax.simulation.recording import RECORDED_BY_DEFAULT, roundest
from itcb_jax.sweeps.manifest import Manifest
from itcb_jax.sweeps.plan import Plan
from itcb_jax.sweeps.stages import Stages


def at_stored_periods(plan: Plan, stages: Stages | None) -> Plan:
    """That is so when fewer periods are asked for, and in a store of format 1."""
    if plan.is_recorded_chosen or stages is None:
        return plan
    usual, last = plan.recorded, int(plan.recorded[-1])
    if any(np.isin(usual, stage.recorded).all() for stage in stages.all):
        return plan
    spreads = sorted(filter(_is_spread, stages.all), key=lambda stage: stage.periods)
    holding = [stage for stage in spreads if last in stage.recorded]
    shorter = [stage for stage in spreads if stage.periods < last]
    if not (nearest := holding[:1] or shorter[-1:]):
        return plan
    candidates = np.union1d(nearest[0].recorded, usual[usual > nearest[0].periods])
    chosen = candidates[candidates <= last] if holding else roundest(candidates, last)
    recorded = np.union1d(chosen, plan.grid.get("periods", [last]))
    return plan if np.array_equal(recorded, usual) else plan.recording(recorded)


def _is_spread(stage: Manifest) -> bool:
    """Whether its periods look like a default."""
    extra = len(stage.recorded) - RECORDED_BY_DEFAULT
    return 0 <= extra <= len(stage.grid.get("periods", [])) and stage.recorded[-1] == stage.periods
