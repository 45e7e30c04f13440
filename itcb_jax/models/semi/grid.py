"""A standard graph."""

import itertools
from collections.abc import Iterator

from itcb_jax.models.semi.space import MOST_ITEMS
from itcb_jax.numerics import checks
from itcb_jax.numerics.struct import Struct, static

Cell = tuple[int, int]


class GridEdges(Struct):
    """Made by :func:`grid_edges`."""

    rows: int = static()
    columns: int = static()

    def __iter__(self) -> Iterator[tuple[Cell, Cell]]:
        for row, column in itertools.product(range(self.rows), range(self.columns)):
            if column + 1 < self.columns:
                yield (row, column), (row, column + 1)
            if row + 1 < self.rows:
                yield (row, column), (row + 1, column)


def grid_edges(rows: int, columns: int) -> GridEdges:
    """``edges`` for :func:`semi_bandit`: each step goes right or down, from one corner to the other.

    A square grid is the binomial bridge, of 2 (rows - 1) stages.

    Args:
        rows: the number of rows of nodes.
        columns: the number of columns.

    >>> list(grid_edges(1, 3))
    [((0, 0), (0, 1)), ((0, 1), (0, 2))]
    """
    rows, columns = checks.count("rows", rows), checks.count("columns", columns)
    edges = 2 * rows * columns - rows - columns
    checks.count("the number of edges in so many rows and columns", edges, most=MOST_ITEMS)
    return GridEdges(rows, columns)
