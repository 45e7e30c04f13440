"""Runs every check, and writes the report."""

# ruff: noqa: RUF001

import math
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from itcb_jax.analysis.export import csv_bytes
from itcb_jax.analysis.outputs import check_replaceable, write_outputs
from itcb_jax.analysis.page import rendered_page
from itcb_jax.analysis.style import figure_files
from itcb_jax.reproduce import studies
from itcb_jax.reproduce.beyond_problems import contests
from itcb_jax.reproduce.bracket_checks import check_brackets
from itcb_jax.reproduce.claims import LEVEL, Verdict, judge
from itcb_jax.reproduce.figure_one import check_conjectures
from itcb_jax.reproduce.formula_checks import check_formulas
from itcb_jax.reproduce.general_checks import check_general_lemmas
from itcb_jax.reproduce.horizon_checks import check_horizon_ucb
from itcb_jax.reproduce.mdp_checks import check_mdp_lemmas
from itcb_jax.reproduce.problems import problems
from itcb_jax.reproduce.regret_checks import check_problem
from itcb_jax.reproduce.section import FULL, QUICK, Section, Sizes
from itcb_jax.sweeps.manifest import versions

_EXHIBITS = (
    "linear unclipped bernoulli tabular factored figure_1 conjecture_19 prior_strength scaling "
    "factored_against_flat horizon_tails brackets"
).split()


def file_names(quick: bool) -> list[str]:
    """What a run will write, known in advance so that a refusal comes before minutes of work."""
    exhibits = _EXHIBITS if quick else [*_EXHIBITS, "long"]
    figures = (f"{name}.{suffix}" for name in exhibits for suffix in ("pdf", "png", "csv"))
    return ["report.html", "claims.csv", *figures]


def sections(sizes: Sizes) -> Iterator[Section]:
    yield check_general_lemmas(sizes)
    runs = {problem.name: (problem, problem.run()) for problem in problems(sizes)}
    yield from (check_problem(*run) for run in runs.values())
    yield check_mdp_lemmas(sizes)
    yield check_formulas(sizes)
    yield check_conjectures(sizes)
    yield studies.prior_strength(sizes)
    yield studies.scaling(sizes)
    yield studies.factored_against_flat(*runs["factored"])
    found = contests(sizes)
    yield check_horizon_ucb(sizes, found)
    yield check_brackets(sizes, found)


def _numbers(verdict: Verdict) -> list[str]:
    """The value, interval and bound, with the digits that it takes to tell value from bound."""
    numbers, digits = (verdict.value, verdict.low, verdict.high, verdict.bound), 4
    gap = abs(verdict.value - verdict.bound)
    if (
        verdict.claim.relation != "="
        and verdict.claim.measured.rounding < gap < abs(verdict.bound) < math.inf
    ):
        digits = max(digits, min(10, 1 + math.ceil(math.log10(abs(verdict.bound) / gap))))
    return [
        (f"{x:,.0f}" if abs(x) >= 1000 else f"{x:.{digits}g}").replace("-", "−") for x in numbers
    ]


def _row(section: Section, verdict: Verdict) -> dict[str, object]:
    claim = verdict.claim
    described = {
        name: getattr(claim, name) for name in ("source", "statement", "relation", "should_hold")
    }
    judged = {name: value for name, value in verdict._asdict().items() if name != "claim"}
    return {"section": section.title, **described, **judged, "verdict": verdict.words}


def _print_summary(verdicts: list[Verdict], page: Path) -> None:
    for verdict in verdicts:
        if not verdict.as_expected:
            print(f"{verdict.claim.source} {verdict.words}: {verdict.claim.statement}")
    for should_hold, word in (True, "hold"), (False, "fail"):
        met = [x.as_expected for x in verdicts if x.claim.should_hold == should_hold]
        print(f"{sum(met)} of the {len(met)} claims that should {word} do.")
    print(f"Wrote {page}")


def reproduce(out: Path, quick: bool = False, *, force: bool = False) -> bool:
    """Check the paper's claims, and write ``report.html``, ``claims.csv``, figures and their data.

    It prints a count of the verdicts, and names each claim that does not do as it should.

    Args:
        out: the directory to write to.
        quick: whether to run small problems. The claims are the same, but less is at stake.
        force: whether to replace files that this package did not write, or that were edited since.

    Returns:
        Whether every claim that should hold does.
    """
    out = Path(out)
    check_replaceable([out / name for name in file_names(quick)], force)
    out.mkdir(parents=True, exist_ok=True)
    found = list(sections(QUICK if quick else FULL))
    count = sum(len(section.claims) for section in found)
    judged = [(section, [judge(claim, count) for claim in section.claims]) for section in found]
    files: dict[str, bytes] = {}
    images = {}
    for exhibit in (exhibit for section in found for exhibit in section.exhibits):
        files |= figure_files(exhibit.figure, exhibit.name)
        files[f"{exhibit.name}.csv"] = csv_bytes(exhibit.data)
        images[exhibit.name] = files[f"{exhibit.name}.png"]
    rows = [_row(section, verdict) for section, verdicts in judged for verdict in verdicts]
    files["claims.csv"] = csv_bytes(pd.DataFrame(rows))
    verdicts = [verdict for _, own in judged for verdict in own]
    files["report.html"] = rendered_page(
        "reproduce/report.html",
        title="Information-theoretic confidence bounds, checked",
        quick=quick,
        level=LEVEL,
        sections=judged,
        verdicts=verdicts,
        images=images,
        numbers=_numbers,
        versions=versions(),
    )
    write_outputs({out / name: content for name, content in files.items()}, force)
    _print_summary(verdicts, out / "report.html")
    return all(verdict.holds for verdict in verdicts if verdict.claim.should_hold)
