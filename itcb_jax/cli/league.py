"""Running a league, and writing its report."""

import warnings
from collections.abc import Mapping
from pathlib import Path

from itcb_jax.analysis.league import DATA, PAGE, league_files, standings
from itcb_jax.analysis.outputs import check_replaceable, write_outputs
from itcb_jax.analysis.priors import known_priors
from itcb_jax.cli.running import describe, title_of
from itcb_jax.experiments.league import League
from itcb_jax.protocols import AssumptionWarning
from itcb_jax.sweeps.sweep import run_plan
from itcb_jax.sweeps.timing import seconds_a_period


def run(
    league: League,
    overrides: Mapping[str, int | str | None],
    out: Path,
    chunk_size: int | None,
    state_mib: float | None,
    cluster: str | None,
    dry_run: bool,
    force: bool,
) -> None:
    divisions = league.divisions(**overrides)
    # With a state to keep, agents could not be compiled together, and compiling is half the time.
    state_mib = state_mib or 0
    if dry_run:
        plans = {name: division.plan for name, division in divisions.items()}
        describe(plans, {name: out / name for name in plans}, chunk_size, state_mib)
        return
    check_replaceable([out / PAGE, out / DATA], force)
    found = {}
    for name, (plan, entries, at_ends) in divisions.items():
        print(title_of(name, plan), flush=True)
        # A league compares regrets, and claims no guarantee. The store still lists every caveat.
        with warnings.catch_warnings(action="ignore", category=AssumptionWarning):
            results = run_plan(plan, out / name, chunk_size, cluster, None, state_mib)
        seconds = {agent: seconds_a_period(plan.jobs[agent, ()], plan.seeds) for agent in entries}
        priors = known_priors(results, plan.prior_by_labels())
        found[name] = standings(title_of(name, plan), results, priors, entries, at_ends, seconds)
        print(found[name].remarks, found[name].table().text(whole=True), "", sep="\n", flush=True)
    write_outputs(league_files(league.document.description or league.path.stem, found, out), force)
    print("A * marks a setting at an end of its list: a better one may lie beyond.")
    print("Each ± is a 95% interval. Ratios are to the first agent of the file that runs there.")
    print(f"The results are in {out}, and the report is {out / PAGE}")
