"""Thompson sampling on semi-bandits. Each loop returns regret, [seeds, periods].

Items have Beta(1, 1) priors, or if ``gaussian`` N(0, 1) priors and unit noise.
"""

import numpy as np

from benchmarks.baselines.loop_parts import UNBOUNDED, compiled


@compiled
def _start(rng, gaussian, means, state):
    """A row of `state` is (successes, failures), or (mean, standard deviation, precision)."""
    for item in range(len(means)):
        means[item] = rng.standard_normal() if gaussian else rng.random()
        state[item, 0], state[item, 1], state[item, 2] = 0.0 if gaussian else 1.0, 1.0, 1.0


@compiled
def _draw(rng, gaussian, state, scores):
    if gaussian:
        for item in range(len(scores)):
            scores[item] = state[item, 0] + state[item, 1] * rng.standard_normal()
    else:
        for item in range(len(scores)):
            scores[item] = rng.beta(state[item, 0], state[item, 1])


@compiled
def _play(rng, gaussian, means, state, chosen, count):
    """Learns from the first `count` chosen items, and returns the sum of their means."""
    value = 0.0
    for index in range(count):
        item = chosen[index]
        value += means[item]
        if gaussian:
            state[item, 2] += 1
            variance = 1 / state[item, 2]
            state[item, 0] += (means[item] + rng.standard_normal() - state[item, 0]) * variance
            state[item, 1] = np.sqrt(variance)
        else:
            state[item, 0 if rng.random() < means[item] else 1] += 1
    return value


@compiled
def _sift(heap, chosen, place, score, item):
    """Puts an item at `place` of a heap whose root is its least, or further down."""
    while 2 * place + 1 < len(heap):
        child = 2 * place + 1
        if child + 1 < len(heap):
            child += heap[child + 1] < heap[child]
        if heap[child] >= score:
            break
        heap[place], chosen[place], place = heap[child], chosen[child], child
    heap[place], chosen[place] = score, item


@compiled
def _largest(scores, heap, chosen):
    """A partial selection. It starts from the last choice, so that few items enter the heap."""
    for place in range(len(heap) - 1, -1, -1):
        item = chosen[place]
        _sift(heap, chosen, place, scores[item], item)
        scores[item] = -UNBOUNDED
    for item in range(len(scores)):
        if scores[item] > heap[0]:
            _sift(heap, chosen, 0, scores[item], item)


@compiled
def subset_thompson(rng, items, choose, gaussian, periods, seeds):
    regret, state = np.zeros((seeds, periods)), np.zeros((items, 3))
    means, scores = np.zeros(items), np.zeros(items)
    heap, chosen = np.zeros(choose), np.arange(choose)
    for seed in range(seeds):
        _start(rng, gaussian, means, state)
        _largest(means.copy(), heap, chosen)
        best = heap.sum()
        for period in range(periods):
            _draw(rng, gaussian, state, scores)
            _largest(scores, heap, chosen)
            regret[seed, period] = best - _play(rng, gaussian, means, state, chosen, choose)
    return regret


@compiled
def _longest(scores, firsts, heads, values, taken, chosen):
    """Writes a longest path's edges to `chosen`, and returns their number."""
    target = len(values) - 1
    for node in range(target - 1, -1, -1):
        best, edge = -UNBOUNDED, 0
        for branch in range(firsts[node], firsts[node + 1]):
            total = scores[branch] + values[heads[branch]]
            if total > best:
                best, edge = total, branch
        values[node], taken[node] = best, edge
    node = count = 0
    while node != target:
        chosen[count] = taken[node]
        node, count = heads[taken[node]], count + 1
    return count


@compiled
def path_thompson(rng, tails, heads, gaussian, periods, seeds):
    """Edges are sorted by their tails, and lead from node 0 through rising numbers to the last."""
    edges, nodes = len(heads), heads.max() + 1
    firsts = np.searchsorted(tails, np.arange(nodes))
    regret, state = np.zeros((seeds, periods)), np.zeros((edges, 3))
    means, scores, values = np.zeros(edges), np.zeros(edges), np.zeros(nodes)
    taken, chosen = np.zeros(nodes, np.int64), np.zeros(nodes, np.int64)
    for seed in range(seeds):
        _start(rng, gaussian, means, state)
        _longest(means, firsts, heads, values, taken, chosen)
        best = values[0]
        for period in range(periods):
            _draw(rng, gaussian, state, scores)
            count = _longest(scores, firsts, heads, values, taken, chosen)
            regret[seed, period] = best - _play(rng, gaussian, means, state, chosen, count)
    return regret
