"""What tells titles, headers and row labels from data."""

import re

import numpy as np

from itcb_jax.experiments.cells import is_number

_NO_VALUE = re.compile(
    r"[-+]?(n/?a|nan|inf(inity)?)|<na>|null|none|missing|true|false|#[a-z/0]+[!?]|#n/?[av]",
    re.IGNORECASE,
)
_WORD = re.compile(r"\D*[^\W\d_]|\d+(?![.,]\d).*[^\W\d_]{2}|\d+ ?[x\N{MULTIPLICATION SIGN}] ?\d")
"""A title may start with a digit, as "3 arms" does, but "0.5x" and "1O" are faulty numbers."""
_FRACTION = re.compile(r"(?<!\S)[-+]?\d*[.,]\d+([eE][-+]?\d+)?(?!\S)")


def count_titles(rows: np.ndarray) -> int:
    """How many rows at the top are titles, or headers in words."""
    last = next((list(filter(None, row)) for row in rows[::-1] if row.any()), [""])
    width, is_labelled = len(last), not is_number(last[0])
    titles = 0
    is_under_header = False
    for number, row in enumerate(rows):
        if not (filled := list(filter(None, row))):
            continue
        if not _is_title(filled, width, is_labelled):
            return titles
        # Under a header, these are rows whose values are missing, or read "about 0.5".
        is_bare_label = is_labelled and len(filled) == 1 < width
        holds_values = len(filled) >= width and any(map(_FRACTION.search, filled))
        if is_under_header and (is_bare_label or holds_values):
            return titles
        titles = number + 1
        is_under_header = bool(row[width - 1])
    return len(rows)


def _is_title(row: list[str], width: int, is_labelled: bool) -> bool:
    """Whether filled cells could not be meant as a row of ``width`` cells of data."""
    data = [cell for cell in row if _NO_VALUE.fullmatch(cell) or is_number(cell)]
    if not data:
        return any(map(_is_word, row))
    words = sum(map(_is_word, row[1:] if is_labelled else row))
    return words > 0 and (len(row) != width or (words > len(data) and are_whole(data)))


def _is_word(cell: str) -> bool:
    return bool(_WORD.match(cell)) and not _NO_VALUE.fullmatch(cell)


def are_whole(cells: list[str] | np.ndarray) -> bool:
    return all(re.fullmatch(r"[-+]?\d+", cell) for cell in cells)


def counts(cells: np.ndarray) -> bool:
    """Whether cells read 0, 1, ... or 1, 2, ... A lone 0 is pandas' name for a Series."""
    starts = (0, 1) if len(cells) > 1 else (0,)
    return len(cells) > 0 and any(
        all(cell == str(number) for number, cell in enumerate(cells, start)) for start in starts
    )


def are_labels(column: np.ndarray) -> bool:
    return not any(map(is_number, column)) and any(
        _is_word(cell) and not cell[0].isdigit() for cell in column
    )


def are_keys(column: np.ndarray) -> bool:
    """Whether cells could name the rows. Categories repeat, and measurements have fractions."""
    return len(set(column)) == len(column) and not any(map(_FRACTION.fullmatch, column))
