"""horizon_ucb against Thompson sampling, on problems that chose none of its constants.

``python -m benchmarks.horizon_regret`` prints the table in docs/horizon.md. Give it one core.
"""

import time
from typing import Any

import jax
import numpy as np

import itcb_jax as itcb
from itcb_jax.reproduce.problems import ring

PERIODS = 1000
GRID = np.stack(np.meshgrid(*[np.linspace(0, 1, 7)] * 2), -1).reshape(-1, 2)
LINE = np.linspace(0, 1, 50)
CHAIN = [4, 3, 3], [3], [[0, 3], [0, 1], [1, 2, 3]], [[2], [1, 3]]
# The most that a kind's ratios may be, and each problem's prior and seeds.
PROBLEMS: dict[float, dict[str, tuple[Any, int]]] = {
    0.75: {
        "Tabular 7, 3, 7": (itcb.tabular_mdp(7, 3, 7), 2048),
        "Tabular 12, 3, 5": (itcb.tabular_mdp(12, 3, 5), 1024),
        "Tabular 15, 4, 10": (itcb.tabular_mdp(15, 4, 10), 512),
        "Tabular 20, 2, 20": (itcb.tabular_mdp(20, 2, 20), 512),
        "Tabular 5, 2, 5, `by_step`": (itcb.tabular_mdp(5, 2, 5, by_step=True), 1024),
        "Tabular 9, 2, 9, Gaussian rewards": (
            itcb.tabular_mdp(9, 2, 9, reward_prior=itcb.gaussian_rewards(0, 1, 0.5)),
            2048,
        ),
        "Linear, 30 actions, d = 5": (itcb.linear_bandit(itcb.sphere_actions(30, 5)), 8192),
        "Linear, 50 actions, d = 12": (itcb.linear_bandit(itcb.sphere_actions(50, 12)), 2048),
        "Linear, 100 actions, d = 20": (itcb.linear_bandit(itcb.sphere_actions(100, 20)), 1024),
        "Contextual, 10 actions, d = 6": (
            itcb.contextual_linear_bandit(itcb.sphere_actions(10, 6)),
            2048,
        ),
        "Gaussian, 20 arms": (itcb.gaussian_bandit(20), 8192),
    },
    0.65: {f"Bernoulli, {n} arms": (itcb.bernoulli_bandit(n), 16384) for n in (5, 8, 20)},
    0.8: {
        "Process, RBF, 50 points": (
            itcb.gaussian_process_bandit("rbf", LINE, length_scale=0.2, noise_std=0.5),
            4096,
        ),
        "Process, Matérn 5/2, 7 x 7 points": (
            itcb.gaussian_process_bandit("matern52", GRID, length_scale=0.4, noise_std=0.3),
            1024,
        ),
    },
    0.85: {
        "Factored, ring of 4": (ring(4), 2048),
        "Factored, ring of 6": (ring(6), 512),
        "Factored, sizes 4, 3, 3": (itcb.factored_mdp(*CHAIN, horizon=6), 512),
    },
    # Where it does less well. They helped to choose its form.
    np.inf: {
        "Tabular 6, 3, 6, nearly deterministic": (
            itcb.tabular_mdp(6, 3, 6, transition_prior=0.02, reward_prior=(0.2, 0.2)),
            2048,
        ),
        "Bernoulli, 10 arms, Beta(0.05, 0.05)": (
            itcb.bernoulli_bandit(10, reward_prior=(0.05, 0.05)),
            4096,
        ),
        "Linear, 30 actions, d = 5, noise 0.05": (
            itcb.linear_bandit(itcb.sphere_actions(30, 5), noise_std=0.05),
            4096,
        ),
        "Linear, 200 actions, d = 8, noise 0.2": (
            itcb.linear_bandit(itcb.sphere_actions(200, 8)(jax.random.key(1)), noise_std=0.2),
            4096,
        ),
        "Linear, 1,000 actions, d = 5": (
            itcb.linear_bandit(itcb.sphere_actions(1000, 5)(jax.random.key(0))),
            2048,
        ),
    },
}


def timed_regrets(prior: Any, agent: itcb.Agent, seeds: int) -> tuple[np.ndarray, float]:
    """Each seed's regret, and the processor's time once the program is compiled."""
    itcb.sweep(prior, agent, 2, seeds, record="regret", at=[2])
    start = time.process_time()
    results = itcb.sweep(prior, agent, PERIODS, seeds, seed=14, record="regret", at=[PERIODS])
    return results["regret"].values.ravel().astype(float), time.process_time() - start


def main() -> None:
    print("| Problem | Seeds | Thompson's regret | Mean | 99th percentile | Time |")
    print("|---|---|---|---|---|---|")
    for target, problems in PROBLEMS.items():
        for name, (prior, seeds) in problems.items():
            theirs, their_time = timed_regrets(prior, itcb.thompson(), seeds)
            ours, our_time = timed_regrets(prior, itcb.horizon_ucb(), seeds)
            ratio = ours.mean() / theirs.mean()
            margin = 1.96 * (ours - ratio * theirs).std(ddof=1) / seeds**0.5 / theirs.mean()
            tail = np.quantile(ours, 0.99) / np.quantile(theirs, 0.99)
            verdict = "" if ratio + margin <= target else f" (target {target})"
            print(
                f"| {name} | {seeds:,} | {theirs.mean():.1f} | {ratio:.3f} ± {margin:.3f}{verdict} "
                f"| {tail:.2f} | {our_time / their_time:.2f} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
