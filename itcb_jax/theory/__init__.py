"""The paper's regret bounds, information ceilings, confidence sets and conjectures, and floors."""

from itcb_jax.protocols.stated import guarantee
from itcb_jax.simulation.confidence_recorders import Coverage, Rate, TransitionWidth, Width
from itcb_jax.simulation.equation import Equation
from itcb_jax.simulation.posterior_recorders import BestActionInformation
from itcb_jax.theory.bound import Bound
from itcb_jax.theory.ceilings import information_ceiling
from itcb_jax.theory.confidence import (
    calibrated_rate,
    outcome_confidence_set,
    reward_confidence_set,
    subgaussian_rate,
)
from itcb_jax.theory.conjectures import conjecture_ratio, dirichlet_ceiling, symmetric_information
from itcb_jax.theory.floors.floor import Floor, regret_floor
from itcb_jax.theory.floors.optimum import has_optimal_regret, optimal_regret
from itcb_jax.theory.regret import cumulative_bound, rate, regret_bound, slack_sum, thompson_bound

__all__ = [
    "BestActionInformation",
    "Bound",
    "Coverage",
    "Equation",
    "Floor",
    "Rate",
    "TransitionWidth",
    "Width",
    "calibrated_rate",
    "conjecture_ratio",
    "cumulative_bound",
    "dirichlet_ceiling",
    "guarantee",
    "has_optimal_regret",
    "information_ceiling",
    "optimal_regret",
    "outcome_confidence_set",
    "rate",
    "regret_bound",
    "regret_floor",
    "reward_confidence_set",
    "slack_sum",
    "subgaussian_rate",
    "symmetric_information",
    "thompson_bound",
]
