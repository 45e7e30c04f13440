"""Turns a user's list of edges into a directed acyclic graph, or a clear error."""

import graphlib
import itertools
import numbers
from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from itcb_jax.models.semi.space import MOST_ITEMS
from itcb_jax.numerics import checks

_NAMED = 8
"""The most nodes that an error lists."""

Neighbours = Mapping[int, list[int]]


class Graph(NamedTuple):
    """Its nodes are numbered as they first appear, so that their names play no part."""

    ends: np.ndarray
    """[edge, (tail, head)]."""
    source: int
    target: int
    order: np.ndarray
    """The nodes that lie on some path, each after all that it leads to."""


def graph_of(edges: Any, source: Hashable | None, target: Hashable | None) -> Graph:
    numbered: dict[Hashable, int] = {}
    ends = [[numbered.setdefault(x, len(numbered)) for x in pair] for pair in _pairs(edges)]
    names = list(numbered)
    heads, tails = defaultdict[int, list[int]](list), defaultdict[int, list[int]](list)
    for tail, head in ends:
        heads[tail].append(head)
        tails[head].append(tail)
    order = _sorted(heads, names)

    def given(name: str, node: Hashable | None) -> int | None:
        if node is not None and (node := _node(name, node)) not in numbered:
            raise ValueError(f"{name} must be a node of edges ({_listed(names)}), not {node!r}")
        return None if node is None else numbered[node]

    def only(name: str, among: Iterable[int], onward: Neighbours) -> int:
        found = sorted(node for node in among if not onward[node])
        if len(found) > 1:
            raise ValueError(f"{name} may be any of {_listed([names[x] for x in found])}: give it")
        return found[0]

    first, last = given("source", source), given("target", target)
    if first is None:
        first = only("source", order if last is None else _reached(last, tails), tails)
    ahead = _reached(first, heads)
    last = only("target", ahead, heads) if last is None else last
    if last == first or last not in ahead:
        raise ValueError(
            f"target {names[last]!r} cannot be reached from source {names[first]!r} along one or "
            "more edges: each edge leads from its first node to its second"
        )
    usable = ahead & _reached(last, tails)
    return Graph(np.array(ends, np.int32), first, last, np.array([x for x in order if x in usable]))


def _pairs(edges: Any) -> list[tuple[Hashable, Hashable]]:
    """From a list, an array, a data frame, or any other iterable of pairs."""
    is_table = hasattr(edges, "__array__")
    if checks.is_traced(edges if is_table else None):
        raise ValueError("edges fix a shape, so they cannot be traced: build the prior outside jit")
    if isinstance(edges, str | bytes) or not isinstance(edges, Iterable) or _is_scalar(edges):
        raise ValueError(f"edges must be a list of (from, to) pairs, not {edges!r:.60}")
    rows = np.asarray(edges) if is_table else edges
    listed = list(itertools.islice(rows, MOST_ITEMS + 1))
    if not 0 < len(listed) <= MOST_ITEMS:
        found = "more" if listed else "none"
        raise ValueError(f"edges must hold from 1 to {MOST_ITEMS:,} pairs, but it has {found}")
    pairs = []
    for index, row in enumerate(listed):
        pair = row.tolist() if hasattr(row, "tolist") else row
        if not isinstance(pair, list | tuple) or len(pair) != 2:
            raise ValueError(f"edges[{index}] must be a pair of nodes (from, to), not {pair!r:.60}")
        pairs.append((_node(f"edges[{index}]", pair[0]), _node(f"edges[{index}]", pair[1])))
    return pairs


def _is_scalar(value: Any) -> bool:
    return getattr(value, "ndim", None) == 0


def _node(name: str, node: Any) -> Hashable:
    """A whole number, a name, or a tuple of them, such as a grid's coordinates."""
    if type(node) in (int, str) and node != "":
        return node
    node = node.tolist() if hasattr(node, "tolist") else node
    if isinstance(node, list | tuple):
        return tuple(_node(name, part) for part in node)
    if isinstance(node, numbers.Real) and not isinstance(node, bool) and float(node) % 1 == 0:
        return int(float(node))
    if isinstance(node, str) and node:
        return str(node)
    raise ValueError(f"a node in {name} must be a whole number or a name, not {node!r:.60}")


def _sorted(heads: Neighbours, names: list[Hashable]) -> list[int]:
    try:
        return list(graphlib.TopologicalSorter(heads).static_order())
    except graphlib.CycleError as error:
        cycle = _listed([names[node] for node in reversed(error.args[1])], " -> ")
        raise ValueError(
            f"edges must have no cycle, but has {cycle}: remove one of those"
        ) from None


def _reached(start: int, onward: Neighbours) -> set[int]:
    reached, waiting = {start}, [start]
    while waiting:
        new = set(onward[waiting.pop()]) - reached
        reached |= new
        waiting += new
    return reached


def _listed(names: list[Hashable], between: str = ", ") -> str:
    return between.join([*map(repr, names[:_NAMED]), *["..."] * (len(names) > _NAMED)])
