"""The performance page's tables, from the results files. Each is written between its markers."""

import re
from collections.abc import Callable, Iterable, Sequence
from statistics import median

from benchmarks.cases import GROUPS, ROWS, TITLES, Row
from benchmarks.results import Results
from benchmarks.targets import number

MARKED = re.compile(r"(<!-- table: (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)


def markdown(header: Sequence[str], lines: Iterable[Sequence[str]]) -> str:
    """Without the lines and columns that hold no figure."""
    body = [line for line in lines if any(line[1:])]
    used = [i for i in range(len(header)) if any(line[i] for line in body)]
    rows = [header, ["---"] * len(header), *body]
    return "".join(f"| {' | '.join(row[i] for i in used)} |\n" for row in rows) if body else ""


def titles(files: list[Results]) -> list[str]:
    machines = [results["machine"] for results in files]
    several = len({machine["device"] for machine in machines}) > 1
    return [f"JAX {machine['jax']}" + f", {machine['device']}" * several for machine in machines]


def described(row: Row, entry: Results) -> str:
    """A row's score with its mark, and what our side cost."""
    ours, theirs = entry["ours"], entry["theirs"]
    verdict = row.target.verdict(ours, theirs)
    if theirs and row.group != "memory":
        figure, unit = ("rate", "µs") if "rate" in ours else ("command", "s")
        verdict += f" ({number(ours[figure])} against {number(theirs[figure])} {unit})"
    units = {"compile": "s", "command": "s", "memory": "MiB"}
    costs = [f"{name} {number(ours[name])} {unit}" for name, unit in units.items() if name in ours]
    return " | ".join([row.name, verdict, *costs])


def score(row: Row, results: Results) -> float | None:
    entry = results["rows"].get(row.name)
    return row.target.score(entry["ours"], entry["theirs"]) if entry else None


def _worst(rows: Sequence[Row], results: Results) -> str:
    scores = [found for row in rows if (found := score(row, results)) is not None]
    target = rows[0].target
    return target.shown((min if target.higher_is_better else max)(scores)) if scores else ""


def _scores(label: str, rows: Sequence[Row], files: list[Results]) -> list[str]:
    return [label, rows[0].target.bar(), *(_worst(rows, results) for results in files)]


def _misses(row: Row, files: list[Results]) -> bool:
    scores = (score(row, results) for results in files)
    return any(found is not None and row.target.falls_short(found) for found in scores)


def _headline(files: list[Results]) -> str:
    def line(row: Row) -> list[str]:
        newest = files[-1]["rows"].get(row.name)
        rates = [number(newest[side]["rate"]) if newest else "" for side in ("ours", "theirs")]
        label, *scores = _scores(row.label, [row], files)
        return [label, *rates, *scores]

    lines = (line(row) for row in ROWS if row.group == "headline")
    return markdown(["Problem", "µs", "Numba, µs", "Target", *titles(files)], lines)


def _met(files: list[Results]) -> str:
    """Three or more rows of one group and target share a line."""
    alike: dict[tuple[str, str], list[Row]] = {}
    for row in sorted(ROWS, key=lambda row: GROUPS.index(row.group)):
        is_held = row.target.must is not None and any(row.name in x["rows"] for x in files)
        if is_held and row.group != "headline" and not _misses(row, files):
            alike.setdefault((row.group, row.target.bar()), []).append(row)
    lines = []
    for (group, _), rows in alike.items():
        parts = {f"{len(rows)} rows": rows} if len(rows) > 2 else {x.label: [x] for x in rows}
        lines += [_scores(f"{TITLES[group]}: {label}", x, files) for label, x in parts.items()]
    return markdown(["", "Target", *titles(files)], lines)


def _missed(files: list[Results]) -> str:
    rows = (row for row in ROWS if row.group != "headline" and _misses(row, files))
    lines = (_scores(f"{TITLES[row.group]}: {row.label}", [row], files) for row in rows)
    return markdown(["", "Target", *titles(files)], lines)


def _compiling(files: list[Results]) -> str:
    def figures(results: Results) -> list[str]:
        entries = ((row, results["rows"].get(row.name)) for row in ROWS)
        times = {row.ours: x["ours"].get("compile") for row, x in entries if x}
        seconds = [x for x in times.values() if x is not None]
        return [f"{number(summary(seconds))} s" for summary in (min, median, max)]

    lines = ([title, *figures(x)] for title, x in zip(titles(files), files, strict=True))
    return markdown(["", "Least", "Median", "Most"], lines)


def _hardware(files: list[Results]) -> str:
    def line(title: str, results: Results) -> str:
        dates = sorted({entry["date"] for entry in results["rows"].values()})
        span = " to ".join(dict.fromkeys(dates[:1] + dates[-1:]))
        form = "{cores} cores of an {processor}, {memory}, {system}, Python {python}, Numba {numba}"
        return f"- {title}: {form.format_map(results['machine'])}; measured {span}.\n"

    return "".join(map(line, titles(files), files))


TABLES: dict[str, Callable[[list[Results]], str]] = {
    "headline": _headline,
    "met": _met,
    "missed": _missed,
    "compiling": _compiling,
    "hardware": _hardware,
}


def rewritten(page: str, files: list[Results]) -> str:
    def table(match: re.Match[str]) -> str:
        return f"{match[1]}\n{TABLES[match[2]](files) or 'None.' + chr(10)}\n{match[3]}"

    return MARKED.sub(table, page)
