"""Tables of final values, as text or LaTeX."""

import itertools
from typing import NamedTuple

import numpy as np
import xarray as xr

from itcb_jax.analysis.choices import chosen_axes
from itcb_jax.analysis.design import is_regret, quantities, recorded_as, regret_name
from itcb_jax.analysis.floors import final_floors
from itcb_jax.analysis.margins import margin_of, with_margin
from itcb_jax.analysis.priors import Priors
from itcb_jax.analysis.repeats import evenly, ignores, is_distinct, with_true_marks
from itcb_jax.analysis.statistics import CONTROLS, last_period, paired_differences, summarise

MOST_ROWS = 100
_LATEX = str.maketrans(
    {character: "\\" + character for character in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "±": r"$\pm$"}
    # After a row's end, LaTeX would read either as an argument of the line break.
    | {"[": "{[}", "*": "{*}"}
    # pdfLaTeX has no Greek text, and agents are often named after these.
    | {
        letter: f"$\\{name}$"
        for letter, name in zip(
            "αβγδεθλμστ",
            "alpha beta gamma delta varepsilon theta lambda mu sigma tau".split(),
            strict=True,
        )
    }
)


class Table(NamedTuple):
    header: list[str]
    rows: list[list[str]]
    labels: int
    """How many columns hold labels. The rest hold numbers."""

    def abridged(self) -> "Table":
        """About ``MOST_ROWS`` rows, evenly spread, with some for every label in the first column."""
        if len(self.rows) <= MOST_ROWS:
            return self
        groups = [list(rows) for _, rows in itertools.groupby(self.rows, lambda row: row[0])]
        sizes = np.array([len(group) for group in groups])
        shares = range(MOST_ROWS, 0, -1)
        share = next((x for x in shares if np.minimum(sizes, x).sum() <= MOST_ROWS), 1)
        return self._replace(rows=[x[i] for x in groups for i in evenly(len(x), share)])

    def text(self, whole: bool = False) -> str:
        """Aligned columns. Unless ``whole``, a long table is abridged, and says so."""
        rows = self.rows if whole else self.abridged().rows
        lines = [self.header, *rows]
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        sides = "<" * self.labels + ">" * len(widths)
        aligned = [
            "  ".join(
                f"{cell:{side}{width}}"
                for cell, side, width in zip(line, sides, widths, strict=False)
            )
            for line in lines
        ]
        if len(rows) < len(self.rows):
            aligned.append(
                f"These are {len(rows)} of {len(self.rows):,} rows, evenly spread: "
                "`itcb report` writes them all."
            )
        return "\n".join(aligned)

    def latex(self) -> str:
        """A ``tabular`` that needs no package."""
        header, *rows = (
            " & ".join(cell.translate(_LATEX) for cell in line) + r" \\"
            for line in [self.header, *self.rows]
        )
        begin = r"\begin{tabular}{" + ("l" * self.labels).ljust(len(self.header), "r") + "}"
        return "\n".join(
            [begin, r"\hline", header, r"\hline", *rows, r"\hline", r"\end{tabular}", ""]
        )


def _intervals(summary: xr.Dataset) -> list[str]:
    columns = summary["mean"].values, margin_of(summary), summary["seeds"].values
    rows = zip(*(column.ravel().tolist() for column in columns), strict=True)
    return [with_margin(mean, margin) if seeds else "none" for mean, margin, seeds in rows]


def _table(cells: xr.DataArray, columns: dict[str, list[str]]) -> Table:
    """A row for each distinct run or comparison. An axis that it ignores is blank."""
    labels = {}
    for axis in (*cells.dims, *chosen_axes(cells)):
        values = cells[axis].variable.set_dims(cells.sizes).transpose(*cells.dims).values
        blanks = ignores(cells, axis).flat
        labels[str(axis)] = [
            "" if blank else str(x)
            for x, blank in zip(values.ravel().tolist(), blanks, strict=True)
        ]
    rows = map(list, zip(*labels.values(), *columns.values(), strict=True))
    distinct = list(itertools.compress(rows, is_distinct(cells).flat))
    return Table([*labels, *columns], distinct, len(labels))


def final_table(results: xr.Dataset, priors: Priors | None = None) -> Table:
    """Each quantity's mean at the last period, with its 95% interval, and any floor under regret."""
    results = with_true_marks(results)
    summaries = {name: summarise(last_period(results[name])) for name in quantities(results)}
    seeds = next(iter(summaries.values()))["seeds"]
    columns = {name: _intervals(summary) for name, summary in summaries.items()}
    if (name := regret_name(results)) and is_regret(results, name):
        columns |= _floor_columns(summaries[name], final_floors(results[name], priors))
    periods = (
        {"period": [str(seeds["period"].item())] * seeds.size}
        if "period" in seeds.coords and "periods" not in seeds.dims
        else {}
    )
    return _table(
        seeds, {**periods, "seeds": [str(count) for count in seeds.values.flat], **columns}
    )


def column_keys(results: xr.Dataset, table: Table) -> list[str]:
    """A sentence on each column of a :func:`final_table` whose name does not explain it."""
    keys = []
    if name := recorded_as(results, "adjusted_regret"):
        mend = "Give the report its prior, or its experiment file, for a narrower interval."
        rest = (
            "It allows for how hard each seed's world is."
            if CONTROLS in results[name].attrs
            else mend
        )
        keys.append(f"{name} is an unbiased estimate of Bayesian regret. {rest}")
    if name := recorded_as(results, "certificate"):
        keys.append(f"The mean of {name} is at least the Bayesian regret.")
    if "least regret" in table.header:
        keys.append(
            "The least regret is the best agent's, or a floor under it. The last column is the "
            "estimate over that number, so only its noise can take it below 1."
        )
    return keys


def _floor_columns(regrets: xr.Dataset, floors: xr.Dataset | None) -> dict[str, list[str]]:
    """Their names have spaces, so that no quantity has the same."""
    if floors is None:
        return {}
    dims = regrets["mean"].sizes
    least, is_exact = (
        floors[x].variable.set_dims(dims).transpose(*dims).values for x in ("least", "is_exact")
    )
    ratios = regrets.assign({x: regrets[x] / least for x in ("mean", "low", "high")})
    cells = zip(least.flat, is_exact.flat, _intervals(ratios), strict=True)
    rows = [
        ("", "") if np.isnan(x) else (f"{x:.4g}" if exact else f"at least {x:.4g}", ratio)
        for x, exact, ratio in cells
    ]
    return {"least regret": [x[0] for x in rows], "over least": [x[1] for x in rows]}


def difference_table(data: xr.DataArray) -> Table:
    differences = paired_differences(last_period(data))
    p_values = ["< 1e-10" if p < 1e-10 else f"{p:.2g}" for p in differences["p_value"].values.flat]
    return _table(differences["mean"], {"difference": _intervals(differences), "p-value": p_values})
