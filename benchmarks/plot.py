"""The performance page's plot: the speed of sweeps with many seeds, against their Numba loops."""

from pathlib import Path

from matplotlib.figure import Figure

from benchmarks.cases import ROWS, TITLES
from benchmarks.results import Results
from benchmarks.tables import score, titles
from itcb_jax.analysis.style import COLOURS

_GROUPS = "headline", "sizes", "models", "ucb", "index", "float64"


def save(files: list[Results], path: Path) -> None:
    results, figure = files[-1], Figure((8, 4.2), layout="constrained")
    ax = figure.subplots()
    for group, colour, marker in zip(_GROUPS, COLOURS, "*os^Dv", strict=False):
        rows = [
            row
            for row in ROWS
            if row.group == group and row.name in results["rows"] and row.theirs.by == "numba"
        ]
        rivals = [results["rows"][row.name]["theirs"]["rate"] for row in rows]
        style = {"s": 170, "zorder": 3} if group == "headline" else {"s": 24, "alpha": 0.8}
        speeds = [score(row, results) for row in rows]
        ax.scatter(rivals, speeds, c=colour, marker=marker, label=TITLES[group], **style)
    ax.set(xscale="log", yscale="log", title=f"One core, {titles(files)[-1]}")
    ax.set(xlabel="The Numba loop's µs for one seed-period", ylabel="Times as fast as that loop")
    ticks = 1, 2, 4, 10, 30, 100
    ax.set_yticks(ticks, map(str, ticks))
    ax.minorticks_off()
    ax.grid(axis="y", alpha=0.4)
    ax.legend(frameon=False, loc="upper left")
    figure.savefig(path, dpi=110)
