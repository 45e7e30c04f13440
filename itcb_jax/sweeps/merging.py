"""Whether a store holds the experiment that is asked for, and its manifest once it has grown."""

from collections.abc import Iterator
from pathlib import Path

import jax

from itcb_jax.numerics.struct import has_users_code
from itcb_jax.sweeps.chunk_files import ChunkFile, StoreError
from itcb_jax.sweeps.description import is_described_by, revisions
from itcb_jax.sweeps.load import MANIFEST, read_manifest
from itcb_jax.sweeps.manifest import UNKNOWN_CODE, JobRecord, Manifest
from itcb_jax.sweeps.plan import Plan
from itcb_jax.sweeps.revisions import is_same_agent, reads_earlier_prior

_ELSEWHERE = "store this run in another directory"


def merged_manifest(path: Path, plan: Plan, asked: Manifest) -> Manifest:
    """The stored manifest with any further seeds and agents. Any other difference is refused."""
    stored = read_manifest(path)
    if stored is None:
        if ChunkFile.all_in(path):
            raise StoreError(f"{path} holds chunks but no {MANIFEST}: restore it, or {_ELSEWHERE}")
        return asked.model_copy(deep=True)
    for refusal in _refusals(stored, plan, asked):
        raise StoreError(f"{path} {refusal}. Its results are untouched, and can still be read")
    jobs = {job.key: job for job in stored.jobs}
    for job in asked.jobs:
        known = jobs.setdefault(job.key, job.model_copy(deep=True))
        if (first := known.lanes[-1][0]) < asked.seeds:
            known.set_width(range(first, asked.seeds), job.width_of(first))
        known.settings = job.settings  # The same parts, in today's form.
        known.calls = job.calls
    grown = {
        "jobs": list(jobs.values()),
        "seeds": max(stored.seeds, asked.seeds),
        "engine": stored.engine if stored.engine == asked.engine else "mixed",
        "caveats": stored.caveats | asked.caveats,
        "source": asked.source,
    }
    return stored.model_copy(update=grown)


def _different(cause: str, mend: str | None = None) -> str:
    return f"holds a different experiment ({cause}): {f'{mend}, or ' if mend else ''}{_ELSEWHERE}"


def _refusals(stored: Manifest, plan: Plan, asked: Manifest) -> Iterator[str]:
    periods = [max(job.periods for job in manifest.jobs) for manifest in (stored, asked)]
    if periods[0] != periods[1]:
        yield _different(f"it has {periods[0]} periods, not {periods[1]}")
    for field in "seed", "recorded", "quantities", "grid":
        ours, theirs = getattr(stored, field), getattr(asked, field)
        if ours != theirs or (field == "grid" and list(ours) != list(theirs)):
            yield _different(f"{field}: it has {ours!r:.100}, not {theirs!r:.100}")
    if stored.dtype != asked.dtype:
        cause = f"its precision is {stored.dtype}, and this run's is {asked.dtype}"
        yield _different(cause, f"set precision to {stored.dtype!r} if it is the same problem")
    # Whoever chooses an engine must get its results. Without a choice, either will do.
    if stored.engine != asked.engine and (plan.is_engine_chosen or stored.engine == "vmap"):
        cause = f"its engine is {stored.engine!r}, and this run's is {asked.engine!r}"
        yield _different(cause, f"set engine to {stored.engine.replace('mixed', 'auto')!r}")

    jobs = {job.key: job for job in stored.jobs}
    for job in asked.jobs:
        if job.key in jobs:
            yield from _job_refusals(jobs[job.key], plan, job)
        elif job.agent in stored.caveats:
            yield _different(f"agent {job.agent!r} has other settings")
    newcomers = [job for job in asked.jobs if job.key not in jobs]
    absent = ", ".join(repr(agent) for agent in stored.caveats if agent not in asked.caveats)
    # A trace shows only the code that its own agent calls, so every stored one must be compared.
    if absent and any(_has_users_problem(plan, job) for job in newcomers):
        yield (
            "cannot be shown to hold the results of your own code for the model or recorders, "
            f"unless all its agents are in this run: include {absent}, or {_ELSEWHERE}"
        )
    # A stored agent that is asked for again has vouched for the problem at every point of the grid.
    if stored.caveats.keys().isdisjoint(asked.caveats):
        yield from _newcomer_refusals(stored, plan, asked)


def _job_refusals(known: JobRecord, plan: Plan, job: JobRecord) -> Iterator[str]:
    if known.code == UNKNOWN_CODE and job.code:
        yield _code_refusal(known, job)
    yield from _problem_refusals(known, plan, job)
    if not is_same_agent(known.settings["agent"], job.settings["agent"], plan.jobs[job.key].setup):
        yield _changed(known, job, "agent", f"agent {job.agent!r} has other settings")
    if known.code != job.code:
        yield _code_refusal(known, job)


def _problem_refusals(known: JobRecord, plan: Plan, job: JobRecord) -> Iterator[str]:
    for part in "prior", "world":
        is_same_call = part in job.calls and known.calls.get(part) == job.calls[part]
        if is_same_call or known.settings[part] == job.settings[part]:
            continue
        planned = plan.jobs[job.key]
        with jax.enable_x64(planned.double):
            is_same = is_described_by(known.settings[part], planned.given[part])
            is_outdated = is_same and part == "prior" and reads_earlier_prior(planned)
        if not is_same:
            moved = _moved(known, job)
            rounded = f", or {moved} rounded it differently" if moved else ""
            yield _changed(known, job, part, f"it has another {part}{rounded}")
        elif is_outdated:
            yield _different(
                "its prior is a posterior, which release 0.1 did not start afresh from"
            )
    if known.settings["recorders"] != job.settings["recorders"]:
        yield _changed(known, job, "recorders", "it has other recorders")


def _changed(known: JobRecord, job: JobRecord, part: str, otherwise: str) -> str:
    before = dict(revisions(known.settings[part]))
    for kind, revision in revisions(job.settings[part]):
        if before.get(kind, revision) != revision:
            return _different(
                f"it has revision {before[kind]} of {kind}, which is now at {revision}"
            )
    return _different(otherwise)


def _moved(known: JobRecord, job: JobRecord) -> str:
    """The stored job's versions that are not this run's."""
    olds = known.versions.items()
    return " and ".join(f"{name} {old}" for name, old in olds if job.versions.get(name) != old)


def _code_refusal(known: JobRecord, job: JobRecord) -> str:
    code = f"your own code for agent {known.agent!r}, its model or its recorders"
    moved = _moved(known, job)
    if job.code == UNKNOWN_CODE:
        cause = "this run calls back into Python, or holds a function that a trace does not show"
    elif known.code == UNKNOWN_CODE:
        cause = "the store is of format 1, or its run called back into Python"
    elif moved:
        cause = f"it ran under {moved}, which may trace the same code differently"
    else:
        return _different(f"{code} has changed", "undo the change")
    mend = "install those versions, or " if moved and known.code != UNKNOWN_CODE != job.code else ""
    return f"cannot be shown to hold the results of {code}, since {cause}: {mend}{_ELSEWHERE}"


def _has_users_problem(plan: Plan, job: JobRecord) -> bool:
    setup = plan.jobs[job.key].setup
    return has_users_code(jax.tree.structure((setup.prior, setup.world, setup.recorders)))


def _newcomer_refusals(stored: Manifest, plan: Plan, asked: Manifest) -> Iterator[str]:
    """Every agent at one point of the grid meets the same problem, so the first of each is compared."""
    old, new = (x.jobs_by_agent()[x.jobs[0].agent] for x in (stored, asked))
    pairs = [(job, new.at(point)) for point, job in old.items()]
    for known, job in pairs + [(old.at(point), job) for point, job in new.items()]:
        yield from _problem_refusals(known, plan, job)
