"""Arrays in .npy, .npz and .csv files."""

import csv
import io
import itertools
import math
import zipfile
from pathlib import Path
from typing import Literal

import numpy as np
import pydantic

from itcb_jax.experiments.schema import STRICT, ExperimentError, read_text, suggestion

SUFFIXES = ".npy", ".npz", ".csv"
_NO_VALUE = {"na", "n/a", "nan", "null", "none", "inf", "infinity", "true", "false"}

Row = tuple[int, list[str]]
"""A line's number and its cells."""


class ArrayFile(pydantic.BaseModel):
    model_config = STRICT

    file: str
    key: str | None = None
    shape: list[int] | None = None
    delimiter: Literal[",", ";", "\t", " "] = ","
    decimal: Literal[".", ","] = "."
    header: bool | None = None

    def read(self, folder: Path, as_matrix: bool = False) -> np.ndarray:
        """One row or column of a CSV file is a vector, unless ``as_matrix``."""
        path = folder / self.file
        if path.suffix.lower() not in SUFFIXES:
            raise ExperimentError(f"{self.file!r} must be a {', '.join(SUFFIXES)} file")
        if not path.is_file():
            raise ExperimentError(f"there is no file {self.file!r} in {folder.resolve()}")
        is_text = path.suffix.lower() == ".csv"
        unused = {"key"} if is_text else {"delimiter", "decimal", "header"}
        if ignored := unused & self.model_fields_set:
            raise ExperimentError(f"{min(ignored)} does not apply to {self.file}: remove it")
        array = self._spreadsheet(path) if is_text else self._binary(path)
        if self.shape is not None:
            if min(self.shape, default=1) < 1 or math.prod(self.shape) != array.size:
                raise ExperimentError(
                    f"{self.file} holds {array.size} numbers, which do not fill {self.shape}"
                )
            return array.reshape(self.shape)
        return array.ravel() if is_text and 1 in array.shape and not as_matrix else array

    def _binary(self, path: Path) -> np.ndarray:
        try:
            with path.open("rb") as file:
                content = np.load(file, allow_pickle=False)
                arrays = (
                    {self.key or "": content} if isinstance(content, np.ndarray) else dict(content)
                )
        except (ValueError, EOFError, zipfile.BadZipFile):
            raise ExperimentError(
                f"{self.file} is damaged, or holds no numbers: write it with numpy.save"
            ) from None
        key = next(iter(arrays)) if self.key is None and len(arrays) == 1 else self.key
        if key not in arrays:
            raise ExperimentError(
                f'write {{ file = "{self.file}", key = "..." }}: for key, {suggestion(key, arrays)}'
            )
        return np.asarray(arrays[key])

    def _spreadsheet(self, path: Path) -> np.ndarray:
        rows = self._rows(path)
        # Spreadsheets pad every row to the widest one.
        used = [column for _, cells in rows for column, cell in enumerate(cells) if cell]
        columns = range(min(used), max(used) + 1)
        array = np.array(
            [[self._number(line, cells, column) for column in columns] for line, cells in rows]
        )
        counts_columns = rows[0][1] == [str(column) for column in columns]
        if self.header is None and counts_columns and len(columns) > 1 and (array[1:] % 1).any():
            raise ExperimentError(
                f"{self.file}, line {rows[0][0]} may be column numbers or data: write "
                f'{{ file = "{self.file}", header = true }}, or header = false'
            )
        return array

    def _rows(self, path: Path) -> list[Row]:
        reader = csv.reader(
            io.StringIO(read_text(path)), delimiter=self.delimiter, skipinitialspace=True
        )
        try:
            lines = [(reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
        except csv.Error as error:
            raise ExperimentError(f"{self.file}, line {reader.line_num}: {error}") from None
        rows = [row for row in lines if any(row[1]) and not row[1][0].startswith("# ")]
        first = (
            len(list(itertools.takewhile(_is_heading, rows)))
            if self.header is None
            else self.header
        )
        headings, rows = rows[:first], rows[first:]
        if headings and rows and not headings[-1][1][0] and rows[0][1][0]:
            raise ExperimentError(
                f"{self.file}, column 1 has no heading, so it may be row numbers: save without the index"
            )
        if not rows:
            raise ExperimentError(f"{self.file} holds no rows of numbers")
        return rows

    def _number(self, line: int, cells: list[str], column: int) -> float:
        cell = cells[column] if column < len(cells) else ""
        # Swapping the marks makes a point in a file of decimal commas an error, not a guess.
        text = cell if self.decimal == "." else cell.translate(str.maketrans(",.", ".,"))
        try:
            if math.isfinite(number := float(text.replace("\N{MINUS SIGN}", "-"))):
                return number
        except ValueError:
            pass
        mend = (
            "Every row needs the same number of plain numbers, and no label. For other marks, write "
            f'{{ file = "{self.file}", delimiter = ";", decimal = "," }}, or "\\t" for tabs'
        )
        found = f"holds {cell!r:.40}, which is not a finite number" if cell else "is empty"
        raise ExperimentError(f"{self.file}, line {line}, column {column + 1} {found}. {mend}")


def _is_heading(row: Row) -> bool:
    return all(cell[0].isalpha() and cell.lower() not in _NO_VALUE for cell in row[1] if cell)
