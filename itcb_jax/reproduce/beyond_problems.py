"""The problems on which this project's own results are checked."""

from typing import Any, NamedTuple

import numpy as np
import xarray as xr
from jax import Array

from itcb_jax.agents.greedy import greedy
from itcb_jax.agents.horizon_ucb import horizon_ucb
from itcb_jax.agents.thompson import thompson
from itcb_jax.models.bernoulli.bandit import bernoulli_bandit
from itcb_jax.models.gaussian.bandit import gaussian_bandit
from itcb_jax.models.linear.gaussian_process import gaussian_process_bandit
from itcb_jax.models.linear.priors import linear_bandit
from itcb_jax.models.mdp.priors import tabular_mdp
from itcb_jax.reproduce.problems import ring, spread_periods, unit_actions
from itcb_jax.reproduce.section import Sizes
from itcb_jax.simulation.recorders import Moment, Recorder
from itcb_jax.sweeps.sweep import sweep

PERIODS = 1000
ARMS = 10
THEIRS, OURS = "Thompson", "horizon UCB"


class PluggedIn(Recorder):
    """Regret as if the posterior mean were the truth: the control for two recorders that do better."""

    def measure(self, moment: Moment, action: Any, outcome: Any) -> Array:
        estimate = moment.belief.mean_environment()
        return estimate.optimal_value() - estimate.value(action)


class Contest(NamedTuple):
    """Thompson sampling and ``horizon_ucb``, on the same worlds."""

    title: str
    prior: Any
    share: float
    """The most of Thompson's regret that ``horizon_ucb`` is claimed to have."""
    results: xr.Dataset

    def final(self, quantity: str, agent: str | list[str]) -> Any:
        """[seed], or [seed, agent]."""
        return self.results[quantity].isel(period=-1).sel(agent=agent).transpose("seed", ...).values


def contests(sizes: Sizes) -> dict[str, Contest]:
    def run(title: str, prior: Any, share: float, *names: str, **recorders: Recorder) -> Contest:
        agents = {THEIRS: thompson(), OURS: horizon_ucb()}
        agents |= {"greedy": greedy()} if recorders else {}
        record = {name: name for name in ("regret", *names)} | recorders
        at, seeds = spread_periods(PERIODS), 2 * sizes.seeds
        return Contest(
            title, prior, share, sweep(prior, agents, PERIODS, seeds, record=record, at=at)
        )

    scored = "certificate", "adjusted_regret"
    informed = *scored, "information", "best_action_information"
    linear, points = linear_bandit(unit_actions(30, 5)), np.linspace(0, 1, 20)
    process = gaussian_process_bandit("rbf", points, length_scale=0.2, noise_std=0.5)
    tabular = tabular_mdp(sizes.states, 2, sizes.horizon)
    return {
        "bernoulli": run(
            f"{ARMS} Bernoulli arms", bernoulli_bandit(ARMS), 0.65, *informed, plugged=PluggedIn()
        ),
        "gaussian": run(f"{ARMS} Gaussian arms", gaussian_bandit(ARMS), 0.75),
        "linear": run("30 actions in 5 dimensions", linear, 0.75, *scored, "information"),
        "process": run("a Gaussian process at 20 points", process, 0.8),
        "tabular": run(f"a tabular MDP of {sizes.states} states", tabular, 0.75, *scored),
        "factored": run(f"a ring of {sizes.factors} factors", ring(sizes.factors), 0.85),
    }
