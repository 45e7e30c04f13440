"""Lays a graph out as a rectangle, so that dynamic programming can take many nodes at once.

A node with many edges becomes a tree of nodes, and a level with many nodes becomes several stages.
So the rectangle grows in proportion to the edges, however uneven the graph is.
"""

import math
from collections import defaultdict, deque
from typing import NamedTuple

import numpy as np

from itcb_jax.models.semi.graph import Graph

_MOST_BRANCHES = 32
# Starting a stage takes as long as this many branches.
_STAGE_COST = 8
# A branch with few paths behind it must still be able to win a tie, in float32.
_LEAST_SHARE = 1e-30


class Branch(NamedTuple):
    edge: int
    """The number of edges, if it only joins the parts of a tree."""
    head: int


class Stages(NamedTuple):
    """Arrays are [stage, branch, node]. A node leads only to earlier stages, or to the target.

    A node's place is its flat index in [stage, node], and the target's place follows them all.
    """

    edges: np.ndarray
    heads: np.ndarray
    """The place that each branch leads to."""
    shares: np.ndarray
    """The share of the node's paths that take it. It is 0 for padding, which repeats a branch."""
    start: int
    """The source's place."""
    depth: int
    """The most branches on a path."""
    longest: int
    """The most edges on a path."""


def stages_of(graph: Graph) -> Stages:
    count = len(graph.ends)
    branches, degree = _bounded_branches(graph)
    level, length, log_paths = {graph.target: 0}, {graph.target: 0}, {graph.target: 0.0}
    levels = defaultdict[int, list[int]](list)
    for node, onward in branches.items():
        level[node] = 1 + max(level[head] for _, head in onward)
        length[node] = max(length[head] + (edge < count) for edge, head in onward)
        most = max(log_paths[head] for _, head in onward)
        log_paths[node] = most + math.log(sum(math.exp(log_paths[x] - most) for _, x in onward))
        levels[level[node]].append(node)

    width = _width(np.array([len(nodes) for nodes in levels.values()]), degree)
    places: dict[int, int] = {}
    end = 0
    for _, nodes in sorted(levels.items()):
        places |= {node: end + index for index, node in enumerate(nodes)}
        end += len(nodes) + -len(nodes) % width
    places[graph.target] = end

    rows = [[(count, end, 0.0)] * degree] * end
    for node, onward in branches.items():
        row = [
            (edge, places[head], max(math.exp(log_paths[head] - log_paths[node]), _LEAST_SHARE))
            for edge, head in onward
        ]
        rows[places[node]] = row + [(*row[0][:2], 0.0)] * (degree - len(row))
    edges, heads, shares = np.array(rows).reshape(-1, width, degree, 3).transpose(3, 0, 2, 1)
    ends = places[graph.source], level[graph.source], length[graph.source]
    return Stages(edges.astype(np.int32), heads.astype(np.int32), shares, *ends)


def _bounded_branches(graph: Graph) -> tuple[dict[int, list[Branch]], int]:
    """Each node's branches, after those of the nodes that it leads to. And the most that one has."""
    leaving = {node: deque[Branch]() for node in graph.order.tolist()}
    for edge, (tail, head) in enumerate(graph.ends.tolist()):
        if tail in leaving and head in leaving:
            leaving[tail].append(Branch(edge, head))
    del leaving[graph.target]
    degree = _degree(np.array([len(onward) for onward in leaving.values()]))
    branches, spare = {}, -1
    for node, onward in leaving.items():
        while len(onward) > degree:
            branches[spare] = [onward.popleft() for _ in range(degree)]
            onward.append(Branch(len(graph.ends), spare))
            spare -= 1
        branches[node] = list(onward)
    return branches, degree


def _degree(degrees: np.ndarray) -> int:
    """The number of branches at each node that makes the fewest in all."""

    def branches(degree: int) -> int:
        nodes = np.maximum(np.ceil((degrees - 1) / (degree - 1)), 1)
        return (degree + 1) * int(nodes.sum())  # A node costs as much as a branch.

    return min(range(2, _MOST_BRANCHES + 1), key=branches)


def _width(sizes: np.ndarray, degree: int) -> int:
    """The number of nodes in a stage that takes the least time, for levels of these sizes."""
    sizes, repeats = np.unique(sizes, return_counts=True)

    def time(width: int) -> int:
        return int(-(-sizes // width) @ repeats) * (width * degree + _STAGE_COST)

    return min({1, *sizes.tolist(), *(2**x for x in range(int(sizes[-1]).bit_length()))}, key=time)
