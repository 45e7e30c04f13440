"""Time itcb_jax against its baselines, save the results, and rewrite docs/performance.md's figures."""

import argparse
import contextlib
import importlib.util
import re
import sys
from pathlib import Path

from benchmarks import agreement, plot, results, tables
from benchmarks.cases import GROUPS, ROWS, SECOND_HALF, Row
from benchmarks.processes import Processes
from benchmarks.tasks import CHECKOUT

PAGE = CHECKOUT / "docs" / "performance.md"


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("groups", nargs="*", metavar="GROUP", help=f"only these, of: {', '.join(GROUPS)}")
    add("--only", metavar="PATTERN", help="only rows whose names hold this regular expression")
    add("--half", type=int, choices=(1, 2), help="only this half of the suite")
    add("--list", action="store_true", help="name the chosen rows, and run nothing")
    add("--quick", action="store_true", help="check that the baselines agree with us; time nothing")
    add("--saved", action="store_true", help="print rows and rewrite the page from saved results")
    add("--results", type=Path, metavar="DIR", help="save here instead, and leave the docs alone")
    add(
        "--python", default=sys.executable, help="the Python that makes the libraries' environments"
    )
    add("--core", type=int, default=-1, help="which allowed core to pin to (default: the last)")
    return parser


def _chosen(parser: argparse.ArgumentParser, options: argparse.Namespace) -> list[Row]:
    if unknown := set(options.groups) - set(GROUPS):
        parser.error(f"{min(unknown)!r} is not a group: use one of {', '.join(GROUPS)}")
    try:
        pattern = re.compile(options.only or "")
    except re.error as error:
        parser.error(f"--only must be a regular expression: {error}")
    rows = [
        row
        for row in ROWS
        if row.group in (options.groups or GROUPS)
        and pattern.search(row.name)
        and options.half in (None, 1 + (row.group in SECOND_HALF))
    ]
    return rows or parser.error("no row matches: --list names them all")


def _disagrees(row: Row, entry: results.Results) -> bool:
    if getattr(row.ours, "agent", None) != getattr(row.theirs, "agent", None):
        return False
    share = agreement.gap(entry["ours"], entry["theirs"])
    return share is not None and not share <= 1


def _measure(rows: list[Row], processes: Processes, folder: Path) -> list[str]:
    """Print and save each row as it ends, and return the names of those that failed."""
    machine, stamp, failures = results.machine(), results.stamp(), []
    is_host = machine["device"] == machine["processor"]
    skipped = {"accelerator": is_host, "cores": not is_host or machine["cores"] == 1}
    for row in (row for row in rows if not skipped.get(row.group)):
        if row.pair and "unsupported" in processes.measure(row.pair):
            results.merge(folder, machine, row.name, None, [row.name for row in ROWS])
            continue
        ours = processes.measure(row.ours)
        theirs = processes.measure(row.theirs) if row.theirs else {}
        entry = {"ours": ours, "theirs": theirs} | stamp
        fault = ours.get("error") or theirs.get("error") or ours.get("unsupported")
        if _disagrees(row, entry):
            fault = f"the two sides' results differ: {ours} and {theirs}"
        if "absent" in theirs:
            print(f"Skipped {row.name}: {theirs['absent']}", flush=True)
        elif fault:
            print(f"FAILED {row.name}\n{fault}", flush=True)
            failures.append(row.name)
        else:
            results.merge(folder, machine, row.name, entry, [row.name for row in ROWS])
            print(tables.described(row, entry), flush=True)
    return failures


def _print_saved(rows: list[Row], files: list[results.Results]) -> None:
    for title, saved in zip(tables.titles(files), files, strict=True):
        print(title)
        for row in rows:
            if entry := saved["rows"].get(row.name):
                print(" ", tables.described(row, entry))


def main() -> str | None:
    parser = _parser()
    options = parser.parse_args()
    rows, failures = _chosen(parser, options), []
    if options.list:
        print(*(row.name for row in rows), sep="\n")
        return None
    folder = options.results or results.FOLDER
    if options.saved:
        _print_saved(rows, results.load(folder))
    else:
        if not importlib.util.find_spec("numba"):
            parser.error('the baselines need Numba: pip install ".[benchmark]"')
        core = None if options.quick else options.core
        with contextlib.closing(Processes(core, options.python, not options.quick)) as processes:
            failures = (
                agreement.check_all(processes)
                if options.quick
                else _measure(rows, processes, folder)
            )
    if not (options.quick or options.results):
        files = results.load(folder)
        plot.save(files, PAGE.with_name("speed.png"))
        PAGE.write_text(tables.rewritten(PAGE.read_text("utf-8"), files), "utf-8")
    return f"Failed: {'; '.join(failures)}" if failures else None


if __name__ == "__main__":
    sys.exit(main())
