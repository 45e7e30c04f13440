"""Results as tidy CSV."""

import os
from pathlib import Path
from typing import Any

import xarray as xr

from itcb_jax.analysis.statistics import seed_blocks
from itcb_jax.analysis.tables import quantities
from itcb_jax.sweeps.files import opened_atomically

# A row of a data frame weighs about as much as this many array entries.
_ROW_ENTRIES = 16


def _inert(label: Any) -> Any:
    """A spreadsheet would run text that starts like a formula, unless an apostrophe leads it."""
    is_formula = isinstance(label, str) and label.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{label}" if is_formula else label


def export_csv(results: xr.Dataset, path: str | os.PathLike[str], final: bool = False) -> None:
    """Write a row for each agent, point of the grid, seed and period, with a column a quantity.

    With ``final``, only the periods at which runs end are written.

    Seeds that are unfinished have no rows. A name that starts with ``=``, ``+``, ``-`` or ``@``
    gets a leading apostrophe, so that a spreadsheet shows it as text.
    """
    table = results[quantities(results)].reset_coords(drop=True)
    if final:
        ends = table["periods"] if "periods" in table.dims else table["period"][-1:]
        table = table.sel(period=ends.values)
    dims = list(next(iter(table.values())).dims)
    texts = {
        dim: [_inert(x) for x in table[dim].values.tolist()]
        for dim in dims
        if table[dim].dtype.kind in "UO"
    }
    header = [_inert(name) for name in (*dims, *table)]
    table = table.assign_coords(texts)
    # Spreadsheets misread UTF-8 without its signature, and some other readers stumble on it.
    encoding = "utf-8" if f"{header}{texts}".isascii() else "utf-8-sig"
    rows_per_seed = next(iter(table.values())).size // table.sizes["seed"]
    with opened_atomically(Path(path), "w", encoding=encoding, newline="") as file:
        for number, block in enumerate(seed_blocks(table, _ROW_ENTRIES * rows_per_seed)):
            rows = block.to_dataframe(dims).dropna(how="all").reset_index()
            rows.to_csv(file, header=header if number == 0 else False, index=False)
