"""What tells titles, headers and row labels from data."""

import re

import numpy as np

from itcb_jax.experiments.cells import is_number

_NO_VALUE = re.compile(
    r"[-+]?(n/?a|nan(\(\w*\))?|inf(inity)?|\d\.#\w+)|<na>|null|none|missing|unknown|true|false"
    r"|#[a-z/0]+[!?]|#n/?[av]|err:\d+|(about|approx\w*|around|circa|ca|roughly)\.? ?-?[\d.,]+",
    re.IGNORECASE,
)
_WORD = re.compile(
    r"\D*[^\W\d_]|\d+(?![.,]\d| *\().*[^\W\d_]{2}|\d+ ?[x\N{MULTIPLICATION SIGN}] ?\d"
    r"|\d+([-/.])\d+\1\d|\d+:\d\d"
)
"""Dates count as words, and so does "3 arms". But "0.5x" and "1 (best)" are faulty numbers."""
_NUMBER_IN_TEXT = re.compile(r"(?<!\S)[-+\N{MINUS SIGN}]?\.?\d")
_FRACTION = re.compile(r"[-+]?\d*[.,]\d+([eE][-+]?\d+)?")
_YEAR = re.compile(r"\W?(19|20)\d\d\W?")


def count_titles(rows: np.ndarray, is_spaced: bool, may_hold_numbers: bool) -> int:
    """How many rows at the top could not be data. The last row shows what data looks like."""
    last = next((list(filter(None, row)) for row in rows[::-1] if row.any()), [""])
    labels = int(len(last) > 1 and not is_number(last[0]))
    titles, is_under_header = 0, False
    for number, row in enumerate(rows):
        if not (filled := list(filter(None, row))):
            continue
        if values := list(filter(_is_value, filled)):
            is_title = not is_under_header and _is_caption(filled, values, last, labels, is_spaced)
        else:
            # Between spaces, a title can be as wide as a header by chance.
            is_labelled_row = labels and row[0] and (len(filled) == 1 or not is_spaced)
            is_title = any(map(is_word, filled)) and not (is_under_header and is_labelled_row)
        if not is_title or (not may_hold_numbers and _NUMBER_IN_TEXT.search(" ".join(filled))):
            return titles
        titles = number + 1
        is_under_header = bool(row[len(last) - 1]) and len(filled) <= len(last)
    return len(rows)


def _is_caption(
    row: list[str], values: list[str], last: list[str], labels: int, is_spaced: bool
) -> bool:
    """Whether a row with values is prose, like "4 actions, 3 features" or "Field study, 2024"."""
    if sum(map(is_word, row[labels:])) < len(values):
        return False
    is_sentence = (
        is_spaced and len(values) < len(last) - labels and not any(map(_FRACTION.search, values))
    )
    is_dated = all(map(_YEAR.fullmatch, values))
    # A faulty row of data may show any one of these signs.
    return is_sentence + is_dated + (len(row) != len(last)) >= 2


def is_word(cell: str) -> bool:
    return bool(_WORD.match(cell)) and not _NO_VALUE.fullmatch(cell) and not is_number(cell)


def _is_value(cell: str) -> bool:
    """Whether a cell is a number, a faulty one, or a mark for a missing one."""
    return bool(_NO_VALUE.fullmatch(cell) or re.search(r"\d", cell)) and not is_word(cell)


def counts(cells: np.ndarray) -> bool:
    """Whether cells read 0, 1, ... or 1, 2, ... A lone 0 is pandas' name for a Series."""
    starts = (0, 1) if len(cells) > 1 else (0,)
    return len(cells) > 0 and any(
        all(cell == str(number) for number, cell in enumerate(cells, start)) for start in starts
    )


def are_labels(column: np.ndarray) -> bool:
    return not any(map(is_number, column)) and any(
        is_word(cell) and not cell[0].isdigit() for cell in column
    )


def are_keys(column: np.ndarray) -> bool:
    """Whether cells could name the rows. Categories repeat, and measurements have fractions."""
    return len(set(column)) == len(column) and not any(map(_FRACTION.fullmatch, column))
