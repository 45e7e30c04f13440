"""Checks a device's results against the CPU's, and times both."""

import dataclasses
import math
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np

from itcb_jax.agents.base import Agent
from itcb_jax.agents.thompson import thompson
from itcb_jax.agents.ucb import information_ucb
from itcb_jax.engine.selection import EngineChoice
from itcb_jax.models.bernoulli.bandit import bernoulli_bandit
from itcb_jax.models.linear.priors import linear_bandit
from itcb_jax.models.mdp.priors import tabular_mdp
from itcb_jax.numerics import checks
from itcb_jax.numerics.target import default_device
from itcb_jax.protocols import Belief
from itcb_jax.sweeps.sweep import sweep

_STANDARD_ERRORS = 4
# Where no seed's actions differ, the standard error is of rounding alone, which may be one-sided.
_ROUNDING = 1e-4
_FEWEST_SEEDS = 64
# An accelerator shows its speed only when it is full, so it runs this many times the seeds.
_FILLING = 16
# The points of a grid share a tile, in a program of their own.
_GRID = {"scale": [0.3, 1.0]}


def _linear() -> Belief:
    actions = np.random.default_rng(0).standard_normal((100, 10))
    return linear_bandit(actions / np.linalg.norm(actions, axis=1, keepdims=True))


CASES: dict[str, Callable[[], tuple[Belief, Agent | Callable[[float], Agent]]]] = {
    "Bernoulli, Thompson": lambda: (bernoulli_bandit(10), thompson()),
    "linear, Thompson": lambda: (_linear(), thompson()),
    "linear, grid of UCBs": lambda: (_linear(), lambda scale: information_ucb(scale=scale)),
    "tabular MDP, Thompson": lambda: (tabular_mdp(10, 4, 10), thompson()),
}


class Timed(NamedTuple):
    regrets: np.ndarray
    """Each seed's, at the end."""
    rate: float
    """Seed-periods a second, once compiled."""


class Comparison(NamedTuple):
    """One model's runs. Both sides meet the same worlds, so their seeds are compared in pairs."""

    ours: Timed
    reference: Timed

    @property
    def difference(self) -> float:
        return float(np.mean(self.ours.regrets - self.reference.regrets))

    @property
    def allowed(self) -> float:
        """The largest difference that chance and rounding explain."""
        gaps = self.ours.regrets - self.reference.regrets
        error = gaps.std(ddof=1) / math.sqrt(len(gaps))
        return float(_STANDARD_ERRORS * error + _ROUNDING * abs(self.reference.regrets.mean()))

    @property
    def agrees(self) -> bool:
        return abs(self.difference) <= self.allowed


@dataclasses.dataclass(frozen=True)
class DeviceCheck:
    """Print it for a table."""

    title: str
    comparisons: dict[str, Comparison]

    @property
    def passed(self) -> bool:
        return all(x.agrees for x in self.comparisons.values())

    def __str__(self) -> str:
        line = "{:<22}{:>10}{:>11}{:>12}{:>10}{:>12}{:>12}  {}".format
        header = "", "regret", "reference", "difference", "allowed", "periods/s", "reference", ""
        rows = [
            line(
                name,
                *(f"{side.regrets.mean():.4g}" for side in pair),
                *(f"{x:.2g}" for x in (pair.difference, pair.allowed)),
                *(f"{side.rate:.3g}" for side in pair),
                "agrees" if pair.agrees else "DIFFERS",
            )
            for name, pair in self.comparisons.items()
        ]
        verdict = "Passed." if self.passed else "FAILED: do not trust this device's results."
        return "\n".join([self.title, line(*header).rstrip(), *rows, verdict])


def check_device(seeds: int = 2048, periods: int = 200) -> DeviceCheck:
    """Run four small problems on JAX's default device and on the CPU, and compare their regrets.

    If the default device is the CPU, its usual engine is compared with plain ``jax.vmap`` instead.

    Args:
        seeds: how many seeds to compare, at least 64. More can show a smaller fault.
        periods: how many periods each seed runs.

    Returns:
        Its ``passed`` says whether every mean regret agrees within four standard errors. Printing
        it shows the regrets and the speeds.
    """
    seeds, periods = checks.count("seeds", seeds, _FEWEST_SEEDS), checks.count("periods", periods)
    device, cpu = default_device(), _cpu()
    is_cpu = device.platform == "cpu"

    def timed(case: str, place: jax.Device, engine: EngineChoice, count: int) -> Timed:
        prior, agent = CASES[case]()
        grid = None if isinstance(agent, Agent) else _GRID
        settings: Any = {"record": "regret", "engine": engine, "grid": grid}
        with jax.default_device(place):
            for _ in "compiled", "timed":
                began = time.perf_counter()
                found = sweep(prior, {case: agent}, periods, count, **settings)
        seconds = time.perf_counter() - began
        regrets = found["regret"].values[..., -1].reshape(-1, count).astype(float)
        return Timed(regrets[:, :seeds].mean(0), regrets.size * periods / seconds)

    comparisons = {
        case: Comparison(
            timed(case, device, "auto", seeds if is_cpu else _FILLING * seeds),
            timed(case, cpu, "vmap" if is_cpu else "auto", seeds),
        )
        for case in CASES
    }
    title = (
        "JAX's default device is the CPU, so its usual engine is checked, with 'vmap' as reference."
        if is_cpu
        else f"{device.device_kind}, with all the CPU's cores as reference."
    )
    return DeviceCheck(title, comparisons)


def _cpu() -> jax.Device:
    try:
        return jax.local_devices(backend="cpu")[0]
    except RuntimeError as error:
        raise ValueError("the check needs the CPU as well: add cpu to JAX_PLATFORMS") from error
