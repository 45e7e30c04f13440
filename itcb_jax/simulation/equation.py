"""Both sides of Equation 1, by Monte Carlo with the posterior held fixed."""

from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
from jax import Array, lax

from itcb_jax.capabilities import EXACT_INFORMATION, GUARANTEE, POSTERIOR_DRAWS, Capability
from itcb_jax.numerics import checks, random
from itcb_jax.numerics.struct import static
from itcb_jax.protocols import Belief, Guarantee, Terms, UnsupportedError
from itcb_jax.simulation.confidence_recorders import AtConfidence
from itcb_jax.simulation.recorders import Moment

MOST_DRAWS = 10**6


def equation_sides(
    key: Array, belief: Belief, act: Callable[[Array], Any], terms: Terms | None, draws: int
) -> dict[str, Array]:
    """Average over environments from ``belief``, each with an independent action ``act(key)``."""

    guarantee = belief.guarantee() if GUARANTEE.is_offered_by(belief) else Guarantee()

    def trial(index: Array) -> tuple[Array, Array, Array]:
        world_key, action_key, outcome_key = random.split(random.fold_in(key, index), 3)
        environment, action = belief.sample(world_key), act(action_key)
        outcome = environment.step(outcome_key, action)
        cold = guarantee.outcome_slack(outcome)
        regret = environment.optimal_value() - environment.value(action)
        return regret, belief.information(action, outcome), jnp.asarray(cold, float)

    regrets, gains, colds = lax.map(trial, jnp.arange(draws))
    sides = {"regret": regrets.mean(), "information": gains.mean()}
    if terms is None:
        return sides
    root, slack = jnp.sqrt(gains.mean()), terms.failure + colds.mean()
    bound = terms.coefficient * root + slack
    # The delta method: each draw's influence on the bound, and then on the sides' ratio.
    on_bound = colds + terms.coefficient * gains / jnp.where(root > 0, 2 * root, 1)
    influences = regrets - on_bound * regrets.mean() / jnp.where(bound > 0, bound, 1)
    return sides | {"slack": slack, "bound": bound, "error": influences.std(ddof=1) / draws**0.5}


class Equation(AtConfidence, kind="equation"):
    """Equation 1 for the next period: expectations under this seed's posterior, not its world.

    The parts are ``regret``, ``information``, ``slack`` (epsilon), ``bound`` (the right side) and
    ``error`` (over ``bound``, the standard error of the two sides' ratio). A model with no Gamma
    gives the first two. Each recorded period costs as much as ``draws`` periods of the run.
    """

    draws: int = static(default=32)

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "draws", checks.count("draws", self.draws, 2, MOST_DRAWS))

    def needs(self) -> list[Capability]:
        return [POSTERIOR_DRAWS, EXACT_INFORMATION]

    def measure(self, moment: Moment) -> dict[str, Array]:
        try:
            terms = self.terms_at(moment)
        except UnsupportedError:
            terms = None
        return equation_sides(
            moment.key,
            moment.belief,
            lambda key: moment.agent.act(key, moment.state),
            terms,
            self.draws,
        )
