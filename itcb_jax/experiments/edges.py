"""A graph's edges in a text file: two columns of nodes, which may be names."""

import re
import unicodedata

import numpy as np

from itcb_jax.experiments import cells
from itcb_jax.experiments.schema import ExperimentError
from itcb_jax.experiments.spreadsheet import Spreadsheet

_USUAL_HEADERS = (
    ("from", "to"),
    ("source", "target"),
    ("tail", "head"),
    ("start", "end"),
    ("origin", "destination"),
)
# A code such as 007 is a name. NumPy writes 7 as 7.0e+00.
_NUMBER = re.compile(r"-?(0|[1-9]\d*)(\.\d*)?([eE][-+]\d+)?")
_MISSING = re.compile(r"|nan|n/a|-?inf|#.*[!?]|#n/a", re.IGNORECASE)

Node = int | float | str


def edge_list(sheet: Spreadsheet, text: str) -> list[tuple[Node, Node]]:
    """A usual header picks the two columns by name. Without one, there must be no others."""
    table = _table(sheet, text)
    if not len(table.text):
        return []
    named = None if sheet.header is False else _named_columns(table.text[0])
    # pandas leaves the heading of its index empty.
    has_index = table.text.shape[1] == 3 and not table.text[0, 0]
    columns = named or slice(int(has_index if sheet.index is None else sheet.index), None)
    rows = table.text[:, columns].tolist()
    for line, row in zip(table.lines, rows, strict=True):
        if len(row) != 2 or any(map(_MISSING.fullmatch, row)):
            raise ExperimentError(
                f"{sheet.file} needs two nodes on each line, but line {line} holds {row!r:.60}: "
                "head their columns from and to, or set delimiter or index"
            )
    edges = [(_node(tail), _node(head)) for tail, head in rows]
    has_header = sheet.header
    if has_header is None:
        has_header = has_index or _has_header(sheet.file, edges, is_usual=bool(named))
    return edges[has_header:]


def _table(sheet: Spreadsheet, text: str) -> cells.Cells:
    """Without empty columns, or any titles above a usual header."""
    text, declared = cells.without_comments(unicodedata.normalize("NFC", text))
    last = re.sub(r'"[^"]*"', "", text.strip().rpartition("\n")[2])
    delimiter = sheet.delimiter or declared or next((x for x in "\t;," if x in last), " ")
    try:
        table = cells.split(text, delimiter)
    except ValueError as error:
        raise ExperimentError(f"{sheet.file} cannot be read: {error}") from None
    is_filled = table.text != ""
    top = int(np.argmax(is_filled.sum(axis=1) > 1)) if len(is_filled) else 0
    top = top if top and _named_columns(table.text[top]) else 0
    used = table.text[top:, is_filled[top:].any(axis=0)]
    return cells.Cells(used, table.lines[top:], table.source[top:])


def _named_columns(row: np.ndarray) -> list[int] | None:
    words = [cell.lower() for cell in row]
    found = (pair for pair in _USUAL_HEADERS if set(pair) <= set(words))
    return [words.index(word) for word in next(found, ())] or None


def _node(cell: str) -> Node:
    if not _NUMBER.fullmatch(cell):
        return cell
    return int(cell) if cell.isdigit() else float(cell)


def _has_header(file: str, edges: list[tuple[Node, Node]], is_usual: bool) -> bool:
    """A header's cells are no other line's nodes."""
    first, later = edges[0], edges[1:]
    if not set(first) & {node for edge in later for node in edge}:
        return is_usual or (bool(later) and all(isinstance(x, str) for x in first))
    # pandas numbers columns that have no names.
    if is_usual or (first == (0, 1) and first in later):
        raise ExperimentError(
            f"{file} starts with {first[0]} and {first[1]}, which may be a header or an edge: "
            f'write {{ file = "{file}", header = true }}, or header = false'
        )
    return False
