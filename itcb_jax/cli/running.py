"""The commands that run experiment files."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax
import numpy as np

from itcb_jax.experiments.catalogue import experiment_files
from itcb_jax.experiments.experiment import Experiment
from itcb_jax.models.mdp.environment import MDPEnvironment
from itcb_jax.numerics import checks
from itcb_jax.sweeps import resources
from itcb_jax.sweeps.files import opened_atomically, write_atomically
from itcb_jax.sweeps.plan import Plan
from itcb_jax.sweeps.replay import replay_job
from itcb_jax.sweeps.sweep import run_plan


def plans_of(name: str, seeds: int | None = None, periods: int | None = None) -> dict[str, Plan]:
    """Every file is checked before any runs."""
    files = experiment_files(name)
    return {file.stem: Experiment.read(file, seeds=seeds, periods=periods).plan() for file in files}


def _title(name: str, plan: Plan) -> str:
    return (plan.source or {}).get("description") or name


def describe(plans: dict[str, Plan], chunk_size: int | None) -> None:
    for name, plan in plans.items():
        needs = resources.needs_of(plan, chunk_size)
        workers = len(resources.local_devices(needs, stored=True))
        print(
            f"{_title(name, plan)}\n"
            f"  work:   {needs.seed_periods:,} seed-periods: {len(plan.jobs):,} x {plan.seeds:,} seeds, "
            f"in {len({job.kernel() for job in plan.jobs.values()})} compiled programs\n"
            f"  memory: about {resources.size(workers * needs.worker_bytes)} beyond JAX's own, "
            f"for {workers} chunks at once\n"
            f"  disk:   about {resources.size(needs.disk_bytes)}"
        )


def run(plans: dict[str, Plan], out: Path, chunk_size: int | None, cluster: str | None) -> None:
    from itcb_jax.analysis.report import overview
    from itcb_jax.analysis.style import rendered
    from itcb_jax.analysis.tables import final_table

    finished = {}
    for name, plan in plans.items():
        print(_title(name, plan), flush=True)
        finished[name] = run_plan(
            plan, out / name if len(plans) > 1 else out, chunk_size, cluster, None
        )
        print(f"{final_table(finished[name]).text()}\n", flush=True)
    write_atomically(out / "overview.png", rendered(overview(finished), "png"))
    print("Means at the last period, with 95% intervals. Information is in nats.")
    print(f"The results are in {out}, and the plot is {out / 'overview.png'}")


def replay(plans: dict[str, Plan], agent: str, seed: int, point: list[int], out: Path) -> None:
    plan, *others = plans.values()
    if others:
        raise ValueError(f"replay takes one experiment file, not {len(plans)}")
    checks.one_of("the agent", agent, *plan.caveats)
    if len(point) != len(plan.grid):
        raise ValueError(
            f"give --point once for each axis of the grid: {', '.join(plan.grid) or 'there is none'}"
        )
    for index, (axis, values) in zip(point, plan.grid.items(), strict=True):
        checks.count(f"--point for {axis}", index, 0, len(values) - 1)
    job = next(
        job
        for (name, own), job in plan.jobs.items()
        if name == agent and all(i in (None, j) for i, j in zip(own, point, strict=True))
    )
    trace = replay_job(job, checks.count("the seed", seed, 0), resources.lanes_for(job, plan.seeds))
    if isinstance(world := trace["environment"], MDPEnvironment):
        trace["environment"] = {
            "transitions": world.transitions,
            "rewards": world.rewards,
            "start": world.start,
        }
    arrays = dict(_named_arrays(trace))
    with opened_atomically(out, "wb") as file:
        np.savez_compressed(file, **arrays)
    print(f"Wrote {out}: {', '.join(arrays)}")


def _named_arrays(tree: Any) -> Iterator[tuple[str, Any]]:
    for path, array in jax.tree.leaves_with_path(tree):
        yield jax.tree_util.keystr(path, simple=True, separator="."), array
