"""Results as tidy CSV."""

import itertools
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from itcb_jax.analysis.blocks import cuts, seed_blocks
from itcb_jax.analysis.design import quantities
from itcb_jax.analysis.outputs import check_replaceable, opened_output
from itcb_jax.analysis.repeats import distinct_rows, is_distinct, with_true_marks
from itcb_jax.analysis.statistics import last_period, was_run

# A row of a data frame weighs about as much as this many array entries.
_ROW_ENTRIES = 16


def _inert(label: Any) -> Any:
    """A spreadsheet would run text that starts like a formula, unless an apostrophe leads it."""
    is_formula = isinstance(label, str) and label.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{label}" if is_formula else label


def _encoding(text: str) -> str:
    """Spreadsheets misread UTF-8 without its signature, and some other readers stumble on it."""
    return "utf-8" if text.isascii() else "utf-8-sig"


def csv_bytes(table: pd.DataFrame) -> bytes:
    """A small table, as a spreadsheet will read it."""
    text = table.map(_inert).to_csv(index=False)
    return text.encode(_encoding(text))


def _blocks(table: xr.Dataset) -> Iterator[xr.Dataset]:
    """Some runs at a time. A piece cannot tell that it holds repeats, so they are marked first."""
    cells = next(iter(table.values()))
    slices = cuts(cells, "seed", "period", weight=_ROW_ENTRIES)
    distinct = xr.Variable(cells.dims, is_distinct(cells))
    for parts in itertools.product(*slices.values()):
        place = dict(zip(slices, parts, strict=True))
        if (kept := distinct.isel(place)).any():
            piece = table.isel(place)
            finished = kept & was_run(next(iter(piece.values())))
            yield from seed_blocks(piece.assign_coords(finished=finished), _ROW_ENTRIES)


def export_csv(
    results: xr.Dataset, path: str | os.PathLike[str], final: bool = False, *, force: bool = False
) -> None:
    """Write a row for each distinct run, seed and period, with a column a quantity.

    An axis that a run's agent ignores is blank in its rows.

    With ``final``, only each run's last period is written. An existing file is replaced only if
    this package wrote it and it is unchanged, or with ``force``.

    Unfinished seeds, and periods past a run's end, have no rows. A name that starts with ``=``,
    ``+``, ``-`` or ``@`` gets a leading apostrophe, so that a spreadsheet shows it as text.
    """
    if not isinstance(results, xr.Dataset) or "seed" not in results.dims:
        raise ValueError("results must be a sweep's dataset, with its dimension 'seed'")
    if Path(path).suffix.lower() != ".csv":
        raise ValueError(f"the file's name must end in .csv, unlike {path}")
    check_replaceable([Path(path)], force)
    table = with_true_marks(results[quantities(results)])
    table = last_period(table) if final else table
    dims = list(next(iter(table.values())).dims)
    # What was selected away, such as the final period, stays as a column.
    labels = [x for x in table.coords if x not in (*dims, "delta", "finished")]
    columns = [*dims, *labels, *table]
    texts = {x: table[x].values.tolist() for x in (*dims, *labels) if table[x].dtype.kind in "UO"}
    header = list(map(_inert, columns))
    encoding = _encoding(f"{header}{texts}")
    with opened_output(Path(path), "w", encoding=encoding, newline="") as file:
        for number, block in enumerate(_blocks(table)):
            rows = distinct_rows(block)
            rows = rows.loc[rows["finished"], columns]
            for name in texts:
                rows[name] = np.frompyfunc(_inert, 1, 1)(rows[name].to_numpy(object))
            rows.to_csv(file, header=header if number == 0 else False, index=False, na_rep="NaN")
