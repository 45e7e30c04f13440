"""What tells a continuing MDP from the other models."""

from itcb_jax.capabilities import TABULAR_RANGE, Capability
from itcb_jax.protocols import Belief


def is_continuing(prior: Belief) -> bool:
    return bool(getattr(prior.get_action_space(), "is_continuing", False))


SEPARATE_PERIODS = Capability(
    "periods that each start afresh",
    condition=lambda prior: not is_continuing(prior),
    demand="it never resets, so no one step is best by itself. Its Thompson sampling is "
    "itcb.tsde(), and its measure is regret",
)
DRAWN_RULES = Capability(
    "the best actions of a drawn MDP that never ends",
    ("drawn_rule", "update"),
    is_continuing,
    "it is not a continuing_mdp. Use itcb.thompson()",
)
TABULAR_COUNTS = Capability(
    TABULAR_RANGE.name,
    condition=lambda prior: is_continuing(prior) or TABULAR_RANGE.is_offered_by(prior),
    demand="it is neither a tabular_mdp nor a continuing_mdp. A tabular_mdp prior can learn a "
    "factored world as world=itcb.flatten(world)",
)
