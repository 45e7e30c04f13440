"""Compiles the sweep's programs for an H100, which need not be present, and counts their work.

Nothing runs: this shows what XLA would ask of the card, and never how long that takes.
"""

import argparse
import importlib.util
import json
import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import jax

import itcb_jax as itcb
from benchmarks import results, tables
from benchmarks.hlo import Cost, Module
from benchmarks.problems import Linear
from benchmarks.tasks import CHECKOUT
from itcb_jax.sweeps.plan import plan_sweep

SAVED = results.FOLDER / "compiled" / "h100.json"
PAGE = CHECKOUT / "docs" / "gpu.md"
LANES = 4096
PERIODS = 1000
COMPILE_SECONDS = 30

# The H100 SXM, as XLA describes a card.
_CARD = {
    "cuda_compute_capability": "{ major: 9 }",
    "core_count": 132,
    "fpus_per_core": 128,
    "clock_rate_ghz": 1.98,
    "threads_per_warp": 32,
    "threads_per_block_limit": 1024,
    "threads_per_core_limit": 2048,
    "block_dim_limit_x": 2**31 - 1,
    "block_dim_limit_y": 2**16 - 1,
    "block_dim_limit_z": 2**16 - 1,
    "registers_per_core_limit": 2**16,
    "registers_per_block_limit": 2**16,
    "shared_memory_per_block": 48 * 2**10,
    "shared_memory_per_block_optin": 227 * 2**10,
    "shared_memory_per_core": 228 * 2**10,
    "l2_cache_size": 50 * 2**20,
    "device_memory_size": 79 * 2**30,
    "memory_bandwidth": 3_350 * 10**9,
}


class Case(NamedTuple):
    prior: Callable[[], Any]
    agent: str = "thompson"
    launches: int | None = None
    """The most that a period should take."""
    excuse: str = ""
    """Why the host must read conditions."""
    world: Callable[[], Any] = lambda: None


def _linear(dim: int, actions: int) -> Callable[[], Any]:
    return lambda: Linear(dim, actions).prior(itcb)


_REPLANS = "replans"
CASES = {
    "Bernoulli, 10 arms": Case(lambda: itcb.bernoulli_bandit(10), launches=16),
    "linear d=10 K=100": Case(_linear(10, 100), launches=16),
    "tabular S=10 A=4 H=10": Case(lambda: itcb.tabular_mdp(10, 4, 10), launches=60),
    "linear d=50 K=1000": Case(_linear(50, 1000)),
    "tabular S=50 A=5 H=20": Case(lambda: itcb.tabular_mdp(50, 5, 20)),
    "linear d=10 K=100, information_ucb": Case(_linear(10, 100), "information_ucb"),
    "linear d=10 K=100, lin_ucb": Case(_linear(10, 100), "lin_ucb"),
    "unknown noise, 10 arms": Case(lambda: itcb.normal_gamma_bandit(10)),
    "drifting, 10 arms": Case(lambda: itcb.drifting_bandit(10)),
    "switching, 10 arms": Case(
        lambda: itcb.bernoulli_bandit(10),
        world=lambda: itcb.worlds.switching(itcb.bernoulli_bandit(10), every=100),
    ),
    "semi-bandit, 5 of 20": Case(lambda: itcb.semi_bandit(20, 5)),
    "semi-bandit, 10 of 100": Case(lambda: itcb.semi_bandit(100, 10)),
    "semi-bandit, paths on a 4x4 grid": Case(lambda: itcb.semi_bandit(edges=itcb.grid_edges(4, 4))),
    "sparse S=1000 A=4 H=5": Case(lambda: itcb.tabular_mdp(1000, 4, 5)),
    "linear d=400 K=1000": Case(_linear(400, 1000)),
    "linear d=10 K=5000, lin_ucb": Case(_linear(10, 5000), "lin_ucb"),
    "switching, tabular S=100 A=2 H=3": Case(
        lambda: itcb.tabular_mdp(100, 2, 3),
        world=lambda: itcb.worlds.switching(itcb.tabular_mdp(100, 2, 3), every=100),
    ),
    "tabular S=40 A=2 H=3, opsrl": Case(lambda: itcb.tabular_mdp(40, 2, 3), "opsrl"),
    "linear d=50 K=1000, lin_ucb": Case(_linear(50, 1000), "lin_ucb", excuse="repairs"),
    "logistic d=5 K=50": Case(
        lambda: itcb.logistic_bandit(Linear(5, 50).features()), excuse="converges"
    ),
    "continuing S=10 A=4, tsde": Case(lambda: itcb.continuing_mdp(10, 4), "tsde", excuse=_REPLANS),
}


def absent_card() -> jax.sharding.Sharding:
    """A placement that makes ``jit`` compile for the H100."""
    if not any(importlib.util.find_spec(f"jax_cuda{major}_plugin") for major in (12, 13)):
        raise SystemExit(
            "This needs JAX's CUDA plugin, but no GPU. On Linux, with JAX 0.12 or later, run:\n"
            f'  pip install "jax[cuda13]=={jax.__version__}"'
        )
    from jax.experimental import topologies

    os.environ["JAX_SKIP_CUDA_CONSTRAINTS_CHECK"] = "1"
    jax.config.update("jax_platforms", "cpu")
    jax.devices()  # This loads the plugin.
    fields = " ".join(f"{name}: {value}" for name, value in _CARD.items())
    description = (
        f'gpu_device_info {{ {fields} }} platform_name: "CUDA" '
        'device_description_str: "NVIDIA H100 80GB HBM3" '
        "runtime_version { major: 13 } dnn_version_info { major: 9 minor: 20 }"
    )
    topology = topologies.get_topology_desc(
        platform="cuda", target_config=description, topology="1x1x1"
    )
    return jax.sharding.make_single_device_sharding(topology.devices[0])


def compiled_text(case: Case, card: jax.sharding.Sharding) -> str:
    agents = {"agent": getattr(itcb, case.agent)()}
    job = plan_sweep(case.prior(), agents, PERIODS, 1, world=case.world(), record="regret").first
    return str(job.kernel(platform="gpu").traced(LANES, "gpu", card).lower().compile().as_text())


def period_cost(text: str, replans: bool) -> Cost:
    """The loop over tiles holds one over blocks or rounds, and a block holds one over periods."""
    module = Module(text)
    loop = module.main_loop(module.entry)
    for _ in range(1 if replans else 2):
        loop = module.main_loop(loop.called[0])
    return module.trip(loop)


def measured(case: Case, card: jax.sharding.Sharding) -> dict[str, Any]:
    began = time.process_time()
    text = compiled_text(case, card)
    seconds = time.process_time() - began
    launches, reads, written = period_cost(text, case.excuse == _REPLANS)
    return {"launches": launches, "reads": reads, "bytes": written // LANES, "compile": seconds}


def _against(figure: float, most: int | None) -> str:
    if most is None:
        return f"{figure:,.0f}"
    return f"{figure:,.0f} (≤ {most}, {'met' if figure <= most else 'MISSED'})"


def table(rows: dict[str, Any]) -> str:
    header = "", "Launches", "Host reads", "Bytes written", "Compile, s", "JAX"
    lines = [
        [
            name,
            _against(row["launches"], case.launches),
            f"{row['reads']} ({case.excuse})" if case.excuse else _against(row["reads"], 0),
            f"{row['bytes']:,}",
            _against(row["compile"], COMPILE_SECONDS if case.launches else None),
            row["jax"],
        ]
        for name, case in CASES.items()
        if (row := rows.get(name))
    ]
    return tables.markdown(header, lines)


def rewritten(page: str, rows: dict[str, Any]) -> str:
    return tables.MARKED.sub(lambda match: f"{match[1]}\n{table(rows)}\n{match[3]}", page)


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.h100", description=__doc__)
    parser.add_argument("--only", default="", help="the cases whose names hold this text")
    parser.add_argument("--results", type=Path, help="save here, and leave the manual alone")
    options = parser.parse_args(arguments)
    if not (names := [name for name in CASES if options.only in name]):
        parser.error(f"--only matches none of: {'; '.join(CASES)}")
    card, path = absent_card(), options.results or SAVED
    rows = json.loads(path.read_text()) if path.exists() else {}
    path.parent.mkdir(parents=True, exist_ok=True)
    for name in names:
        print(f"Compiling {name}", flush=True)
        rows[name] = measured(CASES[name], card) | {"jax": jax.__version__} | results.stamp()
        path.write_text(json.dumps({x: rows[x] for x in CASES if x in rows}, indent=1) + "\n")
    print(table({name: rows[name] for name in names}))
    if options.results is None:
        PAGE.write_text(rewritten(PAGE.read_text(encoding="utf-8"), rows), encoding="utf-8")


if __name__ == "__main__":
    main()
