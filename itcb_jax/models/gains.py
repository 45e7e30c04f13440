"""Each action's regret, and what its outcome would tell of the best action."""

from typing import Any, Literal

from itcb_jax.models import mutual_information
from itcb_jax.models.bandit import BanditBelief
from itcb_jax.models.best_action import BestActionMoments
from itcb_jax.models.best_arm import best_arm
from itcb_jax.models.marginals import BetaMarginals, NormalMarginals

Information = Literal["variance", "mutual"]

MOST_ARMS = 2048


def is_integrable(belief: BanditBelief) -> bool:
    return (
        getattr(belief, "has_independent_arms", False)
        and belief.marginal_family is not None
        and getattr(belief, "clip", None) is None
        and belief.arms <= MOST_ARMS
        and belief.is_ranked_by_means()
    )


def by_quadrature(belief: Any, information: Information) -> BestActionMoments:
    means = belief.action_means()
    if belief.marginal_family == "beta":
        a, b = belief.alpha.T
        best = best_arm(BetaMarginals.of(a, b))
        if information == "mutual":
            gains = mutual_information.of_coins(best, means, b / (a + b))
            return BestActionMoments(best.regrets(means), gains)
    else:
        best = best_arm(NormalMarginals.of(means, belief.action_variances()))
    return BestActionMoments(best.regrets(means), best.variances())
