"""Tables of final values, as text or LaTeX."""

import math
from typing import NamedTuple

import numpy as np
import xarray as xr

from itcb_jax.analysis.statistics import last_period, paired_differences, summarise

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

    def text(self) -> str:
        lines = [self.header, *self.rows]
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        sides = "<" * self.labels + ">" * len(widths)
        return "\n".join(
            "  ".join(
                f"{cell:{side}{width}}"
                for cell, side, width in zip(line, sides, widths, strict=False)
            )
            for line in lines
        )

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


def with_margin(mean: float, margin: float) -> str:
    """Both numbers, to the margin's second significant digit.

    >>> with_margin(66.1234, 0.5678), with_margin(1191.3, 37.2), with_margin(2.5, float("nan"))
    ('66.12 ± 0.57', '1191 ± 37', '2.5')
    """
    if not math.isfinite(margin):
        return "NaN" if math.isnan(mean) else f"{mean:.6g}"
    # Seeds that agree up to rounding have no margin to speak of.
    if margin <= 1e-6 * abs(mean):
        return f"{mean:.6g} ± 0"
    decimals = max(0, 1 - math.floor(math.log10(margin)))
    return f"{mean:.{decimals}f} ± {margin:.{decimals}f}"


def _intervals(summary: xr.Dataset) -> list[str]:
    columns = (summary[name].values.ravel().tolist() for name in ("mean", "high", "seeds"))
    return [
        with_margin(mean, high - mean) if seeds else "none"
        for mean, high, seeds in zip(*columns, strict=True)
    ]


def _table(cells: xr.DataArray, columns: dict[str, list[str]]) -> Table:
    axes = [cells[dim].values.tolist() for dim in cells.dims]
    rows = [
        [*(str(axis[i]) for axis, i in zip(axes, index, strict=True)), *values]
        for index, *values in zip(np.ndindex(cells.shape), *columns.values(), strict=True)
    ]
    return Table([*map(str, cells.dims), *columns], rows, len(axes))


def quantities(results: xr.Dataset) -> list[str]:
    """The recorded quantities, regret first."""
    return sorted(map(str, results.data_vars), key=lambda name: name != "regret")


def final_table(results: xr.Dataset) -> Table:
    """Each quantity's mean at the last period, with its 95% interval."""
    summaries = {name: summarise(last_period(results[name])) for name in quantities(results)}
    seeds = next(iter(summaries.values()))["seeds"]
    columns = {name: _intervals(summary) for name, summary in summaries.items()}
    periods = (
        {"period": [str(seeds["period"].item())] * seeds.size}
        if "period" in seeds.coords and "periods" not in seeds.dims
        else {}
    )
    return _table(
        seeds, {**periods, "seeds": [str(count) for count in seeds.values.flat], **columns}
    )


def difference_table(data: xr.DataArray) -> Table:
    differences = paired_differences(last_period(data))
    p_values = ["< 1e-10" if p < 1e-10 else f"{p:.2g}" for p in differences["p_value"].values.flat]
    return _table(differences["mean"], {"difference": _intervals(differences), "p-value": p_values})
