"""A graph's edges in a text file: two columns of nodes, which may be names."""

import re

from itcb_jax.experiments import cells
from itcb_jax.experiments.schema import ExperimentError
from itcb_jax.experiments.spreadsheet import Spreadsheet

_USUAL_HEADERS = ("from", "to"), ("source", "target"), ("tail", "head"), ("start", "end")
_WHOLE = re.compile(r"-?(0|[1-9]\d*)(\.0*)?")


def edge_list(sheet: Spreadsheet, text: str) -> list[tuple[int | str, int | str]]:
    """A first line whose cells are no other line's nodes is a header."""
    text, declared = cells.without_comments(text)
    last = re.sub(r'"[^"]*"', "", text.strip().rpartition("\n")[2])
    delimiter = sheet.delimiter or declared or next((x for x in "\t;," if x in last), " ")
    try:
        table = cells.split(text, delimiter)
    except ValueError as error:
        raise ExperimentError(f"{sheet.file} cannot be read: {error}") from None
    used = table.text[:, (table.text != "").any(axis=0)]
    # pandas leaves the heading of its index empty.
    has_index = used.shape[1] == 3 and not used[0, 0]
    rows = used[:, int(has_index if sheet.index is None else sheet.index) :].tolist()
    for line, row in zip(table.lines, rows, strict=True):
        if len(row) != 2 or not all(row):
            raise ExperimentError(
                f"{sheet.file} needs just two columns, from and to, but line {line} holds "
                f"{row!r:.60}: remove any others, or set delimiter or index"
            )
    edges = [(_node(tail), _node(head)) for tail, head in rows]
    has_header = sheet.header
    if has_header is None:
        has_header = has_index or _has_header(sheet.file, edges)
    return edges[has_header:]


def _node(cell: str) -> int | str:
    return int(cell.partition(".")[0]) if _WHOLE.fullmatch(cell) else cell


def _has_header(file: str, edges: list[tuple[int | str, int | str]]) -> bool:
    if len(edges) < 2:
        return False
    first, later = edges[0], edges[1:]
    if not set(first) & {node for edge in later for node in edge}:
        return True
    # pandas numbers columns that have no names.
    if tuple(str(x).lower() for x in first) in _USUAL_HEADERS or (
        first == (0, 1) and first in later
    ):
        raise ExperimentError(
            f"{file} starts with {first[0]} and {first[1]}, which may be a header or an edge: "
            f'write {{ file = "{file}", header = true }}, or header = false'
        )
    return False
