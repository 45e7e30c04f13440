"""The rectangle of numbers in a text file, without its titles, header and index.

A file that has two readings is refused, with the settings that choose between them.
"""

import dataclasses
import json
import re
from typing import Any

import numpy as np
from pandas.errors import ParserError

from itcb_jax.experiments import cells
from itcb_jax.experiments.cells import Cells, as_numbers, is_number
from itcb_jax.experiments.schema import ExperimentError

_NO_VALUE = re.compile(
    r"[-+]?(n/?a|nan|inf(inity)?)|<na>|null|none|missing|true|false|#[a-z/0]+[!?]|#n/?[av]",
    re.IGNORECASE,
)
_INDEX_HEADING = re.compile(r"unnamed: \d+|index|idx|id", re.IGNORECASE)


@dataclasses.dataclass(frozen=True)
class Spreadsheet:
    """A setting that is None is worked out from the file."""

    file: str
    delimiter: str | None
    decimal: str | None
    header: bool | None
    index: bool | int | None
    size: int | None
    """How many numbers are expected. A reading that has as many is beyond doubt."""

    def numbers(self, text: str) -> np.ndarray:
        text, declared = cells.without_comments(text)
        delimiter = self.delimiter or declared or self._delimiter(text)
        try:
            table = cells.split(text, delimiter)
        except ParserError as error:
            raise ExperimentError(f"{self.file} has a quote that is not closed ({error})") from None
        except ValueError as error:
            raise ExperimentError(f"{self.file} cannot be read, as {error}") from None
        titles = _count_titles(table.text)
        if titles == len(table.text):
            raise ExperimentError(f"{self.file} holds no rows of numbers")
        # Spreadsheets pad every row to the widest one.
        used = np.flatnonzero((table.text[titles:] != "").any(axis=0))
        table = table._replace(text=table.text[:, used[0] : used[-1] + 1])

        top = titles + self._has_numeric_header(table, titles)
        if top == len(table.text):
            raise ExperimentError(f"{self.file} holds no rows of numbers under its header")
        heading = table.text[top - 1] if top else np.full(table.text.shape[1], "", object)
        body = table.text[top:]
        left = self._index_columns(heading, body, table.has_row_names)
        values = self._values(body[:, left:], table.lines[top:], used[0] + left, delimiter)

        if values.size != self.size:
            if not (self.delimiter or declared or left or heading.all()):
                self._check_not_one_column(body, delimiter, table.lines[top])
            if self.header is None and not heading[left:].all():
                self._check_no_header(body[:, left:], table.lines[top])
            if self.index is None:
                self._check_no_index(heading[left:], values, body[:, left], left, used[0])
        return values

    def _with(self, **settings: Any) -> str:
        """The file's entry in the experiment, with further settings."""
        entry = dataclasses.asdict(self) | settings | {"size": None}
        pairs = (
            f"{key} = {json.dumps(value, ensure_ascii=False)}"
            for key, value in entry.items()
            if value is not None
        )
        return f"{{ {', '.join(pairs)} }}"

    def _delimiter(self, text: str) -> str:
        # Commas part the cells of a file of decimal commas only if the cells are quoted.
        has_no_commas = self.decimal == "," and not re.search(r'\d","?[-\d]|\d,"[-\d]', text)
        found = cells.likeliest_delimiters(text, ";\t " if has_no_commas else ";\t, ")
        if found == [",", " "]:
            raise ExperimentError(
                f"{self.file} may have commas or spaces between its cells: write "
                f'{self._with(delimiter=",")}, or delimiter = " ", or ";" for one column'
            )
        if found:
            return found[0]
        return ";" if has_no_commas else ","

    def _has_numeric_header(self, table: Cells, titles: int) -> bool:
        row, below = table.text[titles], table.text[titles + 1 :]
        if self.header is False or (
            titles and table.text[titles - 1, 1:].all() and table.text[titles - 1, -1]
        ):
            return False
        if self.header is None:
            # pandas numbers its columns, and leaves the heading of its index empty.
            return not row[0] and len(below) > 0 and _counts(row[1:]) and _are_keys(below[:, 0])
        if not titles or _counts(row[row != ""]):
            return True
        if all(map(_is_whole, row[row != ""])):
            raise ExperimentError(
                f"{self.file}: header = true may mean line {table.lines[titles - 1]} or line "
                f'{table.lines[titles]}: start each title with "# ", or remove the setting'
            )
        return False

    def _index_columns(self, heading: np.ndarray, body: np.ndarray, has_row_names: bool) -> int:
        width = body.shape[1]
        if self.index is not None:
            if self.index >= width:
                raise ExperimentError(
                    f"{self.file} holds no numbers beside its index: check index and delimiter"
                )
            return int(self.index)
        if width == 1:
            return 0
        is_marked = has_row_names or (not heading[0] and heading[1:].all())
        return int((is_marked or _are_labels(body[:, 0])) and _are_keys(body[:, 0]))

    def _values(self, body: np.ndarray, lines: np.ndarray, left: int, delimiter: str) -> np.ndarray:
        def place(position: int) -> str:
            row, column = divmod(position, body.shape[1])
            return f"{self.file}, line {lines[row]}, column {left + column + 1}"

        marks = self.decimal or ".,"
        readings = [x for mark in marks if (x := as_numbers(body, mark)) is not None]
        if not readings:
            # The mark that reads furthest is the one that was meant.
            position = max(cells.first_unreadable(body, mark) for mark in marks)
            raise ExperimentError(f"{place(position)} {self._fault(body, position)}")
        if (differs := readings[0] != readings[-1]).any():
            cell = body.flat[position := int(differs.argmax())]
            # Those who put semicolons between cells often put points between thousands.
            if "," in cell or (delimiter == ";" and not self.delimiter):
                raise ExperimentError(
                    f"{place(position)} holds {cell!r}, whose mark may be decimal or part "
                    f'thousands: write {self._with(decimal=",")}, or decimal = "."'
                )
        return readings[0]

    def _fault(self, body: np.ndarray, position: int) -> str:
        cell = body.flat[position]
        row, column = divmod(position, body.shape[1])
        if is_number(cell):
            return (
                f"holds {cell!r}, which has the other decimal mark: use one, and set decimal to it"
            )
        found = f"holds {cell!r:.40}, which is not a finite number" if cell else "is empty"
        mends = ["Every row needs the same number of plain numbers"]
        if row == 0:
            mends.append(f"If that line is a header, write {self._with(header=True)}")
        if column == 0 and body.shape[1] > 1:
            mends.append("If that column labels the rows, set index")
        if not cell or re.search(r"[,;\s]", cell):
            mends.append("If the cells are split wrongly, set delimiter and decimal")
        return ". ".join([found, *mends])

    def _check_not_one_column(self, body: np.ndarray, delimiter: str, line: int) -> None:
        """Whether "0,5" and "1 234" are one number or two."""
        if body.shape[1] != 2 or delimiter not in ", " or np.isin(body, ["0", "1", "-1"]).all():
            return
        joined = body[:, 0] + delimiter + body[:, 1]
        for mark in self.decimal or ",.":
            if as_numbers(joined, mark) is not None:
                raise ExperimentError(
                    f"{self.file}, line {line} holds {joined[0]!r}, which may be two numbers, or "
                    "one with a decimal comma or a mark between thousands: write "
                    f"{self._with(delimiter=delimiter)} for two, or "
                    f"{self._with(delimiter=';', decimal=mark)} for one"
                )

    def _check_no_header(self, body: np.ndarray, line: int) -> None:
        if len(body) > 1 and _counts(body[0]):
            raise ExperimentError(
                f"{self.file}, line {line} may be column numbers or data: write "
                f"{self._with(header=True)} to skip it, or header = false to keep it"
            )

    def _check_no_index(
        self, heading: np.ndarray, values: np.ndarray, column: np.ndarray, left: int, margin: int
    ) -> None:
        if values.shape[1] == 1:
            return
        first = values[:, 0]
        # Two rows count by chance too often, unless they are written as whole numbers.
        counts = len(first) > 2 and first[0] in (0, 1) and (np.diff(first) == 1).all()
        counts = counts or (len(first) == 2 and not left and _counts(column))
        lacks_heading = not heading[0] and heading[1:].all()
        lacks_heading |= (
            len(heading) > 2 and heading[:-1].all() and not heading[-1] and _are_keys(column)
        )
        if counts or lacks_heading or _INDEX_HEADING.fullmatch(heading[0]):
            raise ExperimentError(
                f"{self.file}, column {margin + left + 1} may be row numbers or data: write "
                f"{self._with(index=left + 1 if left else True)} to skip it, or "
                f"index = {'true' if left else 'false'} to keep it"
            )


def _count_titles(rows: np.ndarray) -> int:
    """How many rows at the top are titles, or headers in words."""
    if not len(rows):
        return 0
    last = [cell for cell in rows[-1] if cell]
    is_labelled = not is_number(last[0])
    for number, row in enumerate(rows):
        filled = [cell for cell in row if cell]
        # Under a header, a label alone is a row whose values are missing.
        is_bare_label = (
            is_labelled
            and len(filled) == 1 < len(last)
            and number
            and rows[number - 1, len(last) - 1]
        )
        if is_bare_label or not _is_title(filled, len(last), is_labelled):
            return number
    return len(rows)


def _is_title(row: list[str], width: int, is_labelled: bool) -> bool:
    """Whether filled cells are not, and could not be meant as, a row of ``width`` data."""
    words = [cell for cell in row if _is_word(cell)]
    if not words or (
        is_labelled and len(row) > 1 and words == row[:1] and any(map(_is_datum, row[1:]))
    ):
        return False
    data = [cell for cell in row if _is_datum(cell)]
    return not data or len(row) != width or (len(words) > len(data) and all(map(_is_whole, data)))


def _is_datum(cell: str) -> bool:
    return bool(_NO_VALUE.fullmatch(cell)) or is_number(cell)


def _is_word(cell: str) -> bool:
    """A title may start with a digit, as "3 arms" does, but "0.5x" and "1O" are faulty numbers."""
    pattern = r"[^\d]*[^\W\d_]|\d+(?![.,]\d).*[^\W\d_]{2}|\d+ ?[x\N{MULTIPLICATION SIGN}] ?\d"
    return bool(re.match(pattern, cell)) and not _NO_VALUE.fullmatch(cell)


def _is_whole(cell: str) -> bool:
    return bool(re.fullmatch(r"[-+]?\d+", cell))


def _counts(row: np.ndarray) -> bool:
    """Whether cells read 0, 1, ... or 1, 2, ... A lone 0 is pandas' name for a Series."""
    starts = (0, 1) if len(row) > 1 else (0,)
    return len(row) > 0 and any(
        all(cell == str(number) for number, cell in enumerate(row, start)) for start in starts
    )


def _are_labels(column: np.ndarray) -> bool:
    return not any(map(is_number, column)) and any(
        _is_word(cell) and not cell[0].isdigit() for cell in column
    )


def _are_keys(column: np.ndarray) -> bool:
    """Whether cells could name the rows. Categories repeat, and measurements have fractions."""
    return len(set(column)) == len(column) and not any(
        re.fullmatch(r"[-+]?\d*[.,]\d+([eE].*)?", cell) for cell in column
    )
