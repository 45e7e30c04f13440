"""Whether the baselines compute what itcb_jax does: a ratio means nothing otherwise."""

import math
from dataclasses import replace

from benchmarks.cases import FORMULAS, INDEX_AGENTS, UCB
from benchmarks.problems import (
    Bernoulli,
    Continuing,
    Drifting,
    Factored,
    Gaussian,
    GaussianProcess,
    Linear,
    Logistic,
    Subsets,
    Switching,
    Tabular,
    UnknownNoise,
)
from benchmarks.processes import Processes
from benchmarks.tasks import Run, Task
from benchmarks.worker import Figures

STANDARD_ERRORS, FEWEST_SEEDS = 4, 64
RELATIVE_ERROR = 1e-4
"""For a formula's total, in float32."""

_BANDIT, _MDP, _RING = Linear(3, 8), Tabular(3, 2, 4), Factored((2, 3, 2), 2, 4)
# The paper's bonuses hide the estimates for thousands of episodes: scaled down, all of both matter.
CHECKS = [
    (Run(Bernoulli(5), 100, 4096), ["numba"]),
    *((Run(Bernoulli(5), 100, 8192, agent), ["numba"]) for agent in INDEX_AGENTS),
    (Run(Gaussian(5), 100, 4096), ["numba"]),
    (Run(_BANDIT, 100, 4096), ["numba", "jax"]),
    (Run(_BANDIT, 100, 4096, UCB, scale=1.0), ["numba"]),
    (Run(GaussianProcess(20), 50, 2048), ["numba"]),
    (Run(_MDP, 30, 1024), ["numba", "jax"]),
    (Run(_MDP, 100, 8192, UCB, scale=0.1), ["numba"]),
    (Run(_RING, 50, 2048), ["numba"]),
    (Run(_RING, 100, 1024, UCB, scale=0.06), ["numba"]),
    (Run(UnknownNoise((5,)), 100, 4096), ["numba"]),
    (Run(Subsets(6, 2), 100, 4096), ["numba"]),
    (Run(Continuing(3, 2), 200, 4096, "tsde"), ["numba"]),
    (Run(Logistic(2, 5), 50, 4096), ["numba"]),
    (Run(Drifting(3, 0.9), 100, 4096), ["numba"]),
    (Run(Switching(3, 0.05, 0.9), 100, 4096), ["numba"]),
]


def gap(ours: Figures, theirs: Figures) -> float | None:
    """The difference between the two results, as a share of what is allowed, if they compare."""
    if "total" in ours and "total" in theirs:
        return abs(ours["total"] / theirs["total"] - 1) / RELATIVE_ERROR
    if not all("regret" in side and side["seeds"] >= FEWEST_SEEDS for side in (ours, theirs)):
        return None
    if ours.get("periods") != theirs.get("periods"):
        return None
    # Regret is skewed, so a few seeds understate its spread: both sides' is that of the larger sample.
    spread = max(ours, theirs, key=lambda side: side["seeds"])["spread"]
    error = spread * math.sqrt(1 / ours["seeds"] + 1 / theirs["seeds"])
    return abs(ours["regret"] - theirs["regret"]) / (STANDARD_ERRORS * error)


def _comparisons() -> list[tuple[str, Task, Task, bool]]:
    """A label, the two tasks, and whether they should agree."""
    listed: list[tuple[str, Task, Task, bool]] = []
    for run, rivals in CHECKS:
        ours, label = replace(run, shares="all"), f"{run.problem}, {run.agent}"
        listed += [(f"{label}: {by}", ours, replace(ours, by=by), True) for by in rivals]
        if run.scale:
            wrong = replace(ours, by="numba", scale=1.5 * run.scale)
            listed.append((f"{label}: a wrong bonus must differ", ours, wrong, False))
    for formula in {formula.name: formula for formula in FORMULAS}.values():
        small = replace(formula, count=100, size=5, shares="all")
        # Left with by="sweep", it shares the sweeps' process and imports.
        listed.append((f"{formula.name}: scipy", small, replace(small, by="scipy"), True))
    return listed


def check_all(processes: Processes) -> list[str]:
    """Print each comparison, and return the labels of those that failed."""
    failures = []
    for label, *tasks, should_agree in _comparisons():
        ours, theirs = map(processes.measure, tasks)
        share = gap(ours, theirs)
        if share is None:
            print(
                f"FAILED {label}", *(side.get("error", side) for side in (ours, theirs)), sep="\n"
            )
            failures.append(label)
            continue
        passed = share <= 1 if should_agree else share > 1
        values = " and ".join(f"{x.get('regret', x.get('total')):.6g}" for x in (ours, theirs))
        print(
            f"{'ok' if passed else 'FAILED':6} {label}: {values}, {share:.2f} of the tolerance",
            flush=True,
        )
        failures += [] if passed else [label]
    return failures
