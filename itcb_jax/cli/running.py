"""The commands that run experiment files."""

from collections.abc import Iterator
from pathlib import Path

from itcb_jax.analysis.outputs import check_replaceable, write_outputs
from itcb_jax.experiments.catalogue import experiment_files
from itcb_jax.experiments.experiment import Experiment
from itcb_jax.sweeps import resources
from itcb_jax.sweeps.chunk_files import ChunkFile, gaps
from itcb_jax.sweeps.merging import merged_manifest
from itcb_jax.sweeps.plan import Plan
from itcb_jax.sweeps.sweep import checked_chunk_size, planned_manifest, run_plan


def plans_of(name: str, **overrides: int | str | None) -> dict[str, Plan]:
    """Every file is checked before any runs. Overrides other than None replace the files' settings."""
    return {file.stem: Experiment.read(file, **overrides).plan() for file in experiment_files(name)}


def _title(name: str, plan: Plan) -> str:
    return (plan.source or {}).get("description") or name


def _stores(plans: dict[str, Plan], out: Path) -> Iterator[tuple[str, Plan, Path]]:
    return ((name, plan, out / name if len(plans) > 1 else out) for name, plan in plans.items())


def describe(plans: dict[str, Plan], out: Path, chunk_size: int | None) -> None:
    for name, plan, store in _stores(plans, out):
        lanes = checked_chunk_size(chunk_size)
        needs = resources.needs_of(plan, lanes)
        workers, programs = (
            len(resources.local_devices(needs, stored=True)),
            {job.kernel() for job in plan.jobs.values()},
        )
        planned = planned_manifest(plan, lanes, True)
        manifest, files = merged_manifest(store, plan, planned), ChunkFile.all_in(store)
        asked = [number for number, job in enumerate(manifest.jobs) if job.key in plan.jobs]
        left = sum(len(gap) for number in asked for gap in gaps(files.get(number, []), plan.seeds))
        print(
            f"{_title(name, plan)}\n"
            f"  work:   {needs.seed_periods:,} seed-periods: {len(plan.jobs):,} x {plan.seeds:,} seeds, "
            f"in {len(programs)} compiled programs\n"
            f"  runs:   in {planned.dtype}, on the engine {planned.engine}\n"
            f"  memory: about {resources.size(workers * needs.worker_bytes)} beyond JAX's own, "
            f"for {workers} chunks at once\n"
            f"  disk:   about {resources.size(resources.disk_bytes(plan, planned, workers))}\n"
            f"  stored: {1 - left / (len(asked) * plan.seeds):.0%} is in {store} already"
        )


def run(
    plans: dict[str, Plan], out: Path, chunk_size: int | None, cluster: str | None, force: bool
) -> None:
    from itcb_jax.analysis.report import overview
    from itcb_jax.analysis.style import rendered
    from itcb_jax.analysis.tables import final_table

    plot = out / "overview.png"
    check_replaceable([plot], force)
    finished = {}
    for name, plan, store in _stores(plans, out):
        print(_title(name, plan), flush=True)
        finished[name] = run_plan(plan, store, chunk_size, cluster, None)
        print(f"{final_table(finished[name]).text()}\n", flush=True)
    write_outputs({plot: rendered(overview(finished), "png")}, force)
    print("Means over seeds, with 95% intervals. Information is in nats.")
    print(f"The results are in {out}, and the plot is {plot}")
