"""The protocols that carry every model. Each is written for one seed.

A period is one decision: a pull of a bandit's arm, or an MDP's whole episode, whose action is a
policy and whose outcome is a trajectory.
"""

from itcb_jax.protocols.belief import Belief
from itcb_jax.protocols.confidence import Confidence, ConfidenceSet, Construction, SetSettings
from itcb_jax.protocols.environment import Environment, World, drawn_from, optimal_value
from itcb_jax.protocols.errors import AssumptionWarning, UnsupportedError, lacks, optional
from itcb_jax.protocols.guarantee import Ceiling, Form, Guarantee, IndependentArms, Terms
from itcb_jax.protocols.space import ActionSpace, History, Learner

__all__ = [
    "ActionSpace",
    "AssumptionWarning",
    "Belief",
    "Ceiling",
    "Confidence",
    "ConfidenceSet",
    "Construction",
    "Environment",
    "Form",
    "Guarantee",
    "History",
    "IndependentArms",
    "Learner",
    "SetSettings",
    "Terms",
    "UnsupportedError",
    "World",
    "drawn_from",
    "lacks",
    "optimal_value",
    "optional",
]
