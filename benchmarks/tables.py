"""Markdown tables from the results files, written between the markers of the performance page."""

import re
from collections.abc import Iterable, Sequence

from benchmarks.cases import GROUPS, ROWS, Row
from benchmarks.results import Results
from benchmarks.targets import COMPILE, number

MARKED = re.compile(r"(<!-- table: (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)


def _markdown(header: Sequence[str], lines: Iterable[Sequence[str]]) -> str:
    body = [line for line in lines if any(line[1:])]
    used = [i for i in range(len(header)) if any(line[i] for line in body)]
    rows = [header, ["---"] * len(header), *body]
    return "".join(f"| {' | '.join(row[i] for i in used)} |\n" for row in rows) if body else ""


def _titles(files: list[Results]) -> list[str]:
    machines = [results["machine"] for results in files]
    several = len({machine["device"] for machine in machines}) > 1
    return [f"JAX {machine['jax']}" + f", {machine['device']}" * several for machine in machines]


def cells(row: Row, entry: Results | None) -> tuple[str, str]:
    """A row's score with its mark, and what our side cost."""
    if not entry:
        return "", ""
    ours, theirs = entry["ours"], entry["theirs"]
    score = row.target.verdict(ours, theirs)
    if theirs and row.group != "memory":
        figure, unit = ("rate", "µs") if "rate" in ours else ("command", "s")
        score += f" ({number(ours[figure])} against {number(theirs[figure])} {unit})"
    costs = [f"compile {COMPILE.verdict(ours, theirs)}"] if "compile" in ours else []
    if "command" in ours:
        costs += [f"command {number(ours['command'])} s", f"{number(ours['memory'])} MiB"]
    return score, "; ".join(costs) * (row.group != "memory")


def _group(group: str, files: list[Results]) -> str:
    header = ["", "Must / aim", *(text for title in _titles(files) for text in (title, "Costs"))]
    lines = []
    for row in (row for row in ROWS if row.group == group):
        figures = [cell for results in files for cell in cells(row, results["rows"].get(row.name))]
        if any(figures):
            lines.append([row.label.replace("--help", "`--help`"), str(row.target), *figures])
    return _markdown(header, lines)


def _tally(marks: list[str]) -> str:
    counts = {mark: marks.count(mark) for mark in ("aim met", "must met", "MISSED")}
    return ", ".join(f"{count} {mark}" for mark, count in counts.items() if count)


def _summary(files: list[Results]) -> str:
    columns = []
    for results in files:
        marks, compiled = {group: list[str]() for group in GROUPS}, {}
        for row in ROWS:
            if entry := results["rows"].get(row.name):
                marks[row.group].append(
                    row.target.mark(row.target.score(entry["ours"], entry["theirs"]))
                )
                if "compile" in entry["ours"]:
                    compiled[row.ours] = COMPILE.mark(entry["ours"]["compile"])
        columns.append([*map(_tally, marks.values()), _tally(list(compiled.values()))])
    labels = [*GROUPS, f"compile time, {COMPILE}"]
    return _markdown(["Group", *_titles(files)], zip(labels, *columns, strict=True))


def _hardware(files: list[Results]) -> str:
    def described(results: Results) -> dict[str, str]:
        dates = sorted({entry["date"] for entry in results["rows"].values()})
        span = " to ".join(dict.fromkeys(dates[:1] + dates[-1:]))
        return {key: str(value) for key, value in results["machine"].items()} | {"measured": span}

    columns = [described(results) for results in files]
    lines = ([key, *(column[key] for column in columns)] for key in (columns or [{}])[0])
    return _markdown(["", *_titles(files)], lines)


def rewritten(page: str, files: list[Results]) -> str:
    def table(match: re.Match[str]) -> str:
        whole = {"summary": _summary, "hardware": _hardware}.get(match[2])
        text = whole(files) if whole else _group(match[2], files)
        return f"{match[1]}\n{text or 'Not measured.' + chr(10)}\n{match[3]}"

    return MARKED.sub(table, page)
