"""The paths through a directed acyclic graph, as an action space whose items are its edges."""

import hashlib
import itertools
from collections.abc import Callable
from typing import Any, Self

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from itcb_jax.models.semi.graph import Graph
from itcb_jax.models.semi.space import Chosen, Combinations, marked_sum
from itcb_jax.models.semi.stages import stages_of
from itcb_jax.numerics import checks, random
from itcb_jax.numerics.axes import Flag, Key, PerArm, Setting
from itcb_jax.numerics.barrier import computed_once, materialise
from itcb_jax.numerics.entries import REWRITTEN, entries_at
from itcb_jax.numerics.fold import fold
from itcb_jax.numerics.largest import rounding
from itcb_jax.numerics.struct import compiled, static


class Paths(Combinations):
    """From the source to the target. :class:`Stages` describes the first three arrays."""

    edges: Array
    heads: Array
    shares: Array
    ends: Array
    """[edge, (tail, head)]."""
    rises: Array
    """With a random word for each node's height, how far each edge climbs."""
    edge_stages: Array
    """Each edge's stage, or -1 if it lies on no path."""
    source: int = static()
    target: int = static()
    start: int = static()
    depth: int = static()
    digest: str
    """Of the graph, by which a traced world's is known."""

    @classmethod
    def of(cls, graph: Graph) -> Self:
        stages, count = stages_of(graph), len(graph.ends)
        heights = np.random.default_rng(0).integers(2**32, size=graph.ends.max() + 1)
        heights[[graph.source, graph.target]] = 0, 1
        rises = np.diff(heights[graph.ends])[:, 0].astype(np.uint32)
        edge_stages = np.full(count + 1, -1, np.int32)
        edge_stages[stages.edges] = np.arange(len(stages.edges))[:, None, None]
        described = np.append(graph.ends, [graph.source, graph.target]).astype("<i8")
        return cls(
            count,
            stages.longest,
            is_binary=False,
            edges=jnp.asarray(stages.edges),
            heads=jnp.asarray(stages.heads),
            shares=checks.floats(stages.shares),
            ends=jnp.asarray(graph.ends),
            rises=jnp.asarray(rises),
            edge_stages=jnp.asarray(edge_stages[:count]),
            source=graph.source,
            target=graph.target,
            start=stages.start,
            depth=stages.depth,
            digest=hashlib.sha256(described.tobytes()).hexdigest()[:12],
        )

    def __str__(self) -> str:
        return f"paths along {self.count} edges (graph {self.digest})"

    @compiled
    @computed_once
    def _best(self, key: Key, scores: PerArm, offset: Setting) -> Chosen:
        """A longest path. Of tied branches, each is taken in proportion to the paths behind it.

        If some scores are infinite, as those of untried items are, it takes as many as it can.
        """
        scores = materialise(scores + offset)
        terms = self.edge_stages >= 0, scores
        top = materialise(fold(jnp.maximum, terms, lambda x: jnp.where(x[0], x[1], -jnp.inf)))
        counted = jnp.where(scores == -jnp.inf, scores, (scores == jnp.inf).astype(scores.dtype))
        totals = self._totals(jnp.where(top == jnp.inf, counted, scores))
        return self._followed(self._choices(key, totals)) & ~jnp.isnan(top)

    @computed_once
    def _totals(self, scores: PerArm) -> Array:
        """The highest sum of scores from each branch on, by dynamic programming."""
        stages, _, width = self.heads.shape
        scores = materialise(scores)

        def back(values: Array, now: tuple[Array, Array, Array]) -> tuple[Array, Array]:
            stage, heads, edges = now
            steps = jnp.where(
                edges < self.count, entries_at(scores, jnp.minimum(edges, self.count - 1)), 0
            )
            totals = materialise(steps + entries_at(values, heads))
            best = fold(jnp.maximum, totals)
            return lax.dynamic_update_slice(values, best, [stage * width]), totals

        values = jnp.zeros(stages * width + 1, scores.dtype)
        return lax.scan(back, values, (lax.iota(jnp.int32, stages), self.heads, self.edges))[1]

    @computed_once
    def _choices(self, key: Key, totals: Array) -> Array:
        """The branch that each node takes, as a flat index, by place."""
        stages, degree, width = totals.shape
        best = fold(jnp.maximum, totals.swapaxes(0, 1))
        lowest = materialise(best - rounding(best))
        weights = [jnp.where(totals[:, x] >= lowest, self.shares[:, x], 0) for x in range(degree)]
        running = list(itertools.accumulate(weights))
        # A path meets a stage once at most, so its nodes can share a draw.
        drawn = materialise(random.uniform(key, (stages, 1), totals.dtype) * running[-1])
        branch = sum((total < drawn).astype(jnp.int32) for total in running[:-1])
        stage, node = (lax.broadcasted_iota(jnp.int32, best.shape, axis) for axis in (0, 1))
        return ((stage * degree + branch) * width + node).ravel()

    def _followed(self, choices: Array) -> Chosen:
        """The edges from the source on. Past the target, every index is out of range."""

        def step(place: Array, _: None) -> tuple[Array, Array]:
            branch = choices.at[place].get(mode="fill", fill_value=self.heads.size)
            return self.heads.ravel().at[branch].get(mode="fill", fill_value=len(choices)), branch

        branches = lax.scan(step, jnp.int32(self.start), length=self.depth)[1]
        edges = self.edges.ravel().at[branches].get(mode="fill", fill_value=self.count)
        if self.count <= REWRITTEN:
            numbers = lax.iota(jnp.int32, self.count)[None]
            return fold(jnp.logical_or, edges[:, None], lambda edge: edge == numbers)
        return jnp.zeros(self.count, bool).at[edges].set(True, mode="drop")

    def per_item(self, draw: Callable[[tuple[int]], Array], chosen: Chosen) -> PerArm:
        """A stage's edges share a draw, since no path holds two of them."""
        return entries_at(materialise(draw((len(self.heads),))), jnp.maximum(self.edge_stages, 0))

    def gaps(self, scores: PerArm) -> Array:
        totals = self._totals(scores)
        return jnp.where(self.shares > 0, totals.max(1, keepdims=True) - totals, 0).ravel()

    def holds(self, chosen: Chosen) -> Flag:
        """A path climbs by 1. Any other set of edges does so with a chance of about 2^-32."""
        return marked_sum(chosen, self.rises) == 1

    def check_actions(self, chosen: np.ndarray) -> None:
        ends, rows = np.asarray(self.ends), chosen.reshape(-1, self.count)
        periods, edges = np.nonzero(rows)
        # Without cycles, edges make a path if each node on the way is entered as often as it is left.
        surplus = np.zeros((len(rows), ends.max() + 1), np.int32)
        surplus[:, [self.source, self.target]] = 1, -1
        np.add.at(surplus, (periods[:, None], ends[edges]), [-1, 1])
        if (broken := np.flatnonzero(surplus.any(1))).size:
            place = f"action[{broken[0]}]" if chosen.ndim > 1 else "it"
            marked = np.array2string(np.flatnonzero(rows[broken[0]]), threshold=12)
            raise ValueError(
                "action must mark the edges of one path from source to target, but "
                f"{place} marks the edges {marked}"
            )

    def specification(self) -> dict[str, Any]:
        return {"edges": self.ends, "source": self.source, "target": self.target}
